// The screens that list rows to open: Search and Review.

import { $, counted, element, focusButton, imageOf, paint, paintSelect, sentence, setText, shown } from "./dom.js";
import { view } from "./link.js";
import { state, update } from "./state.js";

const PAGE = 30;
let left = null; // the list and the place from which a row was last opened

function item(row, list, place) {
  const picture = row.fields.find(({ kind, problem }) => kind === "image" && !problem);
  const preview = picture ? element("img", { src: imageOf(row, picture), alt: picture.text, loading: "lazy" }) : row.excerpt;
  const onclick = () => {
    left = { list, place: place + (list === "found" ? 1 : 0) };
    update({ opened: { row, from: state.screen } });
    location.hash = "label";
  };
  const label = element("strong", { dir: "auto" }, row.label === null ? "" : shown(row.label));
  const cells = [element("span", { class: "quiet" }, `Row ${row.number} `), element("span", { class: "preview", dir: "auto" }, preview), label];
  return element("li", {}, element("button", { onclick }, ...cells, row.note && element("span", { class: "quiet why" }, row.note)));
}

const listed = (name, fields) => view(name, { ...fields, most: PAGE * (state.pages[name] ?? 1) });

function drawList(id, name, { data, error, isStale }, rows, total, none) {
  const more = () => update({ pages: { ...state.pages, [name]: (state.pages[name] ?? 1) + 1 } });
  const text = error ? `The rows cannot be listed: ${sentence(error)}` : !data || (isStale && !rows.length) ? "One moment…" : !rows.length && none;
  $(`#${id}`).ariaBusy = isStale;
  $(`#${id}`).inert = isStale && Boolean(state.failure);
  paint($(`#${id}`), [text, rows, total], () =>
    text
      ? [element("li", { class: "quiet" }, text)]
      : [...rows.map((row, i) => item(row, id, i)), total > rows.length && element("li", {}, element("button", { class: "more", onclick: more }, "Show more"))],
  );
}

function enter(otherwise) {
  if (left && $(`#${left.list} button`)?.offsetParent) focusButton($(`#${left.list}`), left.place);
  else otherwise.focus();
  left = null;
}

export const search = {
  enter: () => enter($("#words")),
  draw() {
    if ($("#words").value !== state.words) $("#words").value = state.words;
    const reply = listed("search", { words: state.words });
    const { rows = [], total = 0, waiting = 0 } = reply.data ?? {};
    drawList("found", "search", reply, rows, total, state.words.trim() && !waiting ? "No row has all those words." : " ");
    const held = waiting ? `, and ${waiting.toLocaleString("en")} more that the audit has yet to come to` : "";
    setText($("#matches"), total + waiting && !reply.isStale ? counted(total, "row") + held : "");
    $("#after-audit").hidden = !state.server?.audit.size;
  },
};

export const review = {
  enter: () => enter($("#review-screen")),
  draw() {
    const doubts = listed("review", {});
    const { suspects = [], checks = [], total = 0 } = doubts.data ?? {};
    drawList("suspects", "review", doubts, suspects, total, "No label looks suspect.");
    drawList("checks", "review", doubts, checks, 0, "There are none.");
    $("#mend-after-audit").hidden = !state.server?.audit.size;
    $("#checks").parentElement.hidden = !checks.length;
    const classes = (state.server?.classes ?? []).map(({ name }) => [name]);
    paintSelect($("#only"), [["all, the latest first", ""], ["skipped rows", "?"], ...classes], state.only);
    const reply = listed("earlier", { only: $("#only").value || null });
    drawList("earlier", "earlier", reply, reply.data?.rows ?? [], reply.data?.total, "There are none.");
  },
};

$("#words").oninput = (event) => update({ words: event.target.value, pages: {} });
$("#words").onkeydown = (event) => {
  if (!["Enter", "ArrowDown"].includes(event.key) || event.isComposing) return;
  event.preventDefault();
  if ($("#found").ariaBusy === "false") focusButton($("#found"), 0);
};
$("#only").onchange = (event) => update({ only: event.target.value, pages: {} });
for (const list of document.querySelectorAll("ul")) {
  list.onkeydown = (event) => {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    if (step || (event.key === "Enter" && event.repeat)) event.preventDefault();
    if (step) focusButton(list, [...list.querySelectorAll("button")].indexOf(event.target) + step);
  };
}
