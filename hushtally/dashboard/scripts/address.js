// Keeps the view in the address, so that a link, a reload and the Back button all restore it.
// The address holds the metric that was used last. The history entry also holds the others.

const SINGLE = ["segment", "find", "period", "figure", "across", "of", "first", "second"];

/** The metric that the address names, with its view if the address gives one. */
function parseAddress() {
  const hash = location.hash.slice(1);
  if (hash.startsWith("metric-")) return { name: hash.slice("metric-".length) };
  const given = new URLSearchParams(hash);
  const view = Object.fromEntries(SINGLE.map((key) => [key, given.get(key) ?? ""]));
  if (given.has("value") || given.has("none")) view.values = given.getAll("value");
  return { name: given.get("metric"), view };
}

/** The views of the open metrics, by name, and the name in the address. */
export function readViews() {
  const views = new Map(history.state?.views);
  const { name, view } = parseAddress();
  if (name) views.set(name, view ?? views.get(name));
  return { views, name, isWhole: Boolean(history.state?.views) };
}

/** Without a name, the address names no metric. */
export function writeViews(views, name) {
  const view = views.get(name);
  const given = new URLSearchParams(view ? { metric: name } : {});
  for (const key of SINGLE) if (view?.[key]) given.set(key, view[key]);
  for (const value of view?.values ?? []) given.append("value", value);
  if (view?.values?.length === 0) given.set("none", "");
  history.replaceState({ ...history.state, views: [...views] }, "", `#${given}`);
}
