// The screen with the next step, the figures, the audit and the downloads.

import { $, counted, element, paint, sentence, setText } from "./dom.js";
import { act, onSubmit } from "./forms.js";
import { edit, nudge, post, view } from "./link.js";
import { plot } from "./plot.js";
import { auditStanding, state, update } from "./state.js";

const OWN_WORD = "This is the model's own opinion, which can be far off.";
const PLOTS = {
  accuracy: ["Accuracy that the model expects", OWN_WORD],
  error: ["Error that the model expects", OWN_WORD],
  found: ["Rows found", "The line flattens as those left become few."],
};

// With 0 rows, it ends the audit. Either way the tab's rows go back.
const audit = (n, changed) => edit("audit", { n, sawGuesses: state.showsGuess }, { rows: [], opened: null, ...changed });

async function startAudit(n) {
  await audit(n, { done: [] }); // one undo too many would change the model that it measures
  location.hash = "label";
}

// The model's picks go back, so that an audit's rows come at once.
function goOn() {
  if (state.server.audit.waiting) nudge({ rows: state.rows.filter((row) => row.audit) });
  location.hash = "label";
}

async function endAudit() {
  const { waiting } = (await audit(0)).state.audit;
  if (!waiting) return "The audit has ended, and its answers count.";
  return `The audit ends after ${counted(waiting, "more row")}, which it had come to already.`;
}

async function save(response, ending) {
  const name = state.server.table.replace(/\.[^.]*$/, "") + ending;
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return `Downloaded ${name}. ${response.headers.get("Accepted") ?? ""}`;
}

async function download({ format, probabilities, accept }) {
  const precision = accept.checked && accept.offsetParent ? state.precision / 100 : null;
  const fields = { format: format.value, probabilities: probabilities.checked, accept: precision };
  return save(await post("download", fields), `-predicted${format.value}`);
}

function nextStep({ step, size }) {
  const actions = { label: goOn, audit: () => act("next", () => startAudit(size)), download: () => act("next", () => download($("#download").elements)) };
  const onclick = actions[step.action] ?? (() => (location.hash = step.action));
  return [element("button", { class: "primary", onclick }, step.title), element("p", {}, step.why)];
}

function figure([title, value, meaning]) {
  return element("div", {}, element("dt", {}, title), element("dd", {}, element("strong", {}, value), element("p", { class: "quiet" }, meaning)));
}

function classRow({ name, labels, share, bar, quality }) {
  const line = element("div", { class: "bar" });
  line.style.width = `${100 * bar}%`;
  const cells = [[element("bdi", {}, name)], [labels.toLocaleString("en")], [share, line], ...quality.map((text) => [text])];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

export function draw() {
  const { data, error, isStale } = view("progress", { precision: state.precision / 100 });
  const busy = state.failure ? "This will come once the problem above is mended." : `One moment: ${state.server?.stage?.[0] ?? "working"}…`;
  const text = error ? `There is no report: ${sentence(error)}` : isStale && busy;
  const isNew = paint($("#step"), text || [data.step, data.size], () => (text ? [element("p", {}, text)] : nextStep(data)));
  if (isNew && [document.body, $("#progress-screen")].includes(document.activeElement)) $("#step button")?.focus();
  $("#standing").hidden = !data;
  $("#standing").ariaBusy = isStale;
  if (!data) return;

  const { figures, notes, classes, curve, measure, size, canAccept, hasModel } = data;
  $("#report").hidden = !figures.length;
  paint($("#report dl"), [figures, notes], () => [...figures.map(figure), ...notes.map((note) => element("p", { class: "note" }, note))]);
  $("#team").hidden = !data.team.length;
  paint($("#team div"), data.team, () => data.team.map((line) => element("p", {}, line)));
  $("#curve").hidden = curve.length < 2;
  paint($("#curve"), curve, () => (curve.length < 2 ? [] : [element("h2", {}, PLOTS[measure][0]), plot(curve, measure), element("p", { class: "quiet" }, PLOTS[measure][1])]));
  $("#counts").hidden = !classes.length;
  for (const cell of document.querySelectorAll("#counts .quality")) cell.hidden = !state.server.tags;
  setText($("#counts th"), state.server.tags ? "Tag" : "Class");
  setText($("#counts h2"), state.server.tags ? "Tags" : "Classes");
  paint($("#counts tbody"), classes, () => classes.map(classRow));

  const { size: drawn, waiting } = state.server.audit;
  [$("#audit").hidden, $("#auditing").hidden] = [Boolean(waiting) || size < 1, !waiting];
  setText($("#auditing h2 + p"), auditStanding());
  for (const [name, value] of Object.entries({ n: size, precision: state.precision })) {
    const input = $("#audit").elements[name];
    if (input !== document.activeElement && input.defaultValue !== String(value)) input.defaultValue = value;
  }
  setText($("#accepting"), `Mark as accepted the predictions that the audit shows to be ${state.precision}% right`);
  [$("#class-options").hidden, $("#aim").hidden] = [!canAccept || !hasModel, !canAccept || measure === "found"];
  $("#accepting").parentElement.hidden = drawn === waiting;
  setText($("#download h2 + p"), `It has your labels${hasModel ? ", and a prediction for every row" : ""}.`);
  [$("#download").hidden, $("#model").hidden] = [!state.server.labelled && !hasModel, !hasModel];
}

export const enter = () => ($("#step button") ?? $("#progress-screen")).focus();

$("#audit").elements.precision.onchange = ({ target }) => target.reportValidity() && update({ precision: Number(target.value) });
$("#end-audit").onclick = () => act("next", endAudit);
onSubmit("audit", async ({ n }) => {
  await startAudit(Number(n.value));
  n.form.reset();
});
onSubmit("auditing", goOn);
onSubmit("download", download);
onSubmit("model", async () => save(await post("model"), "-model.zip"));
