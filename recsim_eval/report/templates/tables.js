// Keeps the tables in step with the choices, sorts them, and cuts wide ones up for paper.
const MOST_PRINTED_COLUMNS = 7; // after the first, which every piece repeats
const tables = all("[data-table] table");
const sorts = new Map(); // a table's number: its column from 1, negative if descending

function toggleSort(heading) {
  const descending = heading.ariaSort ? heading.ariaSort === "ascending" : heading.classList.contains("number");
  sorts.set(tables.indexOf(heading.closest("table")), (descending ? -1 : 1) * (heading.cellIndex + 1));
}

function sort(table, column) {
  const [heading, sign] = [table?.rows[0].cells[Math.abs(column) - 1], Math.sign(column)];
  if (!heading) return;
  const numeric = heading.classList.contains("number");
  const key = ({ cells }) => (numeric ? Number(cells[heading.cellIndex].dataset.v) : cells[heading.cellIndex].textContent);
  const compare = numeric
    ? (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * (a - b) || 0
    : (a, b) => sign * a.localeCompare(b, "en", { numeric: true });
  table.tBodies[0].append(...[...table.tBodies[0].rows].sort((a, b) => compare(key(a), key(b))));
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign < 0 ? "descending" : "ascending";
}

// The pieces of a table that is too wide to print. They show only on paper, in its place.
function cutUp(table) {
  const columns = table.rows[0].cells.length - 1;
  const count = Math.ceil(columns / MOST_PRINTED_COLUMNS);
  if (count < 2 || table.closest("[hidden]")) return;
  const pieces = Object.assign(document.createElement("div"), { className: "pieces" });
  for (let number = 0; number < count; number++) {
    const piece = pieces.appendChild(table.cloneNode(true));
    const elsewhere = (cell) => cell.cellIndex && Math.floor(((cell.cellIndex - 1) * count) / columns) !== number;
    for (const cell of all("th, td", piece).filter(elsewhere)) cell.remove();
  }
  table.parentElement.classList.add("cut");
  table.closest("[data-table]").after(pieces);
}

function showTables() {
  for (const pieces of all(".pieces")) pieces.remove();
  const chosen = new Set(Object.keys(choices).map((name) => `${name}:${wordsOf(name)}`));
  for (const cell of all("td[data-lit]:first-child")) cell.parentElement.classList.toggle("lit", chosen.has(cell.dataset.lit));
  for (const [number, column] of sorts) sort(tables[number], column);
  tables.forEach(cutUp);
}
