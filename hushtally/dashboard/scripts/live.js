// On a served page: takes in the server's new results, and says so if the server is lost.
import { element, isPrinting } from "./dom.js";
import { merge, tie } from "./merging.js";
import { keepingPlace } from "./place.js";

const POLL_MILLISECONDS = 15_000;
const PATIENCE_MILLISECONDS = 60_000;
const UNREACHABLE = "The server is not answering, so these results may be out of date.";

/** The page's ETag and text, or null if the server does not give them. */
async function ask(options) {
  try {
    const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
    const address = location.origin + location.pathname + location.search;
    const answer = await fetch(address, { cache: "no-cache", signal, ...options });
    return answer.ok ? { tag: answer.headers.get("ETag"), text: await answer.text() } : null;
  } catch {
    return null;
  }
}

const policyOf = (page) => page.querySelector("meta[http-equiv]")?.content;

let ties = ["header", "main"].map((part) => tie(document.querySelector(part)));
// The browser's cache has the copy that is shown, even if the server has moved on since.
let shownTag = ask({ cache: "force-cache" }).then((answer) => answer?.tag);

function show({ tag, text }) {
  const newer = new DOMParser().parseFromString(text, "text/html");
  // The policy names the scripts. Other scripts, as after an upgrade, need a page of their own.
  if (policyOf(newer) !== policyOf(document)) return location.reload();
  keepingPlace(() => {
    ties = ties.map((each) => merge(each, newer.querySelector(each.shown.localName)));
  });
  shownTag = tag;
  document.dispatchEvent(new Event("results"));
}

async function poll() {
  if (document.hidden || isPrinting()) return;
  let answer = await ask({ method: "HEAD" });
  if (answer && answer.tag !== (await shownTag)) {
    answer = await ask();
    if (answer) show(answer);
  }
  const status = document.getElementById("connection");
  if (answer) status.replaceChildren();
  else if (!status.firstChild) status.append(element("p", { className: "warning" }, UNREACHABLE));
}

// One question at a time, so that a slow answer cannot replace a newer one.
let asking;
let isQueued = false;
function pollInTurn() {
  if (isQueued) return;
  isQueued = true;
  const next = () => {
    isQueued = false;
    return poll();
  };
  asking = Promise.resolve(asking).then(next, next);
}

setInterval(pollInTurn, POLL_MILLISECONDS);
document.addEventListener("visibilitychange", pollInTurn);
