// A chart's tooltip, in HTML. Plotly's own is cut off at the chart's edge, and its text neither
// wraps nor keeps a right-to-left name apart from the numbers.
import { element } from "./dom.js";

const GAP_PIXELS = 12;
const EDGE_PIXELS = 4;

export const hideTooltip = () => document.querySelector(".tooltip")?.remove();

/** After the pointer if there is room, or else before it, and always on the screen. */
function beside(pointer, size, room) {
  const fits = pointer + GAP_PIXELS + size <= room - EDGE_PIXELS;
  return `${Math.max(fits ? pointer + GAP_PIXELS : pointer - GAP_PIXELS - size, EDGE_PIXELS)}px`;
}

/** `linesAt` gives the lines for one of Plotly's points, each as a list of nodes. */
export function addTooltip(plot, linesAt) {
  const show = ({ points, event }) => {
    hideTooltip();
    const lines = linesAt(points[0]).map((line) => element("div", {}, ...line));
    const tip = element("div", { className: "tooltip", ariaHidden: "true" }, ...lines);
    plot.after(tip);
    const { clientWidth, clientHeight } = document.documentElement;
    tip.style.left = beside(event.clientX, tip.offsetWidth, clientWidth);
    tip.style.top = beside(event.clientY, tip.offsetHeight, clientHeight);
  };
  plot.on("plotly_hover", show);
  plot.on("plotly_click", show);
  plot.on("plotly_unhover", hideTooltip);
}

export function dismissTooltips() {
  addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip());
  for (const type of ["wheel", "touchmove", "pointerdown"]) addEventListener(type, hideTooltip);
}
