// Joins the controls to everything that follows them.
let updates = 0;
async function update() {
  const turn = ++updates;
  document.body.ariaBusy = "true";
  tip.hidden = true;
  showChoices();
  showTables();
  showFocus();
  writeAddress();
  const away = (figure) => (figure.closest("details:not([open])") ? Infinity : Math.abs(figure.getBoundingClientRect().top));
  for (const figure of all("[data-chart]").sort((a, b) => away(a) - away(b) || 0)) {
    await draw(figure);
    if (turn !== updates) return;
  }
  document.body.ariaBusy = "false";
}

async function followAddress() {
  const section = readAddress();
  section?.scrollIntoView();
  await update();
  section?.scrollIntoView(); // again, as the charts above it have now taken their room
}

for (const select of all("[data-choice]")) {
  const name = select.dataset.choice;
  select.onchange = () => {
    if (state[name] !== Number(select.value)) choose(choices[name].follows || name, choices[name].options[select.value][0]);
    update();
  };
}
for (const button of all("[data-focus]")) {
  const label = button.dataset.focus;
  const pointAt = (target) => (event) => {
    pointedAt = event.pointerType === "mouse" ? target : "";
    showFocus();
  };
  button.onpointerenter = pointAt(label);
  button.onpointerleave = pointAt("");
  button.onclick = () => {
    pointedAt = "";
    choose("focus", label === pickedOut() ? "" : choices.focus.options.findLast(([, words]) => words === label)[0]);
    update();
  };
}
for (const heading of all("th")) {
  heading.onclick = () => {
    toggleSort(heading);
    update();
  };
}
for (const button of all("[data-save]")) button.onclick = () => save(button.closest("figure").dataset.chart, button.dataset.save);
for (const fold of folds) fold.ontoggle = update;
for (const plot of all(".plot")) plot.onclick = showNearest;
addEventListener("pointerdown", () => (tip.hidden = true));
addEventListener("resize", update);
addEventListener("hashchange", followAddress);
addEventListener("scroll", () => {
  tip.hidden = true;
  writeAddress();
});
addEventListener("beforeprint", () => {
  const folded = folds.filter((fold) => !fold.open);
  for (const fold of folded) fold.open = true;
  addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)), { once: true });
});
history.scrollRestoration = "manual";
for (const name of freeChoices) choose(name, choices[name].default);
followAddress();
