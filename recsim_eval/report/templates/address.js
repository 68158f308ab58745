// Keeps the view in the page's address, as in #gap&metric=recall%4010&open=0&sort=2.-3
const folds = all("details");
const sections = all("section[id]");

function writeAddress() {
  const view = new URLSearchParams();
  for (const name of freeChoices) if (valueOf(name) !== choices[name].default) view.set(name, valueOf(name));
  folds.forEach((fold, number) => fold.open && view.append("open", number));
  for (const pair of sorts) view.append("sort", pair.join("."));
  const reading = sections.findLast((section) => section.getBoundingClientRect().top < innerHeight / 3);
  const place = reading === sections[0] ? "" : reading?.id;
  const hash = [place, view.toString()].filter(Boolean).join("&");
  if (hash === location.hash.slice(1)) return;
  try {
    history.replaceState(null, "", `${location.href.split("#")[0]}${hash && "#"}${hash}`);
  } catch {
    // A sandboxed preview has no address to keep.
  }
}

// Takes up the view in the address, and returns its section. A link to a section changes no choice.
function readAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  if (location.hash.includes("=")) {
    for (const name of freeChoices) choose(name, view.get(name));
    folds.forEach((fold, number) => (fold.open = view.getAll("open").includes(String(number))));
    for (const pair of view.getAll("sort")) sorts.set(...pair.split(".").map(Number));
  }
  return sections.find((section) => view.get(section.id) === "");
}
