// The screen that lists suspect and earlier labels.

import { $, alertOf, element, imageOf, shown } from "./dom.js";
import { open } from "./labelling.js";
import { job, link, post, settled } from "./link.js";

const note = (text) => element("li", { class: "quiet" }, text);
let opened = null; // the row that was last opened from a list
let latest = 0; // the request whose answer is wanted

function item(row) {
  const picture = row.fields.find((field) => field.kind === "image");
  const texts = [...row.fields].sort((a, b) => (b.kind === "long") - (a.kind === "long"));
  const preview = picture
    ? element("img", { src: imageOf(row, picture), alt: picture.text, loading: "lazy" })
    : texts.map((field) => field.text).join(" · ").slice(0, 200);
  const button = element(
    "button",
    { onclick: () => open((opened = row)), "data-key": row.key },
    element("span", { class: "quiet" }, `Row ${row.number} `),
    element("span", { class: "preview", dir: "auto" }, preview),
    element("strong", { dir: "auto" }, ` ${shown(row.label)}`),
  );
  return element("li", {}, button);
}

async function loadEarlier(start) {
  const request = ++latest;
  const { rows, more } = await (await post("earlier", { start, only: $("#only").value || null })).json();
  if (request !== latest) return;
  if (!start) $("#earlier").replaceChildren(...(rows.length ? [] : [note("There are none.")]));
  $("#earlier").append(...rows.map(item));
  $("#more").hidden = !more;
}

async function loadSuspects() {
  $("#suspects").replaceChildren(note("Checking the labels…"));
  const { rows, conflicts } = await job("suspects");
  $("#suspects").replaceChildren(...(rows.length ? rows.map(item) : [note("No label looks suspect.")]));
  const sentence = (text) => element("p", { class: "note" }, `${text[0].toUpperCase()}${text.slice(1)}.`);
  $("#conflicts").replaceChildren(...conflicts.map(sentence));
}

const failed = (error) => alertOf("review", `The labels cannot be listed: ${error.message}.`, true);

export async function load() {
  await settled();
  const before = $("#only").value;
  const classes = (link.state?.classes ?? []).map((name) => new Option(name, name));
  $("#only").replaceChildren(new Option("all, the latest first", ""), new Option("skipped rows", "?"), ...classes);
  $("#only").value = before;
  const listed = opened ? $("#earlier").children.length : 0;
  const earlier = async () => {
    await loadEarlier(0);
    while (!$("#more").hidden && $("#earlier").children.length < listed) {
      await loadEarlier($("#earlier").children.length);
    }
  };
  const wasSuspect = opened && $(`#suspects [data-key="${opened.key}"]`);
  await Promise.all([earlier(), loadSuspects()]).catch(failed);
  if (opened) ((wasSuspect && $("#suspects button")) || $(`#earlier [data-key="${opened.key}"]`))?.focus();
  opened = null;
}

$("#only").onchange = () => loadEarlier(0).catch(failed);
$("#more").onclick = () => loadEarlier($("#earlier").children.length).catch(failed);
