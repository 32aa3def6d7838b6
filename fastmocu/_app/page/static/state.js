// All that a tab knows. It changes only through `update`, and the screens are drawn from it.

// These outlast a reload and a lost server.
const kept = {
  tab: crypto.randomUUID(),
  rows: [], // handed to this tab, the next first
  outbox: [], // labels that the server has not confirmed
  done: [], // what can be undone: a row as it was, its label, and where it was opened from
  opened: null, // a row from a list, which is shown in place of the next, and that list
  words: "", // of the search
  only: "", // the class whose earlier labels are listed
  precision: 95,
  showsGuess: false,
};
const stored = JSON.parse(sessionStorage.getItem(location.pathname));
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";

export const state = {
  ...kept,
  ...stored,
  ...(isReload ? {} : { tab: kept.tab }), // a copy of a tab gets its storage too
  screen: "label",
  server: null, // its latest word on the project
  failure: null, // why labels cannot be saved
  recoveries: 0,
  refusals: [], // labels that can never be saved
  views: {}, // each slow reply, with the request that it answers
  pages: {}, // how many pages of each list are shown
  forms: {}, // what came of each form
  typed: "",
  typedFor: null, // the key of the row that was on the screen when the typing began
  chosen: null, // the place of the option that the arrow keys have reached
  marks: null, // the key of a row, and the names of the tags that are marked for it
  answeredAt: -Infinity,
  objection: null, // to what was typed
  isAdding: false, // whether a new class is being checked
  swappedAt: -Infinity, // when the row on the screen was last taken away
  clickedAt: -Infinity,
  last: "", // what was given or undone
};

export const current = () => (state.server && (state.opened?.row ?? state.rows[0])) ?? null;

export function auditStanding() {
  const { audit, auditOut } = state.server;
  const away = auditOut - [...state.rows.filter((row) => row.audit), ...state.outbox].length;
  const others = away > 0 && auditOut === audit.waiting ? ` Other tabs have ${away}: label them there, or close those tabs.` : "";
  return `${audit.size - audit.waiting} of ${audit.size} rows are done.${others}`;
}

export const changes = new EventTarget();

export function update(changed = {}) {
  Object.assign(state, changed);
  const store = (names) => sessionStorage.setItem(location.pathname, JSON.stringify(Object.fromEntries(names.map((name) => [name, state[name]]))));
  try {
    if (Object.keys(changed).some((name) => name in kept)) store(Object.keys(kept));
  } catch {
    store(["tab", "outbox"]); // very long rows can fill it, and the labels matter most
  }
  changes.dispatchEvent(new Event("change"));
}
