// Brings the shown page up to a newer one from the server. Only what the server changed is touched,
// so controls keep their state, and whatever a script added stays.

/** Ties each shown node to a copy of it as the server sent it. */
export function tie(shown, served = shown.cloneNode(true)) {
  const children = [...served.childNodes].map((each, at) => tie(shown.childNodes[at], each));
  return { shown, served, children };
}

const contentOf = (node) => node.outerHTML ?? node.nodeValue;
const roleOf = (node) => [node.nodeName, node.id, node.className, node.name].join();

/** For each newer node its tie, if it has one: one that is unchanged, or else the next of its role. */
function matches(ties, newer) {
  const [found, unused] = [[], new Set(ties)];
  for (const keyOf of [contentOf, roleOf]) {
    const alike = Map.groupBy(unused, (each) => keyOf(each.served));
    newer.forEach((node, at) => unused.delete((found[at] ??= alike.get(keyOf(node))?.shift())));
  }
  return { found, unused };
}

function mergeAttributes({ shown, served }, newer) {
  for (const name of new Set([...served.getAttributeNames(), ...newer.getAttributeNames()])) {
    const value = newer.getAttribute(name);
    if (name === "open" || value === served.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

/** A control that is moved loses its state, so an element is moved only if it is out of order. */
function putInOrder(parent, nodes) {
  nodes.forEach((node, at) => {
    const before = nodes[at - 1];
    const follows = () =>
      !before || before.compareDocumentPosition(node) & Node.DOCUMENT_POSITION_FOLLOWING;
    const isPlaced =
      node.parentNode === parent &&
      (node instanceof Element ? follows() : node.previousSibling === (before ?? null));
    if (!isPlaced) parent.insertBefore(node, before ? before.nextSibling : parent.firstChild);
  });
}

/** Returns the tie of the shown node to `newer`. */
export function merge(tied, newer) {
  const { shown, served } = tied;
  if (served.isEqualNode(newer)) return tied;
  if (shown instanceof Element) mergeAttributes(tied, newer);
  else shown.nodeValue = newer.nodeValue;
  const nodes = [...newer.childNodes];
  const { found, unused } = matches(tied.children, nodes);
  for (const each of unused) each.shown.remove();
  const children = nodes.map((node, at) =>
    found[at] ? merge(found[at], node) : tie(document.importNode(node, true), node),
  );
  putInOrder(
    shown,
    children.map((each) => each.shown),
  );
  return { shown, served: newer, children };
}
