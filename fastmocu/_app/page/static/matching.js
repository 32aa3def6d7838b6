// What the typed text may mean: a class by its key or its name, a new class, or a number.

const plain = (name) => name.normalize("NFKC").toLowerCase().replace(/[\s_-]+(?=\p{L})/gu, " ").replace(/\s+/g, " ").trim();
const bare = (name) => plain(name).replaceAll(" ", "");
// In a genotype such as AA, Aa or aa, the case is the meaning.
const isGenotype = (name) => /^(([a-z])\2)+$/i.test(name);
const isSame = (name, typed) => (isGenotype(name) ? name === typed : plain(name) === plain(typed));

// The fewest letters to add, drop or change.
function distance(a, b) {
  let row = Array.from({ length: b.length + 1 }, (_, j) => j);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + (a[i] === b[j] ? 0 : 1)));
    row = next;
  }
  return row.at(-1);
}

const [EXACT, SAME, RESPELT, START, PART, NEAR, NONE] = [0, 1, 2, 3, 4, 5, 6];

function rank({ name, key, former }, typed) {
  if (name === typed || key === typed.normalize("NFKC")) return EXACT;
  if ([name, ...former].some((own) => isSame(own, typed))) return SAME;
  if (bare(name) === bare(typed)) return isGenotype(name) ? NEAR : RESPELT;
  if (plain(name).startsWith(plain(typed))) return START;
  if (plain(typed).split(" ").every((word) => plain(name).includes(word))) return PART;
  return /\p{L}{3}/u.test(typed) && distance(bare(name), bare(typed)) <= (typed.length > 7 ? 2 : 1) ? NEAR : NONE;
}

// Lists the options, the likeliest first. `isPlain` says that Enter alone may give the first.
// Whole words could be a new class's name, and a slip could be any class's, so neither is enough.
export function optionsFor(typed, classes, isClosed) {
  if (!typed) return { options: classes, isPlain: false };
  if (["?", "？", "؟"].includes(typed)) return { options: [{ name: "?" }], isPlain: true };
  const ranked = classes.map((own) => ({ ...own, rank: rank(own, typed) })).filter((own) => own.rank < NONE);
  const [first, second] = ranked.sort((a, b) => a.rank - b.rank || a.name.length - b.name.length);
  const endsInWord = /\p{L}{2}/u.test(first && plain(first.name).substr(plain(typed).length - 1, 2));
  const isShort = isClosed ? first?.rank <= PART : first?.rank === START && endsInWord;
  const isPlain = Boolean(first) && first.rank !== second?.rank && (first.rank <= RESPELT || (isShort && /\p{L}/u.test(typed)));
  const isKnown = ranked.some(({ name, former }) => [name, ...former].some((own) => isSame(own, typed)));
  return { options: isClosed || isKnown ? ranked : [...ranked, { name: typed, isNew: true }], isPlain };
}

// Returns the number, or throws the reason why the text is none that can be given.
export function numberOf(text, [low, high]) {
  const typed = text.replace("−", "-");
  const number = Number(typed.replace(",", "."));
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) throw new Error("that comma could mean two things. Use a point, or nothing");
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(typed)) throw new Error("that is not a number. Write it as in 1234.5, with no unit");
  if (number < (low ?? -1e60)) throw new Error(`it must be at least ${low ?? -1e60}`);
  if (number > (high ?? 1e60)) throw new Error(`it must be at most ${high ?? 1e60}`);
  return number;
}
