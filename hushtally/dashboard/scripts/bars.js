// Estimates of one window as bars with their intervals. They are HTML, so every name is whole.
import { element, isolated } from "./dom.js";
import { amountText, intervalText } from "./words.js";

/** From the lowest to the highest end of these points' intervals, and always with zero. */
export const extentOf = (points) =>
  points.reduce(([low, high], e) => [Math.min(low, e.low), Math.max(high, e.high)], [0, 0]);

/** Each row has a label, a point and a colour. */
export function barList(rows, unit, [bottom, top] = extentOf(rows.map((row) => row.point))) {
  const stretch = (className, ...ends) => {
    const [from, to] = ends.map((end) => (100 * (end - bottom)) / (top - bottom || 1));
    const mark = element("div", { className });
    mark.style.left = `${Math.min(from, to)}%`;
    mark.style.width = `${Math.abs(to - from)}%`;
    return mark;
  };
  const items = rows.map(({ label, point, color }) => {
    const track = element("div", { className: "track" });
    track.style.color = color;
    const interval = intervalText(point, unit);
    if (point.level !== null) track.append(stretch("level", 0, point.level));
    if (interval) track.append(stretch("whisker", point.low, point.high));
    const amount = element("b", {}, amountText(point.level, unit));
    const range = interval && element("span", { className: "quiet" }, ` (${interval})`);
    return element("li", {}, isolated(label), " ", element("span", {}, amount, range), track);
  });
  return element("ul", { className: "bars" }, ...items);
}
