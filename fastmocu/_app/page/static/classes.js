// The classes' keys, and the search among them.

const KEYS = "1234567890qwertyuiopasdfghjklzxcvbnm";

const plain = (name) => name.toLowerCase().replace(/\s+/g, " ").trim();
const words = (name) => plain(name).split(/[\s_-]+/);

export const hasKeysForAll = (classes) => keysOf(classes).size === classes.length;
// In a genotype such as AA, Aa or aa, the case is the meaning.
export const sameClass = (a, b) => (/^(([a-z])\2)+$/i.test(a.trim()) ? a.trim() === b.trim() : plain(a) === plain(b));

// A class of one letter or digit has that key, and a number never has another digit.
// No key moves when a class is added.
export function keysOf(classes) {
  const keys = new Map();
  const free = new Set(KEYS);
  for (const name of classes) {
    const fits = (key) => !(/\d/.test(key) && /^[-+]?\d/.test(name));
    const key = free.has(plain(name)) ? plain(name) : [...free].find(fits);
    if (free.delete(key)) keys.set(name, key);
  }
  return keys;
}

export const startsWith = (name, typed) => plain(name).startsWith(plain(typed));

// Those that hold every word typed: an exact match first, then those that start so, then the shortest.
export function matching(classes, typed) {
  if (!plain(typed)) return classes;
  const rank = (name) =>
    (name === typed ? 0 : sameClass(name, typed) ? 500 : startsWith(name, typed) ? 1000 : 2000) + name.length;
  return classes
    .filter((name) => words(typed).every((word) => plain(name).includes(word)))
    .sort((a, b) => rank(a) - rank(b));
}
