// A chart on the page, drawn by Vega from the spec of its kind. It is drawn once it has a width, and again when that or
// the colour scheme changes.

const REACH = { cross: 7, point: 40 };
// With `ast`, Vega interprets its expressions. Compiling them would need eval, which the page's policy forbids.
const EMBEDDING = { mode: "vega", renderer: "svg", ast: true, actions: false, defaultStyle: false, tooltip: false, hover: false };

class Plot {
  // `hint` gives the words for a spot that the pointer is on.
  constructor(element, hint) {
    // `wanted` is the chart to draw, and `chart` is the one that `vega`, a Vega view, has drawn.
    Object.assign(this, { element, hint, wanted: null, chart: null, vega: null, width: 0, picture: html("div") });
    element.plot = this;
    element.append(this.picture);
    new ResizeObserver(() => this.isResized() && requestAnimationFrame(() => this.isResized() && this.draw())).observe(element);
    DARK.addEventListener("change", () => this.draw());
    element.addEventListener("pointermove", (event) => {
      const spot = this.spotAt(event);
      showTip(spot && this.hint(spot), event);
    });
    element.addEventListener("pointerleave", () => showTip(null));
  }

  isResized() {
    return this.width !== this.element.clientWidth;
  }

  show(chart) {
    this.wanted = chart;
    this.draw();
  }

  async draw() {
    const [chart, picture] = [this.wanted, (this.latest = html("div"))];
    this.width = this.element.clientWidth;
    if (!chart) this.replace(null, null, picture);
    if (!this.width || !chart) return;
    const style = getComputedStyle(this.element);
    const theme = Object.fromEntries(DATA.theme.map((name) => [name, style.getPropertyValue(`--${name}`)]));
    // Vega writes into the rows that it is given.
    const inputs = { chart: structuredClone(chart), room: this.width, theme, caption: "" };
    const spec = DATA.specs[chart.kind];
    const signals = [...Object.entries(inputs).map(([name, value]) => ({ name, value })), ...spec.signals];
    const { view } = await vegaEmbed(picture, { ...spec, signals }, EMBEDDING);
    if (picture === this.latest) this.replace(chart, view, picture);
    else view.finalize();
  }

  // The old picture stays until the new one is whole, so that the page does not jump.
  replace(chart, vega, picture) {
    this.vega?.finalize();
    this.picture.replaceWith(picture);
    Object.assign(this, { chart, vega, picture, spots: null });
  }

  // From the picture's corner. A bar or a cell is placed by its middle.
  pixelOf(point) {
    const { left, top } = this.vega.padding();
    const [x, y] = ["x", "y"].map((name, at) => {
      const scale = this.vega.scale(name);
      return scale(point[at]) + (scale.bandwidth?.() ?? 0) / 2;
    });
    return [left + x, top + y];
  }

  // The bar, cell or point that the pointer means.
  spotAt({ clientX, clientY }) {
    if (!this.vega) return null;
    const box = this.picture.firstElementChild.getBoundingClientRect();
    const pointer = [clientX - box.left, clientY - box.top];
    if (this.chart.kind === "lines") return this.nearest(pointer);
    const { left, top } = this.vega.padding();
    const bandAt = (name, pixels) => Math.floor(pixels / this.vega.scale(name).bandwidth());
    const row = bandAt("y", pointer[1] - top);
    return this.chart.bars?.[row] ?? this.chart.cells?.find((cell) => cell.row === row && cell.column === bandAt("x", pointer[0] - left));
  }

  // A red flag under the pointer wins, since other curves often pass through the same place.
  nearest([left, top]) {
    const { series, crosses, failures } = this.chart;
    const spotOf = (point, more) => ({ point, row: point[2], pixel: this.pixelOf(point), ...more });
    const floor = this.vega.scale("y").domain()[0];
    this.spots ??= {
      cross: [...crosses.map((point) => spotOf(point, {})), ...failures.map((x) => spotOf([x, floor], { hasFailed: true }))],
      point: series
        .filter(({ style }) => style !== "roof")
        .flatMap(({ label, points }) => points.filter(([, y]) => y !== null).map((point) => spotOf(point, { label }))),
    };
    for (const [kind, reach] of Object.entries(REACH)) {
      let [best, least] = [null, reach];
      for (const spot of this.spots[kind]) {
        const distance = Math.hypot(spot.pixel[0] - left, spot.pixel[1] - top);
        if (distance < least) [best, least] = [spot, distance];
      }
      if (best) return best;
    }
    return null;
  }

  // A value in the unit that its axis would write it in.
  written(name, value) {
    const [unit, size] = this.chart[name].units[this.vega.scale(`${name}_unit`)(Math.abs(value))] ?? ["", 1];
    const number = value / size;
    return `${whole(Number.isInteger(number) ? number : Number(number.toPrecision(4)))} ${unit}`.trim();
  }
}

// Those that Python described whole: rooflines, maps of pairs and an atlas's plots.
for (const element of document.querySelectorAll("[data-chart]")) {
  const place = ([x, y]) => `${plot.written("x", x)}: ${plot.written("y", y)}`;
  const plot = new Plot(element, (spot) => spot.hint ?? (spot.point && `${spot.label}\n${place(spot.point)}`));
  plot.show(DATA.charts[element.dataset.chart]);
}
