// The header, the alerts, and which screen is shown.

import * as classes from "./classes.js";
import { $, counted, element, paint, sentence, setText, shown } from "./dom.js";
import * as forms from "./forms.js";
import * as label from "./label.js";
import { keepInStep } from "./link.js";
import { review, search } from "./lists.js";
import * as progress from "./progress.js";
import { changes, state, update } from "./state.js";

const SCREENS = { label, search, review, classes, progress };

function alerts() {
  const { failure, outbox, refusals, server } = state;
  const rows = [...new Set(outbox.map((told) => told.number))].join(", ");
  const unsaved = rows ? ` Not saved: row ${rows}. Keep this tab open, and it will go on trying.` : "";
  const refused = refusals.map(({ label, number, cause, undo }) => `Not saved: ${undo ? "the undo" : `“${shown(label)}”`} for row ${number}, because ${cause}.`);
  return [failure && `Problem: ${failure}.${unsaved}`, server?.problem && `Problem: ${sentence(server.problem)}`, ...refused];
}

function draw() {
  const { server, failure, outbox, done, refusals, screen } = state;
  if (server) {
    document.title = `${server.table} · fastmocu`;
    setText($("#title"), server.table);
    setText($("#count"), `${server.labelled.toLocaleString("en")} of ${counted(server.rows, "row")} labelled`);
    $("#goal").hidden = server.toGo === null;
    $("#goal progress").value = server.toGo ? server.labelled / (server.labelled + server.toGo) : 1;
    setText($("#goal span"), server.toGo ? `about ${counted(server.toGo, "label")} to go` : "Certified");
  }
  const saved = outbox.length ? (failure ? `${counted(outbox.length, "label")} not saved` : "Saving…") : done.length || state.last ? "All saved" : "";
  setText($("#saved"), refusals.length && !outbox.length ? `${counted(refusals.length, "label")} not saved` : saved);
  $("#saved").classList.toggle("failed", Boolean((outbox.length && failure) || refusals.length));
  $("#saved").ariaLive = failure ? "polite" : "off"; // or it would speak twice for every row
  paint($("#alerts"), alerts(), () => [
    ...alerts().map((text) => text && element("p", {}, text)),
    refusals.length && element("button", { onclick: () => update({ refusals: [] }) }, "Dismiss"),
  ]);
  for (const name of Object.keys(SCREENS)) {
    $(`#${name}-screen`).hidden = name !== screen;
    $(`nav a[href="#${name}"]`).ariaCurrent = name === screen ? "page" : null;
  }
  $('nav a[href="#classes"]').hidden = Boolean(server?.numeric);
  setText($('nav a[href="#classes"]'), server?.tags ? "Tags" : "Classes");
  SCREENS[screen].draw();
  forms.draw();
}

function show() {
  const screen = Object.hasOwn(SCREENS, location.hash.slice(1)) ? location.hash.slice(1) : "label";
  const opened = screen === "label" ? state.opened : null;
  update({ screen, opened, marks: null, forms: {}, typed: "", chosen: null, objection: null });
  SCREENS[screen].enter();
}

// Alt, Shift and a digit go to a screen.
addEventListener("keydown", (event) => {
  const name = event.altKey && !event.ctrlKey && event.shiftKey && Object.keys(SCREENS)[event.code.replace("Digit", "") - 1];
  if (!name || $(`nav a[href="#${name}"]`).hidden) return;
  event.preventDefault();
  location.hash = name;
});
changes.addEventListener("change", draw);
addEventListener("hashchange", show);
show();
keepInStep();
