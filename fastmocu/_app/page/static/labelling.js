// The screen that shows one row, and takes its label.

import { hasKeysForAll, keysOf, matching, sameClass, startsWith } from "./classes.js";
import { $, counted, element, imageOf, setText, shown } from "./dom.js";
import { answer, link, project, tab, undo } from "./link.js";

const SETTLING = 700; // ms after a row was taken away, in which a key was meant for that one
const entry = $("#entry");

let reviewed = null; // an earlier row that is open in place of the next
let chosen = 0; // the place of the option that Enter takes
const drawn = {};

const current = () => reviewed ?? tab.rows[0];

export function open(row) {
  reviewed = row;
  location.hash = "label";
}

export function close() {
  reviewed = null;
}

// The server's classes, and any that are still on their way to it.
function classes() {
  const names = [...(link.state?.classes ?? [])];
  for (const { label } of project.numeric ? [] : tab.outbox) {
    if (label && label !== "?" && !names.some((name) => sameClass(name, label))) names.push(label);
  }
  return names;
}

const isTyped = () => project.numeric || !classes().length || !hasKeysForAll(classes());

function options() {
  const typed = entry.value.trim();
  const found = matching(classes(), typed).map((name) => ({ name }));
  const isNew = typed && !project.closed && !found.some(({ name }) => sameClass(name, typed));
  if (project.numeric || !isNew) return project.numeric ? [] : found;
  // Where every class has a key, "spam" is more likely new than a search for "not spam".
  const isSearch = found.length && Number.isNaN(Number(typed)) && (isTyped() || startsWith(found[0].name, typed));
  return isSearch ? [...found, { name: typed, isNew }] : [{ name: typed, isNew }, ...found];
}

function give(label) {
  const row = current();
  if (!row || performance.now() - link.switchedAt < SETTLING) return;
  const wasReviewed = reviewed;
  [reviewed, entry.value, chosen] = [null, "", 0];
  setText($("#last"), `Row ${row.number}: ${shown(label)}`);
  answer(row, label);
  if (wasReviewed) location.hash = "review";
  else focus();
}

function takeBack() {
  reviewed = null;
  const last = undo();
  if (last) setText($("#last"), `Undone: “${shown(last.label)}” for row ${last.row.number}`);
  focus();
}

// After a click the button loses the focus, so that Space scrolls. A double click counts once.
const once = (action) => (event) => {
  if (event.detail) event.currentTarget.blur();
  if (event.detail <= 1) action();
};

function giveNumber() {
  const typed = entry.value.trim().replace("−", "-");
  const number = Number(typed.replace(",", "."));
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(typed)) {
    setText($("#hint"), "That comma could mean two things. Use a point, or nothing.");
  } else if (/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(typed) && Number.isFinite(number)) {
    give(number);
  } else {
    setText($("#hint"), "That is not a number. Write it as in 1234.5, with no unit.");
  }
}

export function focus() {
  if (isTyped()) entry.focus({ preventScroll: true });
  else if (reviewed) $("#row").focus({ preventScroll: true });
  else if (document.activeElement === entry) entry.blur();
}

// Runs `draw` only if what it shows has changed, so that focus and selections stay.
function ifChanged(name, inputs, draw) {
  const written = JSON.stringify(inputs);
  if (drawn[name] !== written) draw();
  drawn[name] = written;
}

function drawRow(row) {
  const order = { image: 0, long: 1, short: 2 };
  const fields = [...row.fields].sort((a, b) => order[a.kind] - order[b.kind]).map((field) => {
    const picture = field.kind === "image" && element("img", { src: imageOf(row, field), alt: field.text });
    const value = element("dd", { dir: "auto" }, picture || field.text || "—");
    return element("div", { class: field.kind }, element("dt", {}, field.name), value);
  });
  const badge = (text) => element("span", { class: "badge" }, text);
  const guess = $("#show-guess").checked && !row.audit && row.label === null && row.guess;
  $("#row").replaceChildren(
    element(
      "h2",
      {},
      `Row ${row.number} `,
      row.audit && badge("Audit: drawn at random"),
      row.label !== null && badge(`Now: ${shown(row.label)}`),
      guess && badge(`Guess: ${guess}`),
    ),
    element("dl", {}, ...fields),
  );
  scrollTo(0, 0);
}

function drawWaiting() {
  const { stage, labelled, skipped, elsewhere } = link.state ?? { stage: ["connecting", null] };
  const left = project.rows - labelled - skipped;
  let text = stage ? `${stage[0][0].toUpperCase()}${stage[0].slice(1)}…` : "Choosing rows…";
  if (left <= elsewhere) text = `The last ${counted(left, "row")} are open in other tabs.`;
  if (!left) text = "Every row is answered. Progress has the report and the download.";
  if (link.failure) text = "More rows will come once the problem above is mended.";
  setText($("#waiting p"), text);
  const bar = $("#waiting progress");
  bar.hidden = left <= elsewhere || Boolean(link.failure);
  if (stage?.[1]) bar.value = stage[1];
  else bar.removeAttribute("value");
}

