// The filters and the legend, and the state that the charts, the diagram and the table share.

const MOST_LINES = 120;
const MOST_BARS = 40;
const MOST_BAR_CHOICES = 12;

class View {
  constructor() {
    Object.assign(this, { filters: new Map(), hidden: new Set(), zoom: null, barsAt: null, chosen: null });
    const taken = [...DATA.headlines, "gpu__time_duration.sum"];
    const others = DATA.quantities.map((each) => each.column).filter((name) => !taken.includes(name));
    // An even number fills the grid. DRAM's traffic says most about what the hit rates leave open.
    const dram = others.find((name) => name.startsWith("dram__bytes") && name.includes(this.dramDirection()));
    const hasRoom = DATA.headlines.length % 2 || !DATA.headlines.length;
    const columns = hasRoom && others.length ? [...DATA.headlines, dram ?? others[0]] : DATA.headlines;
    this.charts = columns.map((column) => new Chart(column, this));
    this.table = new PointTable((row) => {
      this.choose(row);
      byId("traffic").scrollIntoView();
    });
    this.unzoom = html("button", { hidden: "", onclick: () => this.zoomTo(null) }, "Reset zoom");
    byId("filters").append(this.formPicker(), ...DATA.facets.map((name) => this.filter(name)), this.unzoom);
    byId("charts").append(...this.charts.map((chart) => chart.element));
    byId("point-line").onchange = (event) => this.choose(LINES[event.target.value].rows.at(-1));
    byId("point-x").oninput = (event) => this.choose(LINES[DATA.line[this.chosen]].rows[event.target.value]);
    this.select();
    let width = byId("charts").clientWidth;
    new ResizeObserver(() => {
      if (width !== (width = byId("charts").clientWidth)) requestAnimationFrame(() => this.draw());
    }).observe(byId("charts"));
  }

  get hasBars() {
    return !DATA.x || this.barsAt !== null;
  }

  // Many lines of two or three points are a tangle, and read better as bars at one x.
  formPicker() {
    const xs = [...(COLUMNS.get(DATA.x)?.values ?? [])].sort((a, b) => a - b);
    const linesAt = (x) => LINES.map(({ rows }) => rows.filter((row) => valueAt(DATA.x, row) === x).length);
    if (!xs.length || xs.length > MOST_BAR_CHOICES || xs.some((x) => linesAt(x).some((count) => count > 1))) return "";
    const onchange = ({ target }) => {
      this.barsAt = xs[target.selectedIndex - 1] ?? null;
      this.select();
    };
    const names = ["curves", ...xs.map((x) => `bars at ${written(DATA.x, x)}`)];
    const picker = html("select", { id: "form", onchange }, names.map((name) => html("option", {}, name)));
    if (xs.length <= 3 && LINES.length > DATA.colours.length && LINES.length <= MOST_BARS) {
      const counts = xs.map((x) => linesAt(x).filter(Boolean).length);
      picker.selectedIndex = 1 + counts.lastIndexOf(Math.max(...counts));
      this.barsAt = xs[picker.selectedIndex - 1];
    }
    return html("label", {}, "show ", picker);
  }

  dramDirection() {
    const [read, written] = flowsAt("dram", DATA.line.length - 1);
    return written?.bytes > read?.bytes ? "write" : "read";
  }

  filter(name) {
    const values = [...COLUMNS.get(name).values].sort((a, b) => (a > b) - (a < b));
    const onchange = ({ target }) => {
      if (target.selectedIndex) this.filters.set(name, values[target.selectedIndex - 1]);
      else this.filters.delete(name);
      this.select();
    };
    const options = ["any", ...values].map((value) => html("option", {}, String(value)));
    return html("label", {}, `${name} `, html("select", { name, onchange }, options));
  }

