// Keeps the reader's place while a part of the page is replaced: the focus, and what is in view.

const LANDMARKS = "h1, h2, h3, h4, .chart, .listing, .panels";

const topEdge = (node) => node.getBoundingClientRect().top;

function isInView(node) {
  const { top, bottom, height } = node.getBoundingClientRect();
  return height > 0 && bottom > 0 && top < innerHeight;
}

/** The node itself or, if it was replaced, the one that has its `data-key`. */
function successorOf(node) {
  if (node.isConnected) return node;
  const { key } = node.dataset;
  return key && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

/** Focuses a node, even one that is no control. */
export function focusOn(node, options) {
  if (node.tabIndex < 0) node.tabIndex = -1;
  node.focus(options);
}

export function keepingPlace(change) {
  const focused = document.activeElement;
  const anchors = [focused, ...document.querySelectorAll(LANDMARKS)]
    .filter((node) => node !== document.body && isInView(node))
    .map((node) => [node, topEdge(node)]);
  change();
  const heir = successorOf(focused);
  if (heir && heir !== document.activeElement) focusOn(heir, { preventScroll: true });
  const [anchor, top] = anchors.find(([node]) => successorOf(node)) ?? [];
  if (anchor) scrollBy(0, topEdge(successorOf(anchor)) - top);
}
