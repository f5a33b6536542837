// The numbers of a chart over time, as a table for a keyboard, a finger or a screen reader.
import { element, isolated, keyed, paged, tableRow } from "./dom.js";
import { amountText, intervalText, periodText } from "./words.js";

const WINDOWS_A_PAGE = 50;
const openTables = new Set(); // by their charts' keys

function unknownReason(data, start, point) {
  const gap = data.gaps.find(([from, to]) => from <= start && start < to);
  return gap?.[2] ?? (point.isLeftOut ? "not in this page" : "unknown");
}

/** The newest window comes first. The rows are made when the table is opened. */
export function trendTable({ key, data, title, unit, windows, series }) {
  const summary = element("summary", { ariaLabel: `Show as a table: ${title}` }, "Show as a table");
  const details = element("details", {}, keyed(`${key} table`, summary));
  const add = (row, table) => {
    const at = windows.length - 1 - row;
    const start = data.startOf(windows[at]);
    series.forEach(({ label, points }, position) => {
      const point = points[at];
      const amount =
        point.level === null ? unknownReason(data, start, point) : amountText(point.level, unit);
      const interval = unit === "count" ? [] : [intervalText(point, unit)];
      const line = tableRow([isolated(label), amount, ...interval]);
      if (position === 0) {
        const heading = { scope: "row", rowSpan: series.length };
        const mark = data.outages.some(([from, to]) => from <= start && start < to);
        const period = periodText(start, start + data.step) + (mark ? " (outage)" : "");
        line.prepend(element("th", heading, period));
      }
      table.append(line);
    });
  };
  const fill = () => {
    if (!details.open || details.querySelector("table")) return;
    const headings = ["Window", "Value", "Estimate", ...(unit === "count" ? [] : ["95% interval"])];
    const holder = element("table", { className: "points" }, tableRow(headings, "th"));
    details.append(holder);
    paged({ holder, key, count: windows.length, page: WINDOWS_A_PAGE, noun: "windows", add });
  };
  details.addEventListener("toggle", () => {
    if (details.isConnected) openTables[details.open ? "add" : "delete"](key);
    fill();
  });
  details.open = openTables.has(key);
  fill();
  return details;
}
