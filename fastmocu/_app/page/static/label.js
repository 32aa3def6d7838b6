// The screen that shows one row and takes its label. Only Enter or a click gives one.

import { $, counted, element, imageOf, paint, sentence, setText, shown } from "./dom.js";
import { answer, edit, undo } from "./link.js";
import { numberOf, optionsFor } from "./matching.js";
import { auditStanding, current, state, update } from "./state.js";
import { marked, toggled, typedTags } from "./tags.js";

const SETTLING = 700; // ms after a row was taken away, in which a key was meant for that one
const DOUBLE = 300; // ms between two clicks that are one
const CLEARED = { typed: "", typedFor: null, chosen: null, objection: null };
const entry = $("#entry");

const seenRow = () => (performance.now() - state.swappedAt > SETTLING && current()?.key) || null;
const hasBegun = () => state.typed !== "" || state.chosen !== null;

function choices() {
  const { classes = [], closed = false, numeric = false } = state.server ?? {};
  const typed = state.typed.trim();
  const { options, isPlain } = optionsFor(typedTags() ? "" : typed, classes, closed || numeric);
  const place = state.chosen === null ? (isPlain ? 0 : null) : Math.min(state.chosen, options.length - 1);
  return { typed, options, place };
}

function object(reason) {
  update({ objection: sentence(reason) });
  entry.select();
}

function give(label, changed = CLEARED) {
  const from = state.opened?.from;
  answer(label, changed);
  if (from) location.hash = from;
}

// A tag is only marked or unmarked, and the row waits for Enter.
const choose = (name, changed = CLEARED) => (state.server.tags && name !== "?" ? update({ ...toggled(name), ...changed }) : give(name, changed));

function confirm() {
  if (!current()) return;
  const isMarked = [state.marks?.key, typedTags() && state.typedFor].includes(current().key);
  if (!isMarked && (!seenRow() || performance.now() - state.answeredAt < DOUBLE)) {
    return update({ objection: "Nothing was given, as this row had only just come." });
  }
  give(marked());
}

// The server judges a new name before the row moves on.
async function take({ name, isNew }) {
  if (!isNew) return choose(name);
  const [{ key }, { typed }] = [current(), state];
  update({ isAdding: true, ...(typedTags() && CLEARED) });
  try {
    const { added } = await edit("classes", { action: state.server.tags ? "keep" : "add", name });
    const rest = state.typed.startsWith(typed) ? state.typed.slice(typed.length) : "";
    if (current()?.key === key) choose(added.name, { ...CLEARED, typed: rest });
  } catch (error) {
    object(error.message);
  }
  update({ isAdding: false });
}

function onEnter(wantsNew) {
  const { typed, options, place } = choices();
  if (state.isAdding) return;
  if (!typed && place === null) return state.server?.tags && !wantsNew && confirm();
  if (!current() || state.typedFor !== current().key) {
    return update({ ...CLEARED, objection: "Nothing was given, as you typed before this row came." });
  }
  if (typedTags() && place === null) return wantsNew ? take({ name: typed, isNew: true }) : give(marked());
  const option = wantsNew && options.at(-1)?.isNew ? options.at(-1) : options[place];
  if (option) return take(option);
  if (state.server.numeric) {
    try {
      return give(numberOf(typed, state.server.range));
    } catch (error) {
      return object(error.message);
    }
  }
  if (options[0] && !options[0].isNew) return update({ chosen: 0 });
  object(`no class matches. ${options.length ? "Shift+Enter adds it" : "They are fixed by --classes"}`);
}

function move(step) {
  const { options, place } = choices();
  const chosen = Math.max(0, Math.min((place ?? -1) + step, options.length - 1));
  if (options.length) update({ chosen, typedFor: hasBegun() ? state.typedFor : seenRow(), objection: null });
}

// A double click or tap counts once, and the focus goes back to where typing goes.
const once = (action) => ({ detail, timeStamp }) => {
  if (detail <= 1 && timeStamp - state.clickedAt > DOUBLE && !state.isAdding) action();
  update({ clickedAt: timeStamp });
  enter();
};
const ifSeen = (action) => once(() => seenRow() && action());

// Where the letters are not Latin, it is the key in Z's place.
const isUndo = ({ key, code, ctrlKey, metaKey, shiftKey, altKey }) =>
  (ctrlKey || metaKey) && !shiftKey && !altKey && (/^[ -~]$/.test(key) ? key.toLowerCase() === "z" : code === "KeyZ");

// A row that was opened from a list leads back to the list, so its label is undone from there.
function onKeyInList(event) {
  if (!isUndo(event) || event.repeat || event.target.matches("input") || state.done.at(-1)?.opened?.from !== state.screen) return;
  event.preventDefault();
  undo();
  location.hash = "label";
}

