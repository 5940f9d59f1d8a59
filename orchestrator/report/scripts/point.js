// The chosen point: the bytes that crossed each level, and all its values.

const WIDEST_FLOW = 22;

function showPoint(curves, row) {
  const edges = [...document.querySelectorAll("[data-edge]")].map((element) => {
    const edge = element.dataset.edge;
    const counted = DATA.flows[edge].filter(({ column }) => curves.valueAt(column, row) !== null);
    const moving = counted.filter(({ column }) => curves.valueAt(column, row) > 0);
    const sumOf = ({ view }) => moving.reduce((sum, each) => sum + (each.view === view) * curves.valueAt(each.column, row), 0);
    const bytes = Math.max(0, ...moving.map(sumOf));
    return { element, counted, moving, bytes };
  });
  const most = Math.max(...edges.map(({ bytes }) => bytes));
  for (const { element, counted, moving, bytes } of edges) {
    const amount = ({ column, word }) => html("div", {}, html("b", {}, curves.textAt(column, row)), ` ${word}`);
    element.className = !counted.length ? "unknown" : bytes ? "" : "idle";
    element.style.setProperty("--flow", `${2 + (bytes && (WIDEST_FLOW * bytes) / most)}px`);
    element.title = counted.map(({ source }) => source).join("\n");
    element.lastElementChild.replaceChildren(...(bytes ? moving.map(amount) : [counted.length ? "none" : "not collected"]));
  }
  for (const element of document.querySelectorAll("[data-rate]")) {
    const { rate, of } = element.dataset;
    element.textContent = curves.valueAt(rate, row) === null ? "" : `${curves.textAt(rate, row)} ${of}`;
  }
  const speeds = DATA.speeds.filter((name) => curves.valueAt(name, row) !== null);
  byId("point-speed").textContent = speeds.map((name) => curves.textAt(name, row)).join(", ");
  byId("point-name").textContent = curves.placeOf(row, [curves.x, "footprint", "launch"]);
  byId("point-checks").textContent = ["failed_checks", "warnings"].flatMap((name) => curves.valueAt(name, row) ?? []).join("\n");
  const entry = (name) => html("div", {}, html("dt", {}, name), html("dd", {}, curves.textAt(name, row)));
  byId("point-values").replaceChildren(...DATA.stored.map(entry));
}
