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
export const shown = (label) => (label === "?" ? "skipped" : String(label));
export const imageOf = (row, field) => `image/${row.key}/${field.column}`;

const alerts = new Map();

// Shows a message under this name, or takes it away if there is none.
export function alertOf(name, message, canClose = false) {
  if ((alerts.get(name)?.message ?? null) === (message || null)) return;
  alerts.get(name)?.node.remove();
  alerts.delete(name);
  if (!message) return;
  const close = canClose && element("button", { onclick: () => alertOf(name, null) }, "Dismiss");
  const node = element("p", { class: "note bad" }, message, " ", close);
  $("#alerts").append(node);
  alerts.set(name, { message, node });
}
