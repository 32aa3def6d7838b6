// The header, and which screen is shown.

import { $, alertOf, counted, setText } from "./dom.js";
import * as labelling from "./labelling.js";
import { events, keepInStep, link, project, tab } from "./link.js";
import * as progress from "./progress.js";
import * as review from "./review.js";

const SCREENS = { label: labelling.focus, progress: progress.load, review: review.load };

function draw() {
  const { state, failure } = link;
  const unsaved = tab.outbox.length;
  if (state) setText($("#count"), `${state.labelled.toLocaleString("en")} of ${counted(project.rows, "row")} labelled`);
  let saved = tab.done.length ? "All saved" : "";
  if (unsaved) saved = failure ? `${counted(unsaved, "label")} not saved` : "Saving…";
  setText($("#saved"), saved);
  $("#saved").classList.toggle("failed", Boolean(unsaved && failure));
  $("#saved").ariaLive = failure ? "polite" : "off"; // or it would speak twice for every row

  const rows = [...new Set(tab.outbox.map((told) => told.number))].join(", ");
  const kept = unsaved ? ` Not saved: row ${rows}. Keep this tab open, and it will go on trying.` : "";
  alertOf("link", failure && `Problem: ${failure}.${kept}`);
  alertOf("model", state?.problem && `Problem: ${state.problem}.`);
  labelling.draw();
  progress.draw();
}

function show() {
  const name = Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "label";
  if (name !== "label") labelling.close();
  for (const other of Object.keys(SCREENS)) {
    $(`#${other}-screen`).hidden = other !== name;
    $(`nav a[href="#${other}"]`).ariaCurrent = other === name ? "page" : null;
  }
  draw();
  SCREENS[name]();
}

$("#title").textContent = project.table;
document.title = `${project.table} · fastmocu`;
events.addEventListener("change", draw);
addEventListener("hashchange", show);
show();
keepInStep();
