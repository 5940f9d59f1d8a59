// One chart: lines over the x axis, or a bar for each line at one x.

const MARGIN = { left: 58, right: 26, top: 32, bottom: 40 };
const CHART_HEIGHT = 310;
const LOG_RATIO = 50;
const MOST_DOTS = 150;
const DASHES = ["none", "7 4", "2 3"];

function strokeOf(order) {
  const { colours } = DATA;
  return { colour: colours[order % colours.length], dash: DASHES[Math.floor(order / colours.length) % DASHES.length] };
}

function extent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

function linearTicks(low, high, most, unit = 1) {
  const rough = (high - low) / most / unit;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = unit * power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, at) => (first + at) * step || 0);
}

function logTicks(low, high, most, base) {
  const first = Math.ceil(Math.log(low) / Math.log(base) - 1e-9);
  const count = Math.floor(Math.log(high) / Math.log(base) + 1e-9) - first + 1;
  if (count < 2) {
    const unit = base === 2 && DATA.x === "footprint" ? 1024 ** Math.floor(Math.log2(high) / 10) : 1;
    return linearTicks(low, high, most, unit);
  }
  if (base === 10 && count === 2) {
    const steps = [0.2, 0.5, 1, 2, 5, 10, 20, 50].map((step) => step * 10 ** first);
    return steps.filter((tick) => tick >= low && tick <= high);
  }
  const stride = Math.ceil(count / most);
  return Array.from({ length: Math.ceil(count / stride) }, (_, at) => base ** (first + at * stride));
}

function scale([low, high], from, to, base, mostTicks) {
  if (low === high) [low, high] = base ? [low / 2, high * 2] : [low, high + 1];
  const [warp, unwarp] = base ? [Math.log, Math.exp] : [Number, Number];
  const slope = (to - from) / (warp(high) - warp(low));
  return {
    place: (value) => from + (warp(value) - warp(low)) * slope,
    valueOf: (place) => unwarp(warp(low) + (place - from) / slope),
    holds: (value) => value >= low && value <= high,
    ticks: base ? logTicks(low, high, mostTicks, base) : linearTicks(low, high, mostTicks),
  };
}

class Chart {
  // `view` has the lines to draw and the zoom, and is told of what the pointer does.
  constructor(column, view) {
    Object.assign(this, { view, wantsLog: null, spots: [] });
    const option = (each) => html("option", { value: each.column, title: each.column }, headingOf(each));
    const group = (label, isCounter) =>
      html("optgroup", { label }, DATA.quantities.filter((each) => each.is_counter === isCounter).map(option));
    const redraw = (wantsLog) => Object.assign(this, { wantsLog }).draw();
    this.picker = html("select", { "aria-label": "Quantity", onchange: () => redraw(null) });
    this.picker.append(group("Results", false), group("Counters", true));
    this.picker.value = column;
    this.log = html("input", { type: "checkbox", onchange: () => redraw(this.log.checked) });
    this.body = html("div");
    const controls = html("div", { class: "controls" }, this.picker, html("label", {}, this.log, " log"));
    this.element = html("div", { class: "card chart" }, controls, this.body);
  }

  draw() {
    const column = this.picker.value;
    const { barsAt, hasBars, zoom } = this.view;
    const [from, to] = hasBars ? [barsAt, barsAt] : (zoom ?? [-Infinity, Infinity]);
    const isInView = (x) => !DATA.x || (x !== null && x >= from && x <= to);
    const series = this.view.drawn
      .map((line) => ({ line, rows: line.rows.filter((row) => isInView(valueAt(DATA.x, row))) }))
      .filter(({ rows }) => rows.some((row) => valueAt(column, row) !== null));
    this.spots = [];
    this.ring = svg("circle", { class: "chosen", r: 6, display: "none" });
    const empty = html("p", { class: "quiet" }, "Not measured at these points.");
    this.log.parentElement.hidden = hasBars || !series.length;
    this.body.replaceChildren(!series.length ? empty : hasBars ? this.bars(series, column) : this.lines(series, column));
    this.showChosen();
  }

  lines(series, column) {
    const width = this.body.clientWidth;
    const [right, floor] = [width - MARGIN.right, CHART_HEIGHT - MARGIN.bottom];
    const rows = series.flatMap((each) => each.rows).filter((row) => valueAt(column, row) !== null);
    const xs = this.view.zoom ?? this.view.range;
    const x = scale(xs, MARGIN.left, right, DATA.x !== "launch" && xs[0] > 0 ? 2 : 0, Math.floor(width / 68));
    const [low, high] = extent(rows.map((row) => valueAt(column, row)));
    const isPercent = QUANTITIES.get(column).unit === "%" && column !== "noise_pct";
    this.log.disabled = low <= 0;
    this.log.checked = low > 0 && (this.wantsLog ?? (!isPercent && high > LOG_RATIO * low));
    const ys = this.log.checked ? [low / 1.3, high * 1.3] : [Math.min(low, 0), Math.max(high, isPercent * 100) * 1.05];
    const y = scale(ys, floor, MARGIN.top, this.log.checked ? 10 : 0, 7);

    const text = (left, top, anchor, words) => svg("text", { x: left, y: top, "text-anchor": anchor }, words);
    const tickOf = (value) => (Math.abs(value) >= 1e5 ? COMPACT.format(value) : formatNumber(value));
    const picture = svg("svg", { width, height: CHART_HEIGHT, role: "img", "aria-label": `${column} over ${DATA.x}` });
    for (const tick of y.ticks) {
      picture.append(svg("path", { class: "grid", d: `M${MARGIN.left} ${y.place(tick)}H${right}` }));
      picture.append(text(MARGIN.left - 8, y.place(tick) + 4, "end", tickOf(tick)));
    }
    for (const tick of x.ticks.filter((each) => DATA.x !== "launch" || Number.isInteger(each))) {
      picture.append(svg("path", { class: "grid", d: `M${x.place(tick)} ${MARGIN.top}V${floor + 4}` }));
      picture.append(text(x.place(tick), floor + 17, "middle", written(DATA.x, tick)));
    }
    picture.append(text((MARGIN.left + right) / 2, floor + 34, "middle", DATA.x));
    picture.append(...series.map((each) => this.line(each, column, x, y)), ...this.marks(rows, x, floor), this.ring);
    this.listen(picture, x, floor, column);
    return picture;
  }

