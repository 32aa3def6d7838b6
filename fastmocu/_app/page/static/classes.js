// The screen on which classes are added, renamed and merged.

import { $, element, paint, paintSelect } from "./dom.js";
import { act, onSubmit } from "./forms.js";
import { edit } from "./link.js";
import { state } from "./state.js";

function button(text, action, name) {
  return element("button", { onclick: () => act("class-list", async () => void (await edit("classes", { action, name }))) }, text);
}

function classRow({ name, key, labels, former }) {
  const actions = former.map((old) => button(`Part from “${old}”`, "part", old));
  if (!labels && !state.server.closed) actions.push(button("Remove", "remove", name));
  const cells = [[element("kbd", {}, key)], [element("bdi", {}, name)], [labels.toLocaleString("en")], actions];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));
}

export function draw() {
  const { classes = [], closed, tags } = state.server ?? {};
  for (const { firstChild: text } of tags ? document.querySelectorAll("#classes-screen :is(h2, th, label)") : []) {
    text.data = text.data.replace(/class(es)?/, (_, many) => (many ? "tags" : "tag")).replace(/Class(es)?/, (_, many) => (many ? "Tags" : "Tag"));
  }
  paint($("#class-list tbody"), classes, () => classes.map(classRow));
  for (const select of document.querySelectorAll("#classes-screen select")) paintSelect(select, classes.map(({ name }) => [name]));
  [$("#add").hidden, $("#rename").hidden, $("#merge").hidden] = [closed, !classes.length, classes.length < 2];
}

export const enter = () => $("#classes-screen form:not([hidden]) :is(input, select)")?.focus();

onSubmit("add", async ({ name }) => {
  const { added } = await edit("classes", { action: "keep", name: name.value });
  name.value = "";
  return `“${added.name}” has the key ${added.key}.`;
});

onSubmit("rename", async ({ name, other }) => {
  const [before, after] = [name.value, other.value];
  await edit("classes", { action: "rename", name: before, other: after });
  other.value = "";
  return `“${before}” is now “${after}”.`;
});

onSubmit("merge", async ({ name, other }) => {
  const [before, after] = [name.value, other.value];
  await edit("classes", { action: "merge", name: before, other: after });
  return `“${before}” is now part of “${after}”.`;
});
