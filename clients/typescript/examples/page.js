// A page with the metrics of `hushtally init`. With a bundler, import from "hushtally-client".
import { isTrackingRefused, Telemetry } from "../dist/browser.min.js";
import manifest from "./manifest.json" with { type: "json" };

const loadTime = performance.now();
const url = document.querySelector("meta[name=collector]").content;
const telemetry = new Telemetry(manifest, url, { app: "example", maxWait: 10 });
const box = document.querySelector("#consent");
const otherTabs = new BroadcastChannel("example");
const write = (id, text) => (document.getElementById(id).textContent = text);

const STATUS = {
  unasked: "Nothing is stored or sent until you agree.",
  given: "You have agreed.",
  declined: "Nothing is sent.",
  outdated: "This version asks for more than you agreed to. It sends only the earlier questions.",
};
const REFUSED = "The box is disabled, because your browser asks sites not to track you.";
const BLOCKED = "The box is disabled, because your browser does not let this page store anything.";
let hindrance = isTrackingRefused() ? REFUSED : "";

async function show() {
  const [consent, pending] = await Promise.all([telemetry.consent(), telemetry.pending()]);
  box.checked = consent === "given";
  box.disabled = !!hindrance;
  document.querySelector("#withdraw").hidden = consent !== "outdated";
  write("status", hindrance || STATUS[consent]);
  write("pending", JSON.stringify(pending, null, 2));
}

async function showInAllTabs() {
  await show();
  otherTabs.postMessage(null);
}

async function start() {
  telemetry.segment("crashed", "1.5");
  const flushed = telemetry.flush();
  telemetry.sample("startup_ms", loadTime);
  await showInAllTabs();
  write(
    "sent",
    `Reports that this tab sent at ${new Date().toLocaleTimeString()}: ${await flushed}.`,
  );
  await showInAllTabs();
}

async function choose(agrees) {
  if (!agrees) await telemetry.disable();
  else if (!(await telemetry.enable())) hindrance = BLOCKED;
  await start();
}

box.addEventListener("change", () => choose(box.checked));
document.querySelector("#withdraw").addEventListener("click", () => choose(false));
document.querySelector("#search").addEventListener("click", async () => {
  telemetry.add("features", "search");
  await showInAllTabs();
});
otherTabs.addEventListener("message", show);

write("notice", telemetry.notice);
await start();