  line({ line, rows }, column, x, y) {
    const { colour, dash } = strokeOf(line.order);
    let [path, dots, suspects, pen] = ["", "", "", "M"];
    for (const row of rows) {
      const value = valueAt(column, row);
      if (value === null) {
        pen = "M"; // A gap, where a line would suggest a value.
        continue;
      }
      const spot = { row, line, x: x.place(valueAt(DATA.x, row)), y: y.place(value) };
      const at = `${spot.x.toFixed(1)} ${spot.y.toFixed(1)}`;
      this.spots.push(spot);
      path += pen + at;
      if (rows.length <= MOST_DOTS || pen === "M") dots += `M${at}h0`;
      if (valueAt("failed_checks", row)) suspects += `M${at}m-4 -4l8 8m0 -8l-8 8`;
      pen = "L";
    }
    return svg(
      "g",
      { class: "line", stroke: colour, "data-line": line.index },
      svg("path", { d: path, "stroke-dasharray": dash }),
      svg("path", { class: "dots", d: dots }),
      suspects ? svg("path", { class: "suspect", d: suspects }) : "",
    );
  }

  marks(rows, x, floor) {
    const models = new Set(rows.map((row) => valueAt("gpu_model", row)));
    const marks = DATA.x === "footprint" && models.size === 1 ? (MARKS.get([...models][0]) ?? []) : [];
    return marks.filter(([, size]) => x.holds(size)).flatMap(([label, size, most], at, shown) => {
      // Names take turns on two rows, since the halves of L2 end close together.
      const [left, top] = [x.place(size), MARGIN.top - ((shown.length - at) % 2 && at ? 30 : 16)];
      const side = left > 130 ? { x: left - 4, "text-anchor": "end" } : { x: left + 4 };
      const right = x.holds(most) ? x.place(most) : left;
      return [
        svg("path", { class: "band", d: `M${left} ${MARGIN.top}H${right}V${floor}H${left}z` }),
        svg("path", { class: "mark", d: `M${left} ${top}V${floor}` }),
        svg("text", { class: "halo", y: top + 10, ...side }, label),
      ];
    });
  }

  bars(series, column) {
    const [width, pitch] = [this.body.clientWidth, 26];
    const rows = series.map((each) => each.rows.find((row) => valueAt(column, row) !== null));
    const values = rows.map((row) => valueAt(column, row));
    const longest = Math.max(...values, QUANTITIES.get(column).unit === "%" ? 100 : Number.MIN_VALUE);
    const bars = rows.map((row, at) =>
      svg(
        "g",
        { class: "bar", transform: `translate(0 ${pitch * at})`, onclick: () => this.view.choose(row) },
        svg("text", { y: 15 }, series[at].line.label),
        svg("text", { class: "halo amount", x: width, y: 15, "text-anchor": "end" }, writtenAt(column, row)),
        svg("rect", { class: "track", y: 19, height: 6, width }),
        svg("rect", { y: 19, height: 6, width: (width * Math.max(values[at], 0)) / longest }),
      ),
    );
    return svg("svg", { width, height: pitch * bars.length + 4 }, bars);
  }

  listen(picture, x, floor, column) {
    const band = picture.appendChild(svg("rect", { class: "zoom", y: MARGIN.top, height: floor - MARGIN.top }));
    let anchor = null;
    const pointerOf = (event) => {
      const box = picture.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    };
    const endDrag = () => {
      anchor = null;
      band.setAttribute("width", 0);
    };
    picture.onpointerdown = (event) => ([anchor] = pointerOf(event));
    picture.onpointermove = (event) => {
      const [left, top] = pointerOf(event);
      if (anchor !== null) filled(band, { x: Math.min(anchor, left), width: Math.abs(left - anchor) }, []);
      this.view.hover(this.nearest(left, top), column, event);
    };
    picture.onpointerleave = () => {
      endDrag();
      this.view.hover(null);
    };
    picture.onpointerup = (event) => {
      const [left, top] = pointerOf(event);
      const [start, spot] = [anchor ?? left, this.nearest(left, top)];
      endDrag();
      if (Math.abs(left - start) > 8) this.view.zoomTo(extent([start, left].map(x.valueOf)));
      else if (spot) this.view.choose(spot.row);
    };
  }

  nearest(left, top) {
    let [best, least] = [null, 40];
    for (const spot of this.spots) {
      const distance = Math.hypot(spot.x - left, spot.y - top);
      if (distance < least) [best, least] = [spot, distance];
    }
    return best;
  }

  showChosen() {
    const spot = this.spots.find(({ row }) => row === this.view.chosen);
    filled(this.ring, spot ? { cx: spot.x, cy: spot.y, display: "inline" } : { display: "none" }, []);
  }
}
