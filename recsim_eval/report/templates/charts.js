// Draws and saves the charts.
const USUAL_WIDTH = 520;
const LETTER_WIDTH = 6.8;
const FINGER_REACH = 28;
const ERRORS_ONLY = 1;
const tip = document.getElementById("tip");
const drawn = new Map();
let pointedAt = "";

function rowsOf({ frame, where }) {
  const columns = Object.entries(frames[frame]);
  const read = ({ values, levels }, row) => (levels ? (levels[values[row]] ?? null) : values[row]);
  const tests = Object.entries(where).map(([column, name]) => [frames[frame][column], valueOf(name)]);
  return [...columns[0][1].values.keys()]
    .filter((row) => tests.every(([column, wanted]) => read(column, row) === wanted))
    .map((row) => Object.fromEntries(columns.map(([name, column]) => [name, read(column, row)])));
}

const filled = (part) => JSON.stringify(part, (_, value) => (typeof value === "string" ? fill(value) : value));

// The chart under the present choices, or null if it would be empty.
function specOf(chart) {
  const named = Object.entries(chart.datasets);
  const datasets = Object.fromEntries(named.map(([name, dataset]) => [name, rowsOf(dataset)]));
  if (named.some(([name, { optional }]) => !optional && !datasets[name].length)) return null;
  return { ...JSON.parse(filled(chart.spec)), datasets, config: structuredClone(theme) };
}

const wrap = (text, letters) => text.match(new RegExp(`\\S.{0,${letters - 1}}(?=\\s|$)|\\S{${letters}}`, "g")) ?? [];

// Fits a compiled chart into its place, with axis titles on as many lines as they need.
function fitted(vega) {
  const named = vega.scales?.some(({ name, type }) => name === "y" && ["band", "point"].includes(type));
  const across = named ? vega.width / 2 : vega.width - 100;
  for (const axis of vega.axes ?? []) {
    const room = axis.orient === "bottom" ? across : (vega.height ?? across);
    if (typeof axis.title === "string") axis.title = wrap(axis.title, Math.max(Math.floor(room / LETTER_WIDTH), 16));
  }
  return { ...vega, autosize: { type: "fit-x", contains: "padding" } };
}

async function viewOf(spec, holder, patch) {
  const tooltip = (_handler, event, _item, value) => !event || event.pointerType === "touch" || showTip(event, value);
  const options = { mode: "vega-lite", renderer: "svg", actions: false, defaultStyle: false, tooltip, logLevel: ERRORS_ONLY, patch };
  return (await vegaEmbed(holder, spec, options)).view;
}

function showTip({ clientX, clientY }, value) {
  tip.hidden = value == null || value === "";
  if (tip.hidden) return;
  const lines = typeof value === "object" ? Object.entries(value).filter(([, text]) => !/^(null|NaN)$/.test(text)) : [[value]];
  tip.textContent = lines.map((line) => line.join(": ")).join("\n");
  tip.style.left = "0";
  tip.style.left = `${Math.max(4, Math.min(clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${Math.min(clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
}

// A finger is wider than a dot, so a tap gives the values of the nearest one.
function showNearest(event) {
  const plot = event.target.closest(".plot");
  let nearest = { distance: FINGER_REACH };
  for (const mark of plot ? all(".role-mark > *", plot) : []) {
    const { left, right, top, bottom } = mark.getBoundingClientRect();
    const outside = (at, from, to) => Math.max(from - at, 0, at - to);
    const distance = Math.hypot(outside(event.clientX, left, right), outside(event.clientY, top, bottom));
    if (mark.__data__?.tooltip && distance <= nearest.distance) nearest = { distance, value: mark.__data__.tooltip };
  }
  showTip(event, nearest.value);
}

const pickedOut = () => (choices.focus && valueOf("focus") ? wordsOf("focus") : "");

function showFocus() {
  for (const { view } of drawn.values()) view?.signal("focus", pointedAt || pickedOut()).runAsync();
  for (const button of all("[data-focus]")) button.ariaPressed = String(button.dataset.focus === pickedOut());
}

// Folded charts are drawn too, since a browser will not wait for them when it prints.
async function draw(figure) {
  const chart = charts[figure.dataset.chart];
  const plot = figure.querySelector(".plot");
  const width = plot.clientWidth || USUAL_WIDTH;
  const chosen = Object.values(chart.datasets).flatMap(({ where }) => Object.values(where).map(valueOf));
  const latest = { signature: JSON.stringify([width, chosen, filled(chart)]) };
  if (drawn.get(figure)?.signature === latest.signature) return drawn.get(figure).done;
  const spec = specOf(chart);
  const [title, caption, empty] = [chart.title, chart.caption, chart.empty].map(fill);
  drawn.get(figure)?.view?.finalize();
  drawn.set(figure, latest);
  // The old picture keeps its words, and holds the page's height, until the new one is ready.
  const show = (picture) => {
    if (drawn.get(figure) !== latest) return latest.view?.finalize();
    figure.querySelector("h3").textContent = title;
    figure.querySelector("figcaption span").textContent = caption;
    figure.querySelector("figcaption").hidden = !spec;
    plot.replaceChildren(picture);
  };
  if (!spec) return show(Object.assign(document.createElement("p"), { className: "empty", textContent: empty }));
  if (chart.keyed) for (const { encoding } of spec.layer) for (const channel of [encoding.color, encoding.shape]) if (channel) channel.legend = null;
  const holder = document.createElement("div");
  latest.done = viewOf({ ...spec, width, description: title }, holder, fitted).then(async (view) => {
    latest.view = view;
    await view.signal("focus", pointedAt || pickedOut()).runAsync();
    show(holder);
    await new Promise((resume) => setTimeout(resume)); // lets the browser paint, and take input
  });
  return latest.done;
}

// A saved chart stands by itself: it has its title, its caption and its legend.
async function save(name, format) {
  const chart = charts[name];
  const title = { text: fill(chart.title), subtitle: wrap(fill(chart.caption), 96) };
  const view = await viewOf({ ...specOf(chart), width: USUAL_WIDTH, title }, document.createElement("div"));
  await view.signal("focus", pickedOut()).runAsync();
  const href = await view.toImageURL(format, format === "png" ? 3 : 1);
  Object.assign(document.createElement("a"), { href, download: `${name.replace(":", "-")}.${format}` }).click();
  view.finalize();
}
