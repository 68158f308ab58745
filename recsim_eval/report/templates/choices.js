// What the reader has chosen. `state` holds the number of each choice's option.
const { theme, charts, frames, choices, varied, forms } = JSON.parse(document.getElementById("payload").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

const state = {};
const indexOf = (name, value) => choices[name].options.findIndex(([option]) => option === value);
const valueOf = (name) => choices[name].options[state[name]][0];
const wordsOf = (name) => choices[name].options[state[name]][1];
const fill = (text) => text.replace(/\x01(\w+)\x01/g, (_, name) => wordsOf(name));
const freeChoices = Object.keys(choices).filter((name) => !choices[name].follows);

// A value that the choice does not have gives its default.
function choose(name, value) {
  const index = indexOf(name, value);
  state[name] = index < 0 ? indexOf(name, choices[name].default) : index;
  for (const other in choices) if (choices[other].follows === name) choose(other, valueOf(name));
}

function vary(element) {
  const part = varied[element.dataset.varied];
  const mix = part.by.reduce((before, name) => before * choices[name].options.length + state[name], 0);
  if (part.shown === part.forms[mix]) return;
  part.shown = part.forms[mix];
  const parsed = Object.assign(document.createElement("template"), { innerHTML: forms[part.shown] });
  parsed.content.firstElementChild.dataset.varied = element.dataset.varied;
  element.replaceWith(parsed.content);
}

function showChoices() {
  all("[data-varied]:not(.pieces *)").forEach(vary);
  for (const element of all("[data-when]")) {
    const pairs = element.dataset.when.split(" ").map((pair) => pair.split(":"));
    element.hidden = pairs.some(([name, numbers]) => !numbers.split(",").includes(String(state[name])));
  }
  for (const element of all("[data-word]")) element.textContent = wordsOf(element.dataset.word);
  for (const select of all("[data-choice]")) select.value = state[select.dataset.choice];
}