function onKey(event) {
  if (state.screen !== "label") return onKeyInList(event);
  if (event.isComposing || event.altKey) return;
  const { key, target } = event;
  const inEntry = target === entry;
  let action = null;
  if (target === $("#who")) {
    action = ["Enter", "Escape"].includes(key) && (() => entry.focus());
  } else if (event.ctrlKey || event.metaKey) {
    action = isUndo(event) && (() => (hasBegun() ? update(CLEARED) : state.isAdding || undo()));
  } else if (key === "Enter" && (inEntry || event.repeat)) {
    action = () => onEnter(event.shiftKey);
  } else if (key === "Escape") {
    action = () => (hasBegun() ? update(CLEARED) : !state.opened ? update({ ...CLEARED, marks: null }) : (location.hash = state.opened.from));
  } else if (key.startsWith("Page")) {
    action = () => $("#row").scrollBy(0, (key === "PageUp" ? -0.85 : 0.85) * $("#row").clientHeight);
  } else if (inEntry && ["ArrowUp", "ArrowDown"].includes(key)) {
    action = () => move(key === "ArrowUp" ? -1 : 1);
  } else if (!inEntry && key.length === 1 && key !== " ") {
    entry.focus();
  }
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || /^(Arrow|Page)/.test(key)) action(); // a held key must not label many rows
}

function field(row, own) {
  const problem = (why) => element("span", { class: "failed" }, `${own.text}: ${sentence(why)}`);
  const onerror = (event) => event.target.replaceWith(problem("the picture cannot be read"));
  const isPicture = own.kind === "image";
  const picture = isPicture && (own.problem ? problem(own.problem) : element("img", { src: imageOf(row, own), alt: own.text, onerror }));
  return element("div", { class: own.kind }, element("dt", {}, own.name), element("dd", { dir: "auto" }, picture || own.text || "—"));
}

function card(row) {
  const order = { image: 0, long: 1, short: 2 };
  const fields = [...row.fields].sort((a, b) => order[a.kind] - order[b.kind]);
  const badge = (text) => element("span", { class: "badge" }, text);
  const guess = state.showsGuess && !row.audit && row.label === null && row.guess;
  const badges = [row.audit && "Audit: drawn at random", row.label !== null && `Now: ${shown(row.label)}`, guess && `Guess: ${guess}`];
  return [
    element("h2", {}, `Row ${row.number} `, ...badges.map((text) => text && badge(text))),
    row.note && element("p", { class: "note" }, row.note),
    fields.length ? element("dl", {}, ...fields.map((own) => field(row, own))) : element("p", {}, "Its cells are empty."),
  ];
}

function waiting() {
  if (!state.server) return { text: "Connecting…", isBusy: true };
  const { rows, labelled, skipped, elsewhere, stage, problem } = state.server;
  const left = rows - labelled - skipped;
  if (state.failure || problem) return { text: "More rows will come once the problem above is mended." };
  if (state.outbox.length) return { text: "Saving…", isBusy: true };
  if (!left && !stage) return { text: "Every row is answered. Progress has the report and the download." };
  if (left && left <= elsewhere) return { text: `Other tabs have the last ${counted(left, "row")}.` };
  return { text: sentence(`${stage?.[0] ?? "choosing rows"}…`), isBusy: true, share: stage?.[1] };
}

function hint({ typed, options, place }) {
  const { numeric, closed, classes } = state.server ?? {};
  const option = options[place];
  const adds = options.at(-1)?.isNew ? "Shift+Enter adds it as a new class." : "";
  if (state.objection || !state.server) return state.objection ?? "";
  if (option?.name === "?") return "Enter skips the row.";
  if (numeric) return "Type a number, then Enter.";
  if (state.server.tags) return tagHint(option, typed, adds);
  if (option) return option.isNew ? `Enter adds the class “${option.name}”.` : `Enter gives “${option.name}”.`;
  if (typed) return `${options.some(({ isNew }) => !isNew) ? "↓ chooses a class." : "No class matches."} ${adds}`;
  if (!classes.length) return "Type a name for the first class, then Shift+Enter.";
  return `Type a class's key or name, then Enter.${closed ? "" : " Shift+Enter adds a new one."}`;
}

function tagHint(option, typed, adds) {
  const { closed, classes } = state.server;
  if (option) return `Enter ${option.isNew ? "adds the tag" : marked().includes(option.name) ? "unmarks" : "marks"} “${option.name}”.`;
  if (typed && !typedTags()) return `Enter or ↓ chooses any tag that matches. ${adds.replace("class", "tag")}`;
  const how = classes.length ? "A tag's key toggles it." : "";
  return `${how} Enter gives ${marked().length ? `“${shown(marked())}”` : "no tag"}.${closed ? "" : " A name and Shift+Enter add a tag."}`.trim();
}

