// One column of the sweep's curves, with its picker. A drag zooms, and a click chooses a point.

const MOST_BARS = 60;
const LONGEST_CLICK = 6;

class CurvePlot extends Plot {
  // `ondrawn` is called with each new Vega view, or with null.
  constructor(view, hint, ondrawn) {
    super(html("div", { class: "plot", role: "img" }), hint);
    Object.assign(this, { view, ondrawn, ring: html("i", { class: "chosen", hidden: "" }), band: html("i", { class: "zoom" }) });
    const { element, band } = this;
    element.append(band, this.ring);
    const leftOf = (event) => event.clientX - element.getBoundingClientRect().left;
    let pressedAt = null;
    const endDrag = () => ([pressedAt, band.style.width] = [null, 0]);
    element.onpointerdown = (event) => {
      if (event.button) return;
      pressedAt = leftOf(event);
      element.setPointerCapture(event.pointerId);
    };
    element.onpointermove = (event) => {
      if (pressedAt === null || this.chart?.kind !== "lines") return;
      const [left, right] = extent([pressedAt, leftOf(event)]);
      Object.assign(band.style, { left: `${left}px`, width: `${right - left}px` });
    };
    element.onpointercancel = endDrag;
    element.onpointerup = (event) => {
      if (pressedAt === null) return;
      const [left, right] = extent([pressedAt, leftOf(event)]);
      endDrag();
      if (right - left <= LONGEST_CLICK) {
        const row = this.spotAt(event)?.row;
        if (row !== undefined) view.choose(row, element.parentElement);
      } else if (this.chart?.kind === "lines") {
        view.zoomTo(...[left, right].map((pixel) => this.vega.scale("x").invert(pixel - this.vega.padding().left)));
      }
    };
  }

  replace(chart, vega, picture) {
    super.replace(chart, vega, picture);
    this.ondrawn(vega);
    this.showChosen();
  }

  showChosen() {
    if (!this.vega) return;
    const { bars, series } = this.chart;
    const at = bars?.findIndex(({ row }) => row === this.view.chosen);
    const point = bars
      ? at >= 0 && [0, at]
      : series.flatMap(({ points }) => points).find(([, y, row]) => y !== null && row === this.view.chosen);
    this.ring.classList.toggle("bar", Boolean(bars));
    this.ring.style.height = bars ? `${this.vega.signal("pitch")}px` : "";
    this.ring.hidden = !point;
    if (point) [this.ring.style.left, this.ring.style.top] = this.pixelOf(point).map((pixels) => `${pixels}px`);
  }

  highlight(label) {
    if (this.chart?.kind !== "lines") return;
    this.vega.signal("highlighted", this.chart.series.some((each) => each.label === label) ? label : null).runAsync();
  }
}

class Card {
  constructor(view, number, opensOn) {
    const { curves, state } = view;
    Object.assign(this, { view, opensOn, keys: { column: `chart${number}`, log: `log${number}` } });
    const option = (each) => html("option", { value: each.column, title: each.column }, each.heading);
    const group = (label, isCounter) =>
      html("optgroup", { label }, [...curves.quantities.values()].filter((each) => each.is_counter === isCounter).map(option));
    const change = (values) => {
      state.set(values);
      this.draw();
    };
    const onchange = () => change({ [this.keys.column]: this.picker.value, [this.keys.log]: null });
    this.picker = html("select", { "aria-label": "Quantity", onchange }, group("Results", false), group("Counters", true));
    this.log = html("input", { type: "checkbox", onchange: () => change({ [this.keys.log]: this.log.checked }) });
    // A select cuts a long name, so it lies unseen over a title that wraps.
    this.title = html("b");
    this.empty = html("p", { class: "quiet" }, "Not measured at these points.");
    this.plot = new CurvePlot(view, (spot) => this.hint(spot), (vega) => this.showLog(vega));
    const head = [html("span", { class: "picker" }, this.title, this.picker), html("label", {}, this.log, " log")];
    this.element = html("div", { class: "card chart" }, html("div", { class: "controls" }, head), this.empty, this.plot.element);
  }

  draw() {
    const { curves, state, drawn, asBars, range } = this.view;
    const [wanted, log] = [state.get(this.keys.column), state.get(this.keys.log)];
    const column = (this.picker.value = curves.quantities.has(wanted) ? wanted : this.opensOn);
    const chart = asBars
      ? curves.barChart(drawn, column, MOST_BARS)
      : curves.lineChart(drawn, column, range, log ? log === "true" : null);
    this.title.textContent = curves.quantities.get(column).heading;
    this.plot.element.ariaLabel = asBars ? column : `${column} over ${curves.x}`;
    this.plot.element.hidden = !chart;
    this.empty.hidden = Boolean(chart);
    this.plot.show(chart);
  }

  // The spec decides whether the axis is logarithmic, unless the reader has.
  showLog(vega) {
    const hasAxis = this.plot.chart?.kind === "lines";
    this.log.parentElement.hidden = !(hasAxis && vega.signal("y_can_log"));
    this.log.checked = hasAxis && vega.signal("y_is_log");
  }

  hint({ row, hasFailed }) {
    if (hasFailed) return "This point failed to run. Its reason is under Skips, failures and checks.";
    const { curves } = this.view;
    const figure = [curves.placeOf(row, [curves.x, "footprint", "launch"]), curves.textAt(this.picker.value, row)];
    const words = [curves.labels[curves.line[row]], figure.filter(Boolean).join(": "), curves.valueAt("failed_checks", row)];
    return words.filter(Boolean).join("\n");
  }
}
