// The rows in view, after the filters, the zoom and the legend. The charts, the diagram and the table all show these.

const MOST_LINES = 120;
const MOST_X_CHOICES = 300;
const SWATCHES = ["solid", "dashed", "dotted"]; // For the dashes of specs/lines.py.

// What the reader has set, kept in the address so that a reload or a link gives the same view.
class State {
  constructor() {
    this.values = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
  }

  get(name) {
    return this.values.get(name);
  }

  // Null takes a setting back.
  set(changes) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) this.values.delete(name);
      else this.values.set(name, value);
    }
    try {
      history.replaceState(null, "", `#${this.values}`);
    } catch {
      // MLflow's frame has no address to keep it in.
    }
  }
}

class View {
  constructor(curves) {
    Object.assign(this, { curves, state: new State(), chosen: null });
    this.cards = DATA.opens_on.map((column, at) => new Card(this, at + 1, column));
    byId("charts").append(...this.cards.map((card) => card.element));
    this.table = new PointTable(this);
    this.filters = DATA.facets.map((name) => this.filter(name));
    this.xs = this.choicesOf(curves.x);
    this.ends = ["from", "to"].map((id) => html("select", { id, onchange: () => this.setEnd(id) }));
    const onchange = () => this.change({ show: this.form.value });
    this.form = html("select", { id: "form", onchange }, ["curves", "bars"].map((name) => html("option", {}, name)));
    this.reset = html("button", { onclick: () => this.change(Object.fromEntries(this.narrowing().map((name) => [name, null]))) }, "Show all");
    byId("filters").append(
      ...(curves.x && this.cards.length ? [html("label", {}, "show ", this.form)] : []),
      ...this.filters.map(({ name, select }) => html("label", {}, `${name} `, select)),
      ...(curves.x ? [html("span", {}, html("label", {}, `${curves.x} from `, this.ends[0]), html("label", {}, " to ", this.ends[1]))] : []),
      this.reset,
    );
    const rowsOf = (index) => this.selected.find((line) => line.index === Number(index)).rows;
    byId("point-line").onchange = ({ target }) => {
      const [rows, x] = [rowsOf(target.value), curves.valueAt(curves.x, this.chosen)];
      this.choose(rows.find((row) => curves.valueAt(curves.x, row) === x) ?? rows.at(-1));
    };
    byId("point-x").oninput = ({ target }) => this.choose(rowsOf(curves.line[this.chosen])[target.value]);
    addEventListener("hashchange", () => this.restore());
    this.restore();
  }

  restore() {
    this.state.values = new State().values;
    this.chosen = this.state.get("row") && Number(this.state.get("row"));
    this.update();
  }

  // A column's values in order, each with its text.
  choicesOf(name) {
    const { values = [], texts } = this.curves.columns.get(name) ?? {};
    const choices = values.map((value, at) => ({ value, text: texts?.[at] ?? String(value) }));
    return choices.sort((a, b) => (a.value > b.value) - (a.value < b.value));
  }

  filter(name) {
    const [choices, key] = [this.choicesOf(name), `only.${name}`];
    const onchange = ({ target }) => this.change({ [key]: choices[target.selectedIndex - 1]?.value ?? null });
    const select = html("select", { name, onchange }, ["any", ...choices.map(({ text }) => text)].map((text) => html("option", {}, text)));
    return { name, key, choices, select };
  }

  // The settings in force that take rows out of view.
  narrowing() {
    return ["from", "to", "hide", ...this.filters.map(({ key }) => key)].filter((name) => this.state.get(name) !== null);
  }

  change(settings) {
    this.state.set(settings);
    this.update();
  }

  setEnd(moved) {
    const [from, to] = this.ends.map(({ value }) => Number(value));
    this.change(from <= to ? { from, to } : moved === "from" ? { from, to: from } : { from: to, to });
  }

  // To the measured points inside a drag, or to the two around it.
  zoomTo(low, high) {
    const xs = this.xs.map(({ value }) => value);
    const inside = xs.filter((x) => x >= low && x <= high);
    const around = [xs.findLast((x) => x <= low) ?? xs[0], xs.find((x) => x >= high) ?? xs.at(-1)];
    const [from, to] = inside.length > 1 ? [inside[0], inside.at(-1)] : around;
    showTip(null);
    this.change({ from, to });
  }

  readRange() {
    const ends = ["from", "to"].map((name) => this.xs.find(({ value }) => String(value) === this.state.get(name)));
    const shown = [ends[0] ?? this.xs[0], ends[1] ?? this.xs.at(-1)];
    const choices = atMost(this.xs, MOST_X_CHOICES, (each) => shown.includes(each));
    this.ends.forEach((select, at) => {
      select.replaceChildren(...choices.map(({ value, text }) => html("option", { value }, text)));
      select.value = shown[at]?.value;
    });
    return ends.some(Boolean) ? shown.map(({ value }) => value) : null;
  }

