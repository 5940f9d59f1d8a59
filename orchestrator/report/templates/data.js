// The sweep's rows, how their values are written, and elements. Text only ever enters the page as text nodes.

const DATA = JSON.parse(document.getElementById("data").textContent);
const COLUMNS = new Map(DATA.columns.map((column) => [column.name, column]));
const QUANTITIES = new Map(DATA.quantities.map((each) => [each.column, each]));
const MARKS = new Map(DATA.marks);
const LINES = DATA.labels.map((label, index) => ({ label, index, rows: [] }));
DATA.line.forEach((line, row) => LINES[line].rows.push(row));
const MISSING = "-";

function valueAt(name, row) {
  const column = COLUMNS.get(name);
  return column?.values[column.codes ? column.codes[row] : 0] ?? null;
}

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });
const formatNumber = (value) => (Math.abs(value) >= 100 ? WHOLE : SHORT).format(value);

function inUnits(value, step, units) {
  let power = 0;
  while (power < units.length - 1 && Math.abs(value) >= step ** (power + 1)) power++;
  return `${formatNumber(value / step ** power)} ${units[power]}`;
}

const formatSize = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const headingOf = ({ title, unit }) => (unit ? `${title} (${unit})` : title);

function written(name, value) {
  if (value === null) return MISSING;
  if (typeof value !== "number") return String(value);
  if (name === "footprint") return formatSize(value);
  const unit = QUANTITIES.get(name)?.unit;
  if (unit === "ns") return inUnits(value, 1000, ["ns", "µs", "ms", "s"]);
  if (unit === "%" && value > 0 && value < 0.01) return "<0.01%";
  return formatNumber(value) + (!unit ? "" : unit === "%" ? unit : ` ${unit}`);
}

const writtenAt = (name, row) => written(name, valueAt(name, row));

function whereIs(row) {
  const names = [...new Set([DATA.x, "footprint", "launch"])].filter((name) => valueAt(name, row) !== null);
  return names.map((name) => (name === "footprint" ? "" : `${name} `) + writtenAt(name, row)).join(", ");
}

function evenly(items, most) {
  if (items.length <= most) return items;
  return Array.from({ length: most }, (_, at) => items[Math.round((at * (items.length - 1)) / (most - 1))]);
}

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat());
  return element;
}

const byId = (id) => document.getElementById(id);
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