  select() {
    const passes = (row) => [...this.filters].every(([name, value]) => valueAt(name, row) === value);
    this.selected = LINES.map((line) => ({ ...line, rows: line.rows.filter(passes) })).filter(({ rows }) => rows.length);
    this.listed = evenly(this.selected, this.hasBars ? MOST_BARS : MOST_LINES).map((line, order) => ({ ...line, order }));
    byId("legend").hidden = this.hasBars;
    byId("legend").replaceChildren(...this.listed.map((line) => this.legendEntry(line)));
    byId("point-line").replaceChildren(...this.listed.map(({ index, label }) => html("option", { value: index }, label)));
    this.table.show(this.selected.flatMap((line) => line.rows));
    this.draw();
    const rows = this.listed.flatMap((line) => line.rows);
    const moved = (row) => valueAt(COLUMNS.has("bytes_moved") ? "bytes_moved" : "time_ns", row);
    const busiest = rows.reduce((best, row) => (moved(row) > moved(best) ? row : best), rows[0]);
    if (rows.length) this.choose(rows.includes(this.chosen) ? this.chosen : busiest);
  }

  legendEntry(line) {
    const { colour, dash } = strokeOf(line.order);
    const stroke = { d: "M0 4h22", stroke: colour, "stroke-width": 3, "stroke-dasharray": dash };
    const onclick = ({ currentTarget }) => {
      if (!this.hidden.delete(line.index)) this.hidden.add(line.index);
      currentTarget.setAttribute("aria-pressed", !this.hidden.has(line.index));
      this.draw();
    };
    const hovering = { onpointerenter: () => this.highlight(line), onpointerleave: () => this.highlight(null) };
    const attributes = { "aria-pressed": !this.hidden.has(line.index), onclick, ...hovering };
    return html("button", attributes, svg("svg", { width: 22, height: 8 }, svg("path", stroke)), line.label);
  }

  draw() {
    this.drawn = this.listed.filter((line) => this.hasBars || !this.hidden.has(line.index));
    const rows = this.drawn.flatMap((line) => line.rows);
    const xs = rows.map((row) => valueAt(DATA.x, row)).filter((x) => x !== null);
    this.range = extent(xs);
    const [listed, selected, unplaced] = [this.listed.length, this.selected.length, rows.length - xs.length];
    const notes = [
      !selected && "No curve passes these filters.",
      listed < selected && `Drawing ${listed} of ${WHOLE.format(selected)} curves, evenly spaced: filter to see the others.`,
      DATA.x && unplaced && `Rows with no ${DATA.x} (${WHOLE.format(unplaced)}) are only in the table.`,
      this.hasBars ? "Click a bar for its traffic." : "Drag to zoom, click a point for its traffic, click a name to hide it.",
      !this.hasBars && COLUMNS.has("failed_checks") && "A red cross is a failed check.",
    ];
    byId("drawn").textContent = notes.filter(Boolean).join(" ");
    for (const chart of this.charts) chart.draw();
  }

  zoomTo(range) {
    this.zoom = range;
    this.unzoom.hidden = !range;
    this.hover(null);
    this.draw();
  }

  choose(row) {
    this.chosen = row;
    const { index, label } = LINES[DATA.line[row]];
    const picker = byId("point-line");
    if (!picker.querySelector(`[value="${index}"]`)) picker.append(html("option", { value: index }, label));
    showPoint(row);
    for (const chart of this.charts) chart.showChosen();
  }

  highlight(line) {
    for (const each of document.querySelectorAll(".line")) {
      each.classList.toggle("faded", Boolean(line) && Number(each.dataset.line) !== line.index);
    }
  }

  hover(spot, column, event) {
    const tip = byId("tip");
    tip.hidden = !spot;
    this.highlight(this.drawn.length > 4 ? spot?.line : null);
    if (!spot) return;
    const figure = html("b", {}, `${whereIs(spot.row)}: ${writtenAt(column, spot.row)}`);
    tip.replaceChildren(`${spot.line.label}\n`, figure, `\n${valueAt("failed_checks", spot.row) ?? ""}`);
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 12)}px`;
  }
}

if (LINES.length) new View();

// In MLflow's frame the page has no address of its own for a fragment to follow.
for (const link of document.querySelectorAll("nav a")) {
  link.onclick = (event) => {
    event.preventDefault();
    byId(link.hash.slice(1)).scrollIntoView();
  };
}
