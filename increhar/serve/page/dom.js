// DOM access and text formatting. Strings are only set as text, so a name is never parsed as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Skips unchanged text, which a screen reader would announce again. */
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

export function showMessage(id, text, isError = false) {
  setText(id, text);
  getElement(id).classList.toggle("error", isError);
}

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** Abbreviates a list of more than `maxCount` items, as in "a, b, and 25 more". */
export function formatList(items, maxCount = 5) {
  const omittedCount = items.length - maxCount + 1;
  const listedItems = items.length > maxCount ? [...items.slice(0, maxCount - 1), `${omittedCount} more`] : items;
  return new Intl.ListFormat("en").format(listedItems.map(String));
}

// The second click of a double-click would undo the first on a toggle, or hit the button that moved under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