function drawOptions(list) {
  const names = classes();
  const [keys, typed] = [isTyped() ? new Map() : keysOf(names), entry.value.trim()];
  const buttons = list.map(({ name, isNew }, i) => {
    const key = !typed && keys.get(name);
    const attributes = { class: typed && i === chosen && "chosen", "aria-keyshortcuts": key };
    return element(
      "button",
      { ...attributes, onclick: once(() => give(name)) },
      key && key !== name && element("kbd", { "aria-hidden": "true" }, key),
      " ",
      element("bdi", {}, isNew ? `New class “${name}”` : name),
    );
  });
  $("#classes").replaceChildren(...buttons);
  const longest = Math.max(0, ...names.map((name) => name.length));
  $("#classes").className = typed || longest > 16 ? "long" : longest < 5 ? "short" : "";
  $("#classes .chosen")?.scrollIntoView({ block: "nearest" });

  let hint = `Press a class's key, or / to ${project.closed ? "search" : "search or add one"}.`;
  if (isTyped()) hint = `Type ${names.length ? "part of a" : "a class's"} name, then Enter.`;
  if (typed) hint = list.length ? `Enter gives “${list[chosen].name}”. ↑ and ↓ choose.` : "No class matches.";
  setText($("#hint"), project.numeric ? "Type a number, then Enter." : hint);
}

export function draw() {
  const [row, list] = [current(), options()];
  chosen = Math.min(chosen, Math.max(list.length - 1, 0));
  [$("#row").hidden, $("#waiting").hidden] = [!row, Boolean(row)];
  if (row) ifChanged("row", [row.key, row.audit, row.label, $("#show-guess").checked], () => drawRow(row));
  else drawWaiting();
  ifChanged("options", [list, chosen, entry.value, project.numeric && row?.key], () => drawOptions(list));
  ifChanged("mode", link.state && isTyped(), () => entry.value || focus());
  ifChanged("ahead", tab.rows[1]?.key, () => {
    for (const field of tab.rows[1]?.fields ?? []) {
      if (field.kind === "image") new Image().src = imageOf(tab.rows[1], field);
    }
  });
  [$("#skip").disabled, $("#undo").disabled, $("#back").hidden] = [!row, !tab.done.length, !reviewed];

  const { advice, audit } = link.state ?? {};
  const auditing = audit?.waiting && `Audit: ${audit.size - audit.waiting} of ${audit.size} rows done.`;
  const audited = audit?.size && tab.done.at(-1)?.row.audit && "The audit is complete.";
  $("#advice").hidden = !(auditing || audited || advice);
  $("#advice").classList.toggle("good", !auditing);
  setText($("#advice span"), auditing || audited || advice || "");
}

function onKey(event) {
  const inEntry = event.target === entry;
  const inField = event.target.matches("input[type=text]") && (!inEntry || entry.value !== "");
  const hasControl = event.ctrlKey || event.metaKey;
  if ($("#label-screen").hidden || event.isComposing) return;

  if (event.repeat && event.key === "Enter") event.preventDefault();
  let action = null;
  if (inEntry && entry.value && event.key.match(/^Arrow(Up|Down)$/)) {
    action = () => (chosen = Math.max(0, chosen + (event.key === "ArrowUp" ? -1 : 1)));
  } else if (event.key === "Escape") {
    action = () => {
      if (reviewed && !entry.value) location.hash = "review";
      entry.value = "";
      focus();
    };
  } else if (inField || event.altKey) {
    return;
  } else if (hasControl) {
    action = event.key.toLowerCase() === "z" && !event.shiftKey && takeBack;
  } else if (event.key === "?") {
    action = () => give("?");
  } else if (!inEntry && event.key === "/") {
    action = () => entry.focus();
  } else if (!inEntry && isTyped()) {
    if (event.key.length === 1 && event.key !== " ") entry.focus();
  } else if (!inEntry) {
    const [name] = [...keysOf(classes())].find(([, key]) => key === event.key.toLowerCase()) ?? [];
    action = name && (() => give(name));
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || event.key.startsWith("Arrow")) action(); // a held key must not label many rows
  draw();
}

$("label[for=entry]").textContent = project.column;
if (project.numeric) entry.inputMode = "decimal";
entry.oninput = () => {
  chosen = 0;
  draw();
};
$("#answer").onsubmit = (event) => {
  event.preventDefault();
  if (!entry.value.trim()) return;
  if (project.numeric) giveNumber();
  else if (options().length) give(options()[chosen].name);
};
$("#skip").onclick = once(() => give("?"));
$("#undo").onclick = once(takeBack);
$("#back").onclick = () => (location.hash = "review");
$("#show-guess").onchange = draw;
$("#who").value = localStorage.getItem("who") ?? "";
$("#who").oninput = (event) => localStorage.setItem("who", event.target.value);
addEventListener("keydown", onKey);
