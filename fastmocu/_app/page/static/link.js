// What goes to the server and comes back: labels, rows, and the replies that screens show.

import { shown } from "./dom.js";
import { changes, current, state, update } from "./state.js";

const AHEAD = 3; // rows that a tab holds, so that the next needs no request
const UNDOS = 50;
const GONE = `fastmocu does not answer. If it has stopped, start it again with --port ${location.port}`;

let wake = () => {};
let nudges = 0; // changes here that the server has yet to hear of

export function nudge(changed) {
  update(changed);
  nudges++;
  wake();
}

export async function post(name, fields = {}, options = {}) {
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ tab: state.tab, who: localStorage.getItem("who"), ...fields }),
    ...options,
  }).catch(() => {
    update({ failure: GONE });
    throw new Error("fastmocu does not answer");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

// Changes the project in some other way than by a label.
export async function edit(name, fields, changed = {}) {
  const reply = await (await post(name, fields)).json();
  nudge({ server: reply.state, ...changed });
  return reply;
}

// Returns the last reply to a request, and asks again if the project has changed since.
export function view(name, fields) {
  const { edition, entries } = state.server ?? {};
  const request = JSON.stringify([fields, edition, entries, state.recoveries, localStorage.getItem("who")]);
  const last = state.views[name] ?? {};
  const keep = (reply) => update({ views: { ...state.views, [name]: { request, ...reply } } });
  const isStale = last.request !== request || state.outbox.length > 0;
  if (isStale && !last.isOut && state.server && !state.outbox.length && !state.failure) {
    state.views[name] = { ...last, isOut: true };
    post(name, fields)
      .then((response) => response.json())
      .then((data) => keep({ data }), (error) => keep({ error: error.message }));
  }
  return { data: last.data, error: isStale ? null : last.error, isStale };
}

function sent({ key, number, picked, rules }, label, seen, undo, who = localStorage.getItem("who")) {
  return { id: crypto.randomUUID(), key, number, picked, rules, label, seen, undo, who };
}

export function answer(label, changed) {
  const row = current();
  nudge({
    outbox: [...state.outbox, sent(row, label, row.label, false)],
    rows: state.rows.filter(({ key }) => key !== row.key),
    done: [...state.done.slice(1 - UNDOS), { row, label, opened: state.opened, who: localStorage.getItem("who") }],
    opened: null,
    marks: null,
    answeredAt: performance.now(),
    last: `Row ${row.number}: ${shown(label)}`,
    ...changed,
  });
}

// The row comes back on the screen.
export function undo() {
  if (!state.done.length) return;
  const { row, label, opened, who } = state.done.at(-1);
  nudge({
    outbox: [...state.outbox, sent(row, row.label, label, true, who)],
    rows: opened ? state.rows : [row, ...state.rows],
    done: state.done.slice(0, -1),
    opened: opened && { ...opened, row },
    marks: Array.isArray(label) ? { key: row.key, names: label } : null,
    last: `Undone: “${shown(label)}” for row ${row.number}`,
  });
}

// Resolves once every label so far has been saved, and fails if one cannot be.
export async function settled() {
  while (state.outbox.length) {
    if (state.failure) throw new Error("some labels are not saved yet");
    await new Promise((resolve) => changes.addEventListener("change", resolve, { once: true }));
  }
}

async function sync() {
  const keys = (rows) => [...new Set(rows.map((row) => row.key))];
  const labels = state.outbox.slice(0, 100);
  const held = keys([...state.rows, ...state.outbox]);
  const known = [...state.rows, ...state.done.map(({ row }) => row), ...(state.opened ? [state.opened.row] : [])];
  const stale = keys(known.filter((row) => row.edition !== state.server?.edition));
  const fields = { labels, held, stale, wanted: AHEAD - state.rows.length };
  const reply = await (await post("sync", fields, { signal: AbortSignal.timeout(40000) })).json();

  const outbox = state.outbox.slice(reply.outcomes.length);
  const refused = labels.map((told, i) => ({ ...told, cause: reply.outcomes[i] })).filter(({ cause }) => cause);
  const isUnsent = ({ key }) => outbox.some((told) => told.key === key);
  // A row keeps how it was picked, and the label that it had when it was opened.
  const renewed = (row) => {
    const { number = row.number, fields = row.fields, guess = row.guess } = reply.renewed[row.key] ?? {};
    const edition = stale.includes(row.key) ? reply.state.edition : row.edition;
    return { ...row, number, fields, guess, edition, audit: reply.kept[row.key] ?? row.audit };
  };
  const isThere = ({ key }) => key in reply.renewed || !stale.includes(key);
  const ours = state.rows.filter((row) => row.key in reply.kept || !held.includes(row.key) || isUnsent(row));
  const rows = [...ours.map(renewed), ...reply.rows.filter((row) => !isUnsent(row) && !keys(ours).includes(row.key))];
  const opened = state.opened && isThere(state.opened.row) ? { ...state.opened, row: renewed(state.opened.row) } : null;
  const done = state.done.filter(({ row }) => isThere(row) && !keys(refused).includes(row.key));
  const isSwapped = current() && current().key !== (opened?.row ?? rows[0])?.key;
  const isRenumbered = known.some((row) => renewed(row).number !== row.number);
  if (state.server && state.server.edition !== reply.state.edition) nudges++; // its rows are stale
  update({
    outbox,
    rows,
    opened,
    done: done.map((step) => ({ ...step, row: renewed(step.row) })),
    server: reply.state,
    failure: reply.failure,
    recoveries: state.recoveries + (state.failure && !reply.failure ? 1 : 0),
    refusals: [...state.refusals, ...refused],
    swappedAt: isSwapped ? performance.now() : state.swappedAt,
    last: refused.length || isRenumbered ? "" : state.last,
  });
}

export async function keepInStep() {
  addEventListener("pagehide", () => post("leave", {}, { keepalive: true }).catch(() => {}));
  addEventListener("beforeunload", (event) => {
    if (state.outbox.length) event.preventDefault();
  });
  for (;;) {
    nudges = 0;
    await sync().catch((error) => update({ failure: error.message.startsWith("fastmocu") ? GONE : error.message }));
    if (nudges || (state.outbox.length && !state.failure)) continue;
    const isHungry = state.rows.length < AHEAD && state.server?.stage && !state.failure;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, isHungry ? 100 : 1000);
    });
  }
}