function optionButton(option, isChosen, i) {
  const { name, key, isNew } = option;
  const text = isNew ? `Add the ${state.server?.tags ? "tag" : "class"} “${name}”` : name === "?" ? "Skip" : name;
  const attributes = { id: `option-${i}`, role: "option", tabindex: "-1", "aria-selected": String(isChosen), class: isNew && "new" };
  const keyCap = key && key !== name && element("kbd", {}, key);
  const isTag = state.server?.tags && !isNew && name !== "?";
  const onclick = isTag ? () => (seenRow() && take(option), enter()) : ifSeen(() => take(option));
  return element("button", { ...attributes, "aria-checked": isTag && String(marked().includes(name)), onclick }, keyCap, element("bdi", {}, text));
}

export function draw() {
  const [row, found, { classes = [], column = "" } = {}] = [current(), choices(), state.server ?? undefined];
  [$("#row").hidden, $("#waiting").hidden] = [!row, Boolean(row)];
  if (!row) {
    const { text, isBusy, share } = waiting();
    paint($("#waiting"), [text, share], () => [element("p", {}, text), isBusy && element("progress", { value: share, "aria-label": text })]);
  } else if (paint($("#row"), [row.key, row.edition, row.audit, row.label, row.note, state.showsGuess], () => card(row))) {
    $("#row").scrollTop = 0;
    const next = state.rows[1];
    for (const own of next?.fields ?? []) if (own.kind === "image" && !own.problem) new Image().src = imageOf(next, own);
  }

  if (entry.value !== state.typed) entry.value = state.typed;
  entry.setAttribute("aria-activedescendant", found.place === null ? "" : `option-${found.place}`);
  setText($("label[for=entry]"), column);
  setText($("#hint"), hint(found));
  $("#hint").classList.toggle("failed", Boolean(state.objection));
  const inputs = [found.options.map(({ name, key }) => [name, key]), found.place, marked()];
  if (paint($("#options"), inputs, () => found.options.map((option, i) => optionButton(option, i === found.place, i)))) {
    $("#options [aria-selected=true]")?.scrollIntoView({ block: "nearest" });
  }
  // The classes get as much of the screen as their names need.
  const lengths = classes.map(({ name }) => name.length).sort((a, b) => a - b);
  const width = Math.min((lengths[Math.floor(0.85 * lengths.length)] ?? 10) + 5, 40);
  $("#label-screen").style.setProperty("--option", `${width}ch`);
  $("#label-screen").classList.toggle("many", width * classes.length > 600);

  [$("#skip").disabled, $("#undo").disabled, $("#back").hidden] = [!row, !state.done.length, !state.opened];
  [$("#confirm").hidden, $("#confirm").disabled] = [!state.server?.tags, !row];
  $("#options").ariaMultiSelectable = Boolean(state.server?.tags);
  $("#who").placeholder = state.server?.who ?? "Your name";
  $("#show-guess").checked = state.showsGuess;
  setText($("#last"), state.last);
  const { advice, audit, toGo } = state.server ?? {};
  const auditing = audit?.waiting && `Audit: ${auditStanding()}`;
  const note = auditing || (toGo === null && state.done.at(-1)?.row.audit && !row?.audit && "The audit is complete.") || advice;
  $("#advice").hidden = !note;
  setText($("#advice span"), note || "");
}

// On a phone, the focus would bring up a keyboard that hides the classes.
export function enter() {
  if (!matchMedia("(pointer: coarse)").matches) entry.focus({ preventScroll: true });
}

entry.oninput = () => {
  const typed = entry.value.replace(/^[/\s]+/, ""); // elsewhere, a slash starts a search
  update({ typed, typedFor: hasBegun() ? state.typedFor : seenRow(), chosen: null, objection: null });
  if (/[\s,;|]$/.test(typed) && typedTags() && state.typedFor === current()?.key) update({ ...toggled(), ...CLEARED });
};
$("#answer").onsubmit = (event) => {
  event.preventDefault();
  onEnter(false);
};
$("#confirm").onclick = once(confirm);
$("#skip").onclick = ifSeen(() => give("?"));
$("#undo").onclick = once(() => (update(CLEARED), undo()));
$("#back").onclick = () => (location.hash = state.opened.from);
$("#show-guess").onchange = (event) => update({ showsGuess: event.target.checked });
$("#who").value = localStorage.getItem("who") ?? "";
$("#who").oninput = (event) => localStorage.setItem("who", event.target.value);
addEventListener("keydown", onKey);