  update() {
    const { curves, state } = this;
    const wanted = this.filters.flatMap(({ name, key, choices, select }) => {
      select.selectedIndex = 1 + choices.findIndex(({ value }) => String(value) === state.get(key));
      return select.selectedIndex ? [[name, choices[select.selectedIndex - 1].value]] : [];
    });
    const zoom = this.readRange();
    const isInZoom = (x) => !zoom || (x !== null && x >= zoom[0] && x <= zoom[1]);
    const passes = (row) => isInZoom(curves.valueAt(curves.x, row)) && wanted.every(([name, value]) => curves.valueAt(name, row) === value);
    const passing = curves.lines
      .map((line) => ({ ...line, rows: line.rows.filter(passes), failures: line.failures.filter(isInZoom) }))
      .filter(({ rows }) => rows.length);
    // A curve keeps its colour under any filter, where there are colours and dashes enough.
    const keepsColour = curves.lines.length <= DATA.colours.length * SWATCHES.length;
    const matters = ({ rows }) => rows.some((row) => curves.quoted.has(row) || curves.isSuspect(row));
    const listed = atMost(passing, MOST_LINES, matters).map((line, order) => (keepsColour ? line : { ...line, order }));
    this.hidden = new Set(state.get("hide")?.split(" ").map(Number));
    this.selected = passing.filter(({ index }) => !this.hidden.has(index));
    this.form.disabled = !curves.x || Boolean(zoom && zoom[0] === zoom[1]);
    this.asBars = this.form.disabled || (state.get("show") ? state.get("show") === "bars" : curves.as_bars);
    this.form.value = this.asBars ? "bars" : "curves";
    this.drawn = this.asBars ? this.selected : listed.filter(({ index }) => !this.hidden.has(index));
    this.reset.hidden = !this.narrowing().length;

    const rows = this.selected.flatMap((line) => line.rows);
    const xs = this.drawn.flatMap((line) => [...line.rows.map((row) => curves.valueAt(curves.x, row)), ...line.failures]);
    this.range = zoom ?? extent(xs.filter((x) => x !== null));
    this.listLines(listed);
    this.explain(rows, listed.length, passing.length, xs.filter((x) => x === null).length);
    for (const card of this.cards) card.draw();
    this.table.show(rows);
    byId("point").hidden = !rows.length;
    if (rows.length) this.show(rows.includes(this.chosen) ? this.chosen : this.mostTelling(rows));
  }

  // The verdict's own point, or else the one that moved most.
  mostTelling(rows) {
    const { curves } = this;
    const moved = (row) => curves.valueAt(curves.columns.has("bytes_moved") ? "bytes_moved" : "time_ns", row);
    return [...curves.quoted].find((row) => rows.includes(row)) ?? rows.reduce((best, row) => (moved(row) > moved(best) ? row : best));
  }

  listLines(listed) {
    const legend = byId("legend");
    const focused = legend.contains(document.activeElement) && document.activeElement.value;
    legend.hidden = !this.cards.length || (this.asBars && !this.hidden.size);
    legend.replaceChildren(...listed.map((line) => this.legendEntry(line)));
    if (focused) legend.querySelector(`[value="${focused}"]`)?.focus();
    const shown = listed.filter(({ index }) => !this.hidden.has(index));
    byId("point-line").replaceChildren(...shown.map(({ index, label }) => html("option", { value: index }, label)));
  }

  legendEntry({ index, order, label }) {
    const { colours } = DATA;
    const [colour, dash] = [colours[order % colours.length], SWATCHES[Math.floor(order / colours.length) % SWATCHES.length]];
    const onclick = () => {
      if (!this.hidden.delete(index)) this.hidden.add(index);
      this.change({ hide: [...this.hidden].join(" ") || null });
    };
    const highlight = (name) => () => this.cards.forEach(({ plot }) => plot.highlight(name));
    const swatch = html("i", { style: `border-top: 3px ${dash} ${colour}` });
    const events = { onclick, onpointerenter: highlight(label), onpointerleave: highlight(null) };
    return html("button", { value: index, "aria-pressed": !this.hidden.has(index), ...events }, swatch, label);
  }

  explain(rows, listed, passing, unplaced) {
    const { curves, asBars } = this;
    const aboutLines = [
      listed < passing && `Drawing ${listed} of ${whole(passing)} curves: filter to see the others.`,
      unplaced && `Rows with no ${curves.x} (${whole(unplaced)}) are only in the table.`,
      "Drag to zoom, click a point for its traffic, click a name to hide it.",
      rows.some((row) => curves.isSuspect(row)) && "A red cross is a failed check.",
      this.drawn.some(({ failures }) => failures.length) && "A red triangle is a point that failed to run.",
    ];
    const aboutBars = ["Click a bar for its traffic.", rows.some((row) => curves.quoted.has(row)) && "The findings quote those in bold."];
    const notes = !rows.length ? ["No point is in view."] : !this.cards.length ? [] : asBars ? aboutBars : aboutLines;
    byId("drawn").textContent = notes.filter(Boolean).join(" ");
  }

  // In a narrow window the diagram has no column of its own, and moves to just below `source`.
  choose(row, source) {
    this.state.set({ row });
    this.show(row);
    const [panel, home] = [byId("point"), byId("traffic")];
    if (!source) return;
    if (getComputedStyle(home).position === "sticky") return home.append(panel);
    source.after(panel);
    if (source !== byId("points")) panel.scrollIntoView({ block: "nearest" });
  }

  show(row) {
    this.chosen = row;
    const { index, label, rows } = this.selected.find((line) => line.index === this.curves.line[row]);
    const picker = byId("point-line");
    if (!picker.querySelector(`[value="${index}"]`)) picker.append(html("option", { value: index }, label));
    picker.value = index;
    byId("point-label").textContent = label;
    Object.assign(byId("point-x"), { hidden: rows.length < 2, max: rows.length - 1, value: rows.indexOf(row) });
    showPoint(this.curves, row);
    this.table.showChosen();
    for (const { plot } of this.cards) plot.showChosen();
  }
}

if (DATA.curves.line.length) new View(new Curves(DATA.curves));
