// The screen with the advice on stopping, the report, the audit and the download.

import { $, alertOf, element, setText } from "./dom.js";
import { giveRowsBack, job, link, post, project, settled } from "./link.js";
import { plot } from "./plot.js";

const OWN_WORD = "This is the model's own opinion, which can be far off. An audit measures it.";
const PLOTS = {
  accuracy: ["Accuracy that the model expects", OWN_WORD],
  error: ["Error that the model expects", OWN_WORD],
  found: ["Rows found", "The line flattens as those left become few."],
};

let isLoading = false;

function classRow({ name, labels, share, bar }) {
  const line = element("div", { class: "bar" });
  line.style.width = `${100 * bar[0]}%`;
  const cells = [[element("bdi", {}, name)], [labels.toLocaleString("en")], [share, line]];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

export function draw() {
  if (isLoading) setText($("#verdict"), `One moment: ${link.state?.stage?.[0] ?? "working"}…`);
}

export async function load() {
  isLoading = true;
  $("#verdict").classList.remove("good");
  draw();
  try {
    const { advice, done, sentences, classes, curve } = await job("progress");
    setText($("#verdict"), advice);
    $("#verdict").classList.toggle("good", Boolean(done));
    $("#report").replaceChildren(...sentences.map((sentence) => element("p", {}, sentence)));
    const none = element("p", {}, "The line starts once your labels differ.");
    $("#plot").replaceChildren(curve.length ? plot(curve, project.measure) : none);
    $("#counts").hidden = !classes.length;
    $("#counts tbody").replaceChildren(...classes.map(classRow));
  } catch (error) {
    setText($("#verdict"), `There is no report: ${error.message}.`);
  } finally {
    isLoading = false;
  }
}

// Runs a form's action, with its button off meanwhile.
function onSubmit(form, action) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    form.querySelector("button").disabled = true;
    alertOf(form.id, null);
    try {
      await settled();
      await action(form.elements);
    } catch (error) {
      alertOf(form.id, `The ${form.id} failed: ${error.message}.`, true);
      scrollTo(0, 0);
    }
    form.querySelector("button").disabled = false;
  };
}

onSubmit($("#audit"), async ({ n }) => {
  await post("audit", { n: Number(n.value) });
  giveRowsBack();
  location.hash = "label";
});

onSubmit($("#download"), async ({ format, probabilities, accept, precision }) => {
  const fields = {
    format: format.value,
    probabilities: probabilities.checked,
    accept: accept.checked ? precision.value / 100 : null,
  };
  const response = await post("download", fields);
  const name = await save(response, `-predicted${format.value}`);
  setText($("#download [role=status]"), `Downloaded ${name}. ${response.headers.get("Accepted") ?? ""}`);
});

onSubmit($("#model"), async () => save(await post("model"), "-model.zip"));

async function save(response, ending) {
  const name = project.table.replace(/\.[^.]*$/, "") + ending;
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
  return name;
}

[$("#plot-title").textContent, $("#plot-note").textContent] = PLOTS[project.measure];
$("#class-options").hidden = !project.hasClasses;
