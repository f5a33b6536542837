// What all charts share: the theme, and safe labels for Plotly.
import { element, isPrinting } from "./dom.js";
import { addTooltip } from "./tooltip.js";

const DASHES = ["solid", "dash", "dot"];
const LONGEST_LABEL = 18;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufefc]/;

export const themeColour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export function seriesStyle(position) {
  const colours = themeColour("series").split(" ");
  const round = Math.floor(position / colours.length);
  return { color: colours[position % colours.length], dash: DASHES[round % DASHES.length] };
}

/** Short labels that still differ: each keeps its ends, or else where it parts from its likes. */
function shortened(labels) {
  const spelled = labels.map((text) =>
    [...new Intl.Segmenter().segment(text)].map((e) => e.segment),
  );
  const cut = (letters, ...parts) => {
    const kept = letters.length > LONGEST_LABEL ? parts : [[0]];
    return kept.map((ends) => letters.slice(...ends).join("")).join("…");
  };
  const byEnds = spelled.map((letters) => cut(letters, [0, 9], [-8]));
  const short = spelled.map((letters, at) => {
    const likes = spelled.filter((_, other) => other !== at && byEnds[other] === byEnds[at]);
    if (!likes.length) return byEnds[at];
    const parting = Math.max(...likes.map((like) => letters.findIndex((e, n) => e !== like[n])));
    const from = Math.max(parting - 5, 4);
    return cut(letters, [0, 4], [from, from + 12], [0, 0]);
  });
  const isUnique = (text) => short.indexOf(text) === short.lastIndexOf(text);
  return short.map((text, at) => (isUnique(text) ? text : `${text} (${at + 1})`));
}

/** Plotly reads a label as HTML and as a template, so whatever means something there is escaped. */
export const plotLabels = (labels) =>
  shortened(labels)
    .map((text) => text.replace(/[&<>%$]/g, (mark) => `&#${mark.charCodeAt(0)};`))
    .map((text) => (RIGHT_TO_LEFT.test(text) ? `\u2068${text}\u2069` : text));

export function amountAxis(unit, [bottom, top]) {
  const limit = unit === "share" ? 1.02 : Infinity;
  return {
    range: bottom === top ? [0, 1] : [bottom * 1.05, Math.min(top * 1.05, limit)],
    tickformat: { share: ".4~%", number: ",.12~r", count: "" }[unit],
    gridcolor: themeColour("grid"),
    zerolinecolor: themeColour("rule"),
    fixedrange: true,
    automargin: true,
  };
}

export const errorBars = (points, color = themeColour("quiet")) => ({
  array: points.map((point) => point.high - point.level),
  arrayminus: points.map((point) => point.level - point.low),
  color,
  thickness: 1,
  width: 0,
});

/** Removes a holder's charts, with the listeners that Plotly keeps for them. */
export function clearCharts(holder) {
  for (const old of holder.querySelectorAll(".plot")) Plotly.purge(old);
  holder.replaceChildren();
}

/** Adds a chart as wide as its holder. To a screen reader it is a picture with a description. */
export function addPlot(holder, description, { traces, layout, linesAt }) {
  const plot = element("div", { className: "plot", role: "img", ariaLabel: description });
  holder.append(plot);
  const canDrag = !matchMedia("(pointer: coarse)").matches; // a finger should scroll the page
  const whole = {
    width: holder.clientWidth,
    margin: { l: 44, r: 16, t: 8, b: 38 },
    font: { family: "system-ui, sans-serif", size: 12, color: themeColour("quiet") },
    paper_bgcolor: themeColour("card"),
    plot_bgcolor: themeColour("card"),
    showlegend: false,
    dragmode: canDrag && "zoom",
    ...layout,
  };
  const config = { displayModeBar: false, showTips: false, staticPlot: isPrinting() };
  Plotly.newPlot(plot, traces, whole, config);
  addTooltip(plot, linesAt);
  return plot;
}
