// Starts the page, and keeps its metrics and its address in step.
import { readViews, writeViews } from "./address.js";
import { isPrinting } from "./dom.js";
import { FIRST_VIEW, Metric } from "./metric.js";
import { focusOn, keepingPlace } from "./place.js";
import { preparePrinting } from "./printing.js";
import { dismissTooltips } from "./tooltip.js";

const RESIZE_MILLISECONDS = 150;
const metrics = [];

function remember(used) {
  const open = metrics.filter((metric) => metric.details.open);
  writeViews(new Map(open.map((metric) => [metric.name, metric.view])), used.name);
}

/** Shows what the address says, and returns the metric that it names. */
function follow() {
  const { views, name, isWhole } = readViews();
  for (const metric of metrics) {
    const view = views.get(metric.name) ?? metric.view;
    const isSame = JSON.stringify(view) === JSON.stringify(metric.view);
    metric.view = { ...FIRST_VIEW, ...view };
    if (isWhole || views.has(metric.name)) metric.details.open = views.has(metric.name);
    if (!isSame || !metric.details.matches(".drawn")) metric.draw();
    metric.wasOpen = metric.details.open;
  }
  return metrics.find((metric) => metric.name === name);
}

function watch(metric) {
  metric.wasOpen = metric.details.open;
  metric.details.addEventListener("toggle", () => {
    // The event also comes, late, for what this script opened or closed.
    if (isPrinting() || metric.wasOpen === metric.details.open) return;
    metric.wasOpen = metric.details.open;
    metric.draw();
    remember(metric);
  });
  return metric;
}

function redrawOnResize(redraw) {
  let [width, timer] = [document.body.clientWidth];
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      if (isPrinting() || width === document.body.clientWidth) return;
      width = document.body.clientWidth;
      redraw();
    }, RESIZE_MILLISECONDS);
  });
}

/** Without a script, a change links to its metric. With one, it links to its value and segment. */
function linkChanges() {
  for (const link of document.querySelectorAll("a[data-view]")) link.hash = link.dataset.view;
}

/** Reads the page's metrics and their numbers, at first and whenever new results have come. */
async function loadMetrics() {
  const known = new Map(metrics.map((metric) => [metric.details, metric]));
  const all = [...document.querySelectorAll(".metric")];
  metrics.splice(0, Infinity, ...all.map((e) => known.get(e) ?? watch(new Metric(e, remember))));
  await Promise.all(metrics.map((metric) => metric.load()));
  linkChanges();
}

/** Goes to the trend or the comparison that the address names, and else to the metric's top. */
function goTo(metric) {
  const { values, figure, across } = location.hash.startsWith("#metric=") ? metric.view : {};
  const named = values || figure ? ".over-time" : across && ".comparison";
  const target = (named && metric.part(named)) || metric.part("summary");
  target.scrollIntoView();
  return target;
}

function arrive() {
  const isNew = !history.state;
  const metric = follow();
  if (!isNew || !metric) return;
  focusOn(goTo(metric), { preventScroll: true });
  remember(metric);
}

/** A link to the address that is already shown fires no event of its own. */
function followAgain({ target }) {
  if (target.closest("a[data-view]")?.hash !== location.hash) return;
  history.replaceState(null, "");
  arrive();
}

async function start() {
  const redraw = () => keepingPlace(() => metrics.forEach((metric) => metric.draw()));
  document.addEventListener("results", () => loadMetrics().then(redraw));
  await loadMetrics();
  const named = follow();
  // The browser restores the scroll position too early, before the charts have their height.
  if (history.state?.scroll !== undefined) scrollTo(0, history.state.scroll);
  else if (named) goTo(named);
  addEventListener("beforeunload", () =>
    history.replaceState({ ...history.state, scroll: scrollY }, ""),
  );
  addEventListener("hashchange", arrive);
  addEventListener("click", followAgain);
  // Back to this page, a browser may put its own memory of the controls over what they show.
  addEventListener("pageshow", (event) => event.persisted && redraw());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redrawOnResize(redraw);
  preparePrinting(metrics);
  dismissTooltips();
  document.body.classList.add("started");
}

// A live page first notes what the server sent, so nothing is drawn until its script has run.
addEventListener("DOMContentLoaded", start);
