// Elements are built from nodes and text, never from markup, so a cell's text stays text.

export const $ = (selector) => document.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const isDrawing = ["svg", "line", "polyline", "circle", "text"].includes(tag);
  const made = isDrawing
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value) made.setAttribute(name, value);
  }
  made.append(...children.filter((child) => child));
  return made;
}

// A screen reader speaks whenever a live region is written to, even with the same words.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const shown = (label) => (label === "?" ? "skipped" : Array.isArray(label) ? label.join(", ") || "no tag" : String(label));
export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?…]$/.test(text) ? "" : "."}`;
export const imageOf = (row, field) => `image/${row.key}/${field.column}`;

const painted = new WeakMap();

// Fills a node, but only if its `inputs` have changed. The focus keeps its place among the buttons.
export function paint(node, inputs, children) {
  if (painted.get(node) === JSON.stringify(inputs)) return false;
  painted.set(node, JSON.stringify(inputs));
  const place = [...node.querySelectorAll("button")].indexOf(document.activeElement);
  node.replaceChildren(...children().filter((child) => child));
  if (place >= 0) focusButton(node, place);
  return true;
}

export function focusButton(node, place) {
  const buttons = node.querySelectorAll("button");
  buttons[Math.min(place, buttons.length - 1)]?.focus();
}

export function paintSelect(select, options, value = select.value) {
  paint(select, options, () => options.map(([text, own = text]) => new Option(text, own)));
  if (select.value !== value && options.some((option) => option.at(-1) === value)) select.value = value;
}
