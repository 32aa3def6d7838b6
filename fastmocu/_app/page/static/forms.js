// A form's action, and the line below it that says what came of it.

import { $, sentence, setText } from "./dom.js";
import { settled } from "./link.js";
import { state, update } from "./state.js";

// The action may return what to say.
export async function act(id, action) {
  const say = (outcome) => update({ forms: { [id]: outcome } });
  if (state.forms[id]?.isBusy) return;
  say({ isBusy: true, text: "One moment…" });
  try {
    await settled();
    say({ text: (await action()) ?? "" });
  } catch (error) {
    say({ isBad: true, text: `Not done: ${sentence(error.message)}`, recoveries: state.recoveries });
  }
}

export function onSubmit(id, action) {
  $(`#${id}`).onsubmit = (event) => {
    event.preventDefault();
    act(id, () => action(event.target.elements));
  };
}

export function draw() {
  for (const line of document.querySelectorAll(".outcome")) {
    const { text = "", isBad = false, recoveries = state.recoveries } = state.forms[line.closest("[id]").id] ?? {};
    setText(line, recoveries === state.recoveries ? text : "");
    line.classList.toggle("failed", isBad);
  }
}
