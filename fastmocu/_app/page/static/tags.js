// The tags that are marked for the row on the screen, before Enter gives them.

import { current, state } from "./state.js";

// A row that has a label starts with its tags.
export function marked() {
  const row = current();
  if (row && state.marks?.key === row.key) return state.marks.names;
  return Array.isArray(row?.label) ? row.label : [];
}

// Returns the change of state that turns these tags on or off, one after another.
export function toggled(...names) {
  const toggle = (own, name) => (own.includes(name) ? own.filter((other) => other !== name) : [...own, name]);
  return { marks: { key: current().key, names: names.reduce(toggle, marked()) } };
}

// Takes whole keys from the start of the text. One that begins a longer key needs a space after it.
export function keysIn(text, classes) {
  const names = [];
  let rest = text.normalize("NFKC");
  for (;;) {
    const key = classes.filter(({ key }) => rest.startsWith(key)).sort((a, b) => b.key.length - a.key.length)[0];
    if (!key || classes.some((other) => other.key !== rest && other.key.startsWith(rest))) break;
    if (/^\p{L}/u.test(rest.slice(key.key.length))) break;
    names.push(key.name);
    rest = rest.slice(key.key.length).replace(/^[\s,;|]+/, "");
  }
  return { names, rest: names.length ? rest : text };
}
