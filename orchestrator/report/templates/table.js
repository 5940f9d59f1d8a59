// The table of points, and its export.

const PAGE_ROWS = 15;

class PointTable {
  constructor(choose) {
    const places = ["node", "gpu"].filter((name) => DATA.facets.includes(name));
    const wanted = [DATA.x, "footprint", "launch", ...places, ...DATA.headlines, "time_ns", "noise_pct", "cache_state", "timed"];
    Object.assign(this, { choose, names: [...new Set(wanted)].filter((name) => COLUMNS.has(name)), order: null });
    byId("previous").onclick = () => this.turnTo(this.first - PAGE_ROWS);
    byId("next").onclick = () => this.turnTo(this.first + PAGE_ROWS);
    byId("export").onclick = () => save(csvOf(this.rows));
  }

  show(rows) {
    this.rows = rows;
    if (this.order) {
      const { name, sign } = this.order;
      const compare = (a, b) => (a === null) - (b === null) || sign * ((a > b) - (a < b));
      rows.sort((a, b) => compare(valueAt(name, a), valueAt(name, b)));
    }
    this.turnTo(0);
  }

  sortBy(name) {
    this.order = { name, sign: this.order?.name === name ? -this.order.sign : 1 };
    this.show(this.rows);
  }

  turnTo(first) {
    this.first = first;
    const rows = this.rows.slice(first, first + PAGE_ROWS);
    const heading = (name) => {
      const arrow = this.order?.name !== name ? "" : this.order.sign > 0 ? " ↑" : " ↓";
      return html("th", { onclick: () => this.sortBy(name) }, (QUANTITIES.get(name)?.title ?? name) + arrow);
    };
    const line = (row) =>
      html(
        "tr",
        { onclick: () => this.choose(row) },
        html("td", {}, LINES[DATA.line[row]].label, " ", checkTag(row)),
        this.names.map((name) => html("td", {}, writtenAt(name, row))),
      );
    byId("table").replaceChildren(html("tr", {}, html("th", {}, "curve"), this.names.map(heading)), ...rows.map(line));
    const [from, to, total] = [first + Math.min(1, rows.length), first + rows.length, this.rows.length].map(WHOLE.format);
    byId("page").textContent = `${from} to ${to} of ${total}, under the filters above`;
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_ROWS >= this.rows.length;
  }
}

function checkTag(row) {
  const title = valueAt("failed_checks", row);
  return title ? html("span", { class: "tag failed", title }, "failed check") : "";
}

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet runs text that begins like a formula, unless an apostrophe comes first.
  const text = /^[\t\r\n]|^\s*[=+\-@＝＋－＠]/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function csvOf(rows) {
  const names = [...COLUMNS.keys()];
  const records = [names, ...rows.map((row) => names.map((name) => valueAt(name, row)))];
  return records.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
}

function save(csv) {
  // MLflow shows artifacts in a sandbox that drops downloads without a word.
  if (window.top !== window) {
    byId("csv").hidden = false;
    Object.assign(byId("csv").querySelector("textarea"), { value: csv }).select();
    return;
  }
  const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
  html("a", { href, download: `${DATA.id}.csv` }).click();
}
