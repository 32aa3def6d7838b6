// This tab's rows and unsaved labels, and the one loop that exchanges them with the server.
// They are kept in the tab's storage, so they outlast a reload and a lost server.

import { alertOf, shown } from "./dom.js";

const AHEAD = 3; // rows that a tab holds, so that the next needs no request
const UNDOS = 50;

export const project = await (await fetch("api/project")).json();
export const events = new EventTarget();
export const link = { state: null, failure: null, switchedAt: -Infinity };

const stored = JSON.parse(sessionStorage.getItem(project.id));
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
export const tab = { rows: [], outbox: [], done: [], ...stored };
if (!isReload || !tab.name) tab.name = crypto.randomUUID(); // a copy of a tab gets its storage too

let wake = () => {};
let isAwake = false;

function changed() {
  try {
    sessionStorage.setItem(project.id, JSON.stringify(tab));
  } catch {
    // Very long rows can fill it. The labels matter most.
    sessionStorage.setItem(project.id, JSON.stringify({ name: tab.name, outbox: tab.outbox }));
  }
  events.dispatchEvent(new Event("change"));
}

function changedHere() {
  changed();
  isAwake = true;
  wake();
}

export async function post(name, fields = {}, options = {}) {
  const body = { tab: tab.name, who: localStorage.getItem("who"), ...fields };
  const response = await fetch(`api/${name}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
    ...options,
  }).catch(() => {
    throw new Error("fastmocu does not answer. If it has stopped, start it again on this port");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

const inFlight = new Map();

// Asks for a slow job. Only one of a kind is out at a time, as a browser has few connections.
export function job(name) {
  const { request = null, isSent = true } = inFlight.get(name) ?? {};
  if (!isSent) return request;
  const next = { isSent: false };
  next.request = Promise.allSettled([request, settled()]).then(async () => {
    next.isSent = true;
    return (await post(name)).json();
  });
  inFlight.set(name, next);
  return next.request;
}

function send(row, label, seen) {
  tab.outbox.push({ key: row.key, number: row.number, picked: row.picked, label, seen });
}

export function answer(row, label) {
  send(row, label, row.label);
  tab.rows = tab.rows.filter((other) => other.key !== row.key);
  tab.done = [...tab.done.slice(1 - UNDOS), { row, label }];
  changedHere();
}

export function undo() {
  const last = tab.done.pop();
  if (!last) return null;
  send(last.row, last.row.label, last.label);
  if (last.row.label === null) tab.rows.unshift(last.row);
  changedHere();
  return last;
}

export function giveRowsBack() {
  tab.rows = [];
  changedHere();
}

// Resolves once every label so far has been saved, or has failed to be.
export async function settled() {
  while (tab.outbox.length && !link.failure) {
    await new Promise((resolve) => events.addEventListener("change", resolve, { once: true }));
  }
}

async function sync() {
  const labels = tab.outbox.slice(0, 100);
  const held = [...new Set([...tab.rows, ...tab.outbox].map((row) => row.key))];
  const fields = { labels, held, wanted: AHEAD - tab.rows.length };
  const reply = await (await post("sync", fields, { signal: AbortSignal.timeout(40000) })).json();

  tab.outbox.splice(0, reply.outcomes.length);
  reply.outcomes.forEach((cause, i) => {
    if (cause === null) return;
    const { key, number, label } = labels[i];
    alertOf(key, `Not saved: “${shown(label)}” for row ${number}, because ${cause}.`, true);
    tab.done = tab.done.filter(({ row }) => row.key !== key);
  });

  const unsent = new Set(tab.outbox.map((told) => told.key));
  const isOurs = ({ key }) => key in reply.kept || !held.includes(key) || unsent.has(key);
  if (tab.rows.length && !isOurs(tab.rows[0])) link.switchedAt = performance.now();
  tab.rows = tab.rows.filter(isOurs);
  for (const row of tab.rows) row.audit ||= Boolean(reply.kept[row.key]);
  const known = new Set([...unsent, ...tab.rows.map((row) => row.key)]);
  tab.rows.push(...reply.rows.filter((row) => !known.has(row.key)));
  Object.assign(link, { state: reply.state, failure: reply.failure });
}

export async function keepInStep() {
  addEventListener("pagehide", () => post("leave", {}, { keepalive: true }).catch(() => {}));
  addEventListener("beforeunload", (event) => {
    if (tab.outbox.length) event.preventDefault();
  });
  for (;;) {
    isAwake = false;
    await sync().catch((error) => (link.failure = error.message));
    changed();
    if (isAwake || (tab.outbox.length && !link.failure)) continue;
    const isHungry = tab.rows.length < AHEAD && link.state?.stage && !link.failure;
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, isHungry ? 100 : 1000);
    });
  }
}
