// Compares two segments, or two values of a field, over the period that the reader chose.
import { differenceOf } from "./difference.js";
import { element, isolated, setOptions, tableRow } from "./dom.js";
import { windowsIn } from "./periods.js";
import { periodText } from "./words.js";

/** The level and the ends of its interval, with no digit that the interval does not support. */
function roughly({ level, low, high }, { scale, suffix, signDisplay }) {
  const supported = -Math.floor(Math.log10((scale * (high - low)) / 4));
  const places = Math.min(Math.max(supported, scale > 1 ? 0 : -Infinity), 12);
  return [level, low, high].map((amount, at) => {
    const rounded = Math.round(scale * amount * 10 ** places) / 10 ** places;
    const digits = Math.max(places, 0);
    // Whether an interval holds 0 is the verdict, so an end is never rounded to it.
    const [shown, precision] =
      at && !rounded
        ? [scale * amount, { maximumSignificantDigits: 1 }]
        : [rounded, { minimumFractionDigits: digits, maximumFractionDigits: digits }];
    return (shown + 0).toLocaleString("en", { signDisplay, ...precision }) + suffix;
  });
}

/** What the view asks for. Whatever it leaves open follows the watch, or else the lists' order. */
function chosen(packed, view) {
  const field = view.across || packed.watched.find((each) => each.first)?.field;
  const across = packed.across.find((e) => (e.field || "segments") === field) ?? packed.across[0];
  const watches = packed.watched.filter((each) => each.field === (across.field || "segments"));
  const placeIn = (list, ...names) =>
    names.map((name) => list.findIndex(([own]) => own === name)).find((place) => place >= 0);
  const usual = across.sides
    .filter(([name]) => !packed.unusual.includes(name))
    .map(([name]) => name);
  const second = placeIn(across.sides, view.second, watches[0]?.second, usual.at(-1)) ?? 1;
  const first =
    placeIn(across.sides, view.first, watches[0]?.first, usual.at(-2)) ?? Number(!second);
  const figure =
    placeIn(
      across.figures,
      view.of || null,
      watches[0]?.figure,
      packed.watched[0]?.figure,
      packed.usual,
    ) ?? 0;
  const name = across.figures[figure][0];
  // If a higher quantile is bad, so is a higher share from any edge up.
  const isTail = (figure) => packed.usual && figure?.startsWith(">= ");
  const bad = packed.watched.find(
    (e) => e.figure === name || (isTail(e.figure) && isTail(name)),
  )?.bad;
  return { across, figure, sides: [first, second], bad };
}

function verdictOn({ difference, isUnfound }, [first, second], bad) {
  if (isUnfound) return ["Unknown: the value was not found in every window on both sides."];
  if (!difference) return ["Too little data: noise alone explains the number of reports."];
  if (difference.low <= 0 && 0 <= difference.high) {
    return ["No clear difference between ", isolated(first), " and ", isolated(second), "."];
  }
  const way = difference.level > 0 ? "higher" : "lower";
  const judged = bad ? `${way === bad ? "Worse" : "Better"}: it` : "It";
  return [`${judged} is ${way} in `, isolated(second), " than in ", isolated(first), "."];
}

function outcome(data, period, { across, figure, sides, bad }) {
  const packed = data.comparisons;
  if (sides[0] === sides[1]) return [element("p", {}, "Choose two different ones.")];
  const [names, labels] = [0, 1].map((at) => sides.map((side) => across.sides[side][at]));
  const windows = windowsIn(data, period);
  const blocks = [...packed.blocks.keys()].filter((at) => {
    const [start, last] = packed.blocks[at];
    const lacksOne = !across.field && names.some((name) => packed.lacking[at].includes(name));
    return last >= windows[0] && start <= windows.at(-1) && !lacksOne;
  });
  if (!blocks.length) return [element("p", {}, "No released window of this period has both.")];
  const found = differenceOf(packed, across, figure, sides, blocks);
  const isMean = data.kind === "mean";
  const unit = { scale: isMean ? 1 : 100, suffix: isMean ? "" : "%" };
  const row = (label, point, format) => {
    const [level, low, high] = point ? roughly(point, format) : ["unknown"];
    const ends = point ? [element("span", {}, low), " to ", element("span", {}, high)] : "";
    const made = tableRow([label, element("b", {}, level), ends]);
    made.point = point;
    return made;
  };
  const signed = { ...unit, suffix: "", signDisplay: "exceptZero" };
  const [start, last] = [packed.blocks[blocks[0]][0], packed.blocks[blocks.at(-1)][1]];
  const count = `${found.windows.toLocaleString("en")} window${found.windows > 1 ? "s" : ""}`;
  const notes = [
    `Over ${count}: ${periodText(data.startOf(start), data.startOf(last + 1))}.`,
    across.field && data.segments.length > 1 && "All segments count together.",
    packed.noise.collides && "With hashed values, hushtally compare gives a narrower interval.",
    across.isCut && "Only the largest values are offered. hushtally compare has them all.",
  ];
  return [
    element("p", { className: "answer" }, ...verdictOn(found, labels, bad)),
    element(
      "table",
      { className: "values" },
      tableRow(["Over the period", isMean ? "Mean" : "Share", "95% interval"], "th"),
      row(isolated(labels[0]), found.first, unit),
      row(isolated(labels[1]), found.second, unit),
      row(isMean ? "Difference" : "Difference, in points", found.difference, signed),
    ),
    element("p", { className: "quiet" }, notes.filter(Boolean).join(" ")),
  ];
}

/** `change` is called with what the reader chose. The controls stay, and so keep the focus. */
export function drawComparison(holder, data, view, change) {
  if (!holder) return;
  const choice = chosen(data.comparisons, view);
  const { across, figure, sides } = choice;
  const all = data.comparisons.across.map((each) => [each.field || "segments", each.label]);
  const menus = {
    across: [all, data.comparisons.across.indexOf(across)],
    of: [across.figures, figure],
    first: [across.sides, sides[0]],
    second: [across.sides, sides[1]],
  };
  for (const [name, [entries, place]] of Object.entries(menus)) {
    const select = holder.querySelector(`[name=${name}]`);
    setOptions(
      select,
      entries.map(([value, label]) => [value, label]),
    );
    select.selectedIndex = place;
    select.parentElement.hidden = name === "across" && entries.length < 2;
    const reset = name === "across" ? { of: "", first: "", second: "" } : {};
    select.onchange = () => change({ ...reset, [name]: entries[select.selectedIndex][0] });
  }
  holder.querySelector(".outcome").replaceChildren(...outcome(data, view.period, choice));
}
