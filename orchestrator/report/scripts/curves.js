// A sweep's rows, as curves.py packs them, and the chart of one of their columns.

const extent = (values) =>
  values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);

function evenly(items, most) {
  if (items.length <= most) return items;
  return Array.from({ length: most }, (_, at) => items[Math.round((at * (items.length - 1)) / (most - 1 || 1))]);
}

// Up to `most` items in their order: those that matter, and others evenly spaced.
function atMost(items, most, matters) {
  if (items.length <= most) return items;
  const first = evenly(items.filter(matters), most);
  const kept = new Set([...first, ...evenly(items.filter((item) => !matters(item)), most - first.length)]);
  return items.filter((item) => kept.has(item));
}

class Curves {
  constructor(packed) {
    Object.assign(this, packed);
    this.columns = new Map(packed.columns.map((column) => [column.name, column]));
    this.quantities = new Map(packed.quantities.map((each) => [each.column, each]));
    this.marks = new Map(packed.marks);
    this.quoted = new Set(packed.quoted);
    this.lines = packed.labels.map((label, index) => ({ label, index, order: index, rows: [], failures: packed.failures[index] }));
    packed.line.forEach((line, row) => this.lines[line].rows.push(row));
  }

  valueAt(name, row, field = "values") {
    const column = this.columns.get(name);
    return column?.[field]?.[column.codes?.[row] ?? (column.values.length > 1 ? row : 0)] ?? null;
  }

  // Python has written the results. Counters and parameters are shown whole.
  textAt(name, row) {
    const value = this.valueAt(name, row);
    if (value === null) return "-";
    return this.valueAt(name, row, "texts") ?? (typeof value === "number" ? whole(value) : String(value));
  }

  // Along the x axis: "4 MiB", or "size 256".
  placeOf(row, names = [this.x]) {
    const known = [...new Set(names)].filter((name) => this.valueAt(name, row) !== null);
    return known.map((name) => (name === "footprint" ? "" : `${name} `) + this.textAt(name, row)).join(", ");
  }

  isSuspect(row) {
    return this.valueAt("failed_checks", row) !== null;
  }

  barChart(lines, column, most) {
    const rows = lines.flatMap((line) => line.rows).filter((row) => this.valueAt(column, row) !== null);
    const bars = atMost(rows, most, (row) => this.quoted.has(row) || this.isSuspect(row)).map((row) => ({
      row,
      label: [this.labels[this.line[row]], this.placeOf(row)].filter(Boolean).join(", "),
      value: this.valueAt(column, row),
      text: this.textAt(column, row),
      is_suspect: this.isSuspect(row),
      is_quoted: this.quoted.has(row),
    }));
    const note = bars.length < rows.length ? `${bars.length} of ${whole(rows.length)} points` : "";
    return bars.length ? { kind: "bars", bars, note, is_share: this.quantities.get(column).axis.is_share } : null;
  }

  // A point is [x, y, row]. One with no y is a gap, where a line would suggest a value.
  lineChart(lines, column, [low, high], wantsLog) {
    const pointOf = (row) => [this.valueAt(this.x, row), this.valueAt(column, row), row];
    const placed = lines.map((line) => ({ ...line, points: line.rows.map(pointOf).filter(([x]) => x !== null) }));
    const drawn = placed.filter(({ points }) => points.some(([, y]) => y !== null));
    if (!drawn.length) return null;
    const points = drawn.flatMap((line) => line.points).filter(([, y]) => y !== null);
    const failures = [...new Set(drawn.flatMap((line) => line.failures))];
    const models = new Set(points.map(([, , row]) => this.valueAt("gpu_model", row)));
    const withGaps = ({ points, failures }) =>
      failures.length ? [...points, ...failures.map((x) => [x, null])].sort(([a], [b]) => a - b) : points;
    return {
      kind: "lines",
      x: { ...this.x_axis, low, high },
      y: { ...this.quantities.get(column).axis, log_base: wantsLog === null ? null : 10 * wantsLog },
      series: drawn.map((line) => ({ label: line.label, order: line.order, style: "line", points: withGaps(line) })),
      crosses: points.filter(([, , row]) => this.isSuspect(row)),
      failures,
      marks: this.x === "footprint" && models.size === 1 ? (this.marks.get([...models][0]) ?? []) : [],
    };
  }
}
