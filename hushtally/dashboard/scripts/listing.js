// The latest window as tables: every value, searchable, each with a box that charts its trend.
import { DETECTED, LISTED, PARTIAL } from "./data.js";
import { element, isolated, isPrinting, keyed, paged, tableRow } from "./dom.js";
import { amountText, intervalText } from "./words.js";

const FIRST_PAGE = 10;
const LATER_PAGES = 100;
const MOST_PRINTED = 1024;

const folded = (text) => text.normalize("NFKC").toLowerCase();

/** The places of the values that match, largest first. Buckets keep their own order. */
function matching(data, segment, find) {
  const values = data.trends.values;
  const wanted = folded(find.trim());
  data.searchable ??= values.names.map((name, at) => folded(`${name}\n${values.label(at)}`));
  const places = [...values.names.keys()].filter((at) => data.searchable[at].includes(wanted));
  if (data.kind === "number") return places;
  const isExact = (at) => data.searchable[at].startsWith(`${wanted}\n`);
  const count = (at) => data.counts[at * data.segments.length + segment];
  return places.sort((a, b) => (wanted && isExact(b) - isExact(a)) || count(b) - count(a));
}

const estimateCells = (point, unit) => [
  element("b", {}, amountText(point.level, unit)),
  intervalText(point, unit),
];

function valueRow({ key, data, segment, charted, toggle }, at) {
  const values = data.trends.values;
  const cell = at * data.segments.length + segment;
  const [marks, point] = [data.marks[cell], values.point(at, segment, data.latest)];
  const isKnown = point.level !== null;
  const notes = [
    !(marks & LISTED) && "not in this window",
    isKnown && !(marks & DETECTED) && "not detected",
    marks & PARTIAL && "partial",
  ].filter(Boolean);
  const box = element("input", { type: "checkbox", value: at, checked: charted().includes(at) });
  keyed(`${key} value ${values.names[at]}`, box).addEventListener("change", () => toggle(at));
  const note = notes.length > 0 && element("small", {}, ` ${notes.join(", ")}`);
  const text = element("span", {}, isolated(values.label(at)), note);
  const name = [element("label", {}, data.kind !== "mean" && box, text)];
  if (isKnown && data.kind === "values") {
    name.push(element("div", { className: "bar" }, element("div")));
    name[1].firstChild.style.width = `${100 * point.level}%`;
  }
  const count = isKnown ? element("span", {}, amountText(data.counts[cell], "count")) : "";
  return tableRow([name, ...estimateCells(point, values.unit), count]);
}

/** `chosen` has a key, the data, the segment, the text to find, and the means to chart a value. */
export function drawListing(holder, status, chosen) {
  const { key, data, segment, find } = chosen;
  const places = matching(data, segment, find);
  const headings = {
    mean: ["Value", "Estimate"],
    number: ["Bucket (tick to chart)", "Share"],
  }[data.kind] ?? ["Value (tick to chart)", "Share"];
  const head = tableRow([...headings, "95% interval", "Reports"], "th");
  const table = element("table", { className: "values", hidden: !places.length }, head);
  holder.replaceChildren(table);
  paged({
    holder: table,
    key: `${key} ${find}`,
    count: places.length,
    first: isPrinting() ? MOST_PRINTED : FIRST_PAGE,
    page: data.kind === "number" ? MOST_PRINTED : LATER_PAGES,
    noun: data.kind === "number" ? "buckets" : "values",
    add: (row) => table.append(valueRow(chosen, places[row])),
  });
  const [found, all] = [places, data.searchable].map((each) => amountText(each.length, "count"));
  status.textContent = find ? `Found ${found} of ${all} for “${find}”.` : "";
  if (isPrinting() && places.length > MOST_PRINTED) {
    status.append(` Only the first ${amountText(MOST_PRINTED, "count")} of ${found} are printed.`);
  }
}

export function drawQuantiles(holder, data, segment) {
  const quantiles = data.trends.quantiles;
  if (!quantiles) return;
  const rows = quantiles.names.map((name, at) =>
    tableRow([name, ...estimateCells(quantiles.point(at, segment, data.latest), "number")]),
  );
  const head = tableRow(["Quantile", "Estimate", "95% interval"], "th");
  holder.replaceChildren(element("table", { className: "values" }, head, ...rows));
}

/** A sentence for a latest window that has nothing to list, and else "". */
export function verdictOf(data, segment) {
  const marks = data.marks.filter((_, at) => at % data.segments.length === segment);
  if (!marks.some((each) => each & LISTED)) {
    const isDropped = data.marks.some((each) => each & LISTED);
    return isDropped
      ? "This segment is not in the latest window."
      : "No value stood out from the noise.";
  }
  const words = "The latest window is unknown, because noise alone explains its number of reports.";
  return data.onlyNoise[segment] ? words : "";
}
