// The period that the charts cover: all windows, the last days, or a range that was dragged over.
import { setOptions } from "./dom.js";
import { DAY, periodText } from "./words.js";

const LAST_DAYS = [1, 7, 30, 90];

/** The places of the windows in a period such as "7d" or "START_END". Any other gives them all. */
export function windowsIn(data, period) {
  const all = [...Array(data.windows).keys()];
  const days = /^(\d+)d$/.exec(period)?.[1];
  const [from, to] = days
    ? [data.startOf(data.windows) - days * DAY, Infinity]
    : period.split("_").map(Number);
  const inside = all.filter((window) => from <= data.startOf(window) && data.startOf(window) <= to);
  return inside.length ? inside : all;
}

export function showPeriods(select, data, period) {
  const named = (windows) => periodText(data.startOf(windows[0]), data.startOf(windows.at(-1) + 1));
  const options = new Map([["", "All windows"]]);
  for (const days of LAST_DAYS) {
    if (days * DAY > data.step && days * DAY < data.windows * data.step) {
      options.set(`${days}d`, days === 1 ? "The last day" : `The last ${days} days`);
    }
  }
  if (!options.has(period)) options.set(period, named(windowsIn(data, period)));
  setOptions(select, [...options]);
  select.value = period;
}
