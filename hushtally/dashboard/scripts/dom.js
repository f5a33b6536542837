// Builds elements. A string is always added as text, never as markup.
import { focusOn } from "./place.js";

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === ""));
  return made;
}

/** A user's text, kept from reordering the text around it. */
export const isolated = (text) => element("bdi", {}, text);

export const tableRow = (cells, tag = "td") =>
  element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));

export const isPrinting = () => document.documentElement.classList.contains("printing");

/** Names a node, so that it keeps the focus when it is drawn again. */
export function keyed(key, node) {
  node.dataset.key = key;
  return node;
}

/** `options` are pairs of a value and a text. An unchanged list is left alone, as it may be open. */
export function setOptions(select, options) {
  const shown = [...select.options].map(({ value, textContent }) => [value, textContent]);
  if (JSON.stringify(shown) === JSON.stringify(options)) return;
  select.replaceChildren(...options.map(([value, text]) => element("option", { value }, text)));
}

const askedFor = new Map(); // how many items of each list, by its key

/**
 * Adds `count` items to `holder`, a page at a time. A button after it adds the next page, and
 * moves the focus to its start. A list that is drawn again with the same `key` is as long as it was.
 * If `add` returns a function, that is called once the whole page is in place.
 */
export function paged({ holder, key, count, page, first = page, noun, add }) {
  let shown = 0;
  if (holder.nextElementSibling?.matches("button.more")) holder.nextElementSibling.remove();
  const button = keyed(`${key} more`, element("button", { type: "button", className: "more" }));
  const showUpTo = (end) => {
    const finishers = [];
    for (; shown < Math.min(end, count); shown++) {
      const last = holder.lastElementChild;
      finishers.push(add(shown, holder));
      keyed(`${key} ${shown}`, last?.nextElementSibling ?? holder.firstElementChild);
    }
    for (const finish of finishers) finish?.();
    button.textContent = `Show more ${noun} (${(count - shown).toLocaleString("en")} left)`;
    if (shown === count) button.remove();
  };
  button.addEventListener("click", () => {
    const last = holder.lastElementChild;
    askedFor.set(key, shown + page);
    showUpTo(shown + page);
    focusOn(last.nextElementSibling.querySelector("input") ?? last.nextElementSibling);
  });
  holder.after(button);
  showUpTo(Math.max(first, askedFor.get(key) ?? 0));
}
