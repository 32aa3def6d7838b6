// The tags that are marked for the row on the screen, before Enter gives them.

import { current, state } from "./state.js";

// The names of the tags whose keys are in the box, or null if it holds anything else.
// The keys stay there until Space or Enter, as they may yet turn out to begin a name.
export function typedTags() {
  const { classes = [], tags } = state.server ?? {};
  const names = [];
  for (let rest = tags ? state.typed.normalize("NFKC") : ""; rest; ) {
    const [own] = classes.filter(({ key }) => rest.startsWith(key)).sort((a, b) => b.key.length - a.key.length);
    if (!own) return null;
    names.push(own.name);
    rest = rest.slice(own.key.length).replace(/^[\s,;|]+/, "");
  }
  return names.length ? names : null;
}

const toggle = (names, name) => (names.includes(name) ? names.filter((other) => other !== name) : [...names, name]);

// A row that has a label starts with its tags.
export function marked() {
  const row = current();
  const names = row && state.marks?.key === row.key ? state.marks.names : Array.isArray(row?.label) ? row.label : [];
  return ((state.typedFor === row?.key && typedTags()) || []).reduce(toggle, names);
}

// Returns the change of state that keeps what is marked, but for any tags that it turns on or off.
export const toggled = (...names) => ({ marks: { key: current().key, names: names.reduce(toggle, marked()) } });
