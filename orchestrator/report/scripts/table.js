// The table of the points in view, and its export.

const PAGE_ROWS = 15;

class PointTable {
  constructor(view) {
    const { curves } = view;
    const places = ["node", "gpu"].filter((name) => DATA.facets.includes(name));
    const wanted = [curves.x, "footprint", "launch", ...places, ...DATA.headlines, "time_ns", "noise_pct", "cache_state", "timed"];
    Object.assign(this, { view, curves, names: [...new Set(wanted)].filter((name) => curves.columns.has(name)) });
    const heading = (name) => html("button", { onclick: () => this.sortBy(name) }, curves.quantities.get(name)?.title ?? name);
    this.headings = this.names.map((name) => html("th", {}, heading(name)));
    this.body = html("tbody", { onkeydown: (event) => this.step(event) });
    byId("table").append(html("thead", {}, html("tr", {}, html("th", {}, "curve"), this.headings)), this.body);
    byId("previous").onclick = () => this.turnTo(this.first - PAGE_ROWS);
    byId("next").onclick = () => this.turnTo(this.first + PAGE_ROWS);
    byId("export").onclick = () => save(csvOf(curves, this.rows));
  }

  show(rows) {
    const [name, isDown] = [this.view.state.get("sort"), this.view.state.get("down")];
    const compare = (a, b) => (a === null) - (b === null) || (isDown ? -1 : 1) * ((a > b) - (a < b));
    this.rows = [...rows].sort((a, b) => compare(this.curves.valueAt(name, a), this.curves.valueAt(name, b)));
    this.headings.forEach((each, at) => (each.ariaSort = this.names[at] !== name ? null : isDown ? "descending" : "ascending"));
    this.turnTo(0);
  }

  sortBy(name) {
    const { state } = this.view;
    state.set({ sort: name, down: state.get("sort") === name && !state.get("down") ? 1 : null });
    this.show(this.rows);
  }

  turnTo(first) {
    const { curves } = this;
    this.first = first;
    const rows = this.rows.slice(first, first + PAGE_ROWS);
    const tag = (row) => html("span", { class: "tag failed", title: curves.valueAt("failed_checks", row) }, "failed check");
    const line = (row) =>
      html(
        "tr",
        { "data-row": row, onclick: () => this.view.choose(row, byId("points")) },
        html("td", {}, html("button", {}, curves.labels[curves.line[row]]), curves.isSuspect(row) ? [" ", tag(row)] : []),
        this.names.map((name) => html("td", {}, curves.textAt(name, row))),
      );
    this.body.replaceChildren(...rows.map(line));
    const [from, to, total] = [first + Math.min(1, rows.length), first + rows.length, this.rows.length].map(whole);
    byId("page").textContent = `${from} to ${to} of the ${total} in view`;
    byId("previous").disabled = first === 0;
    byId("next").disabled = first + PAGE_ROWS >= this.rows.length;
    this.showChosen();
  }

  showChosen() {
    for (const line of this.body.rows) line.ariaCurrent = Number(line.dataset.row) === this.view.chosen ? "true" : null;
  }

  // The arrow keys choose the row above or below, across pages.
  step(event) {
    const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const at = this.first + event.target.closest("tr").sectionRowIndex + move;
    if (this.rows[at] === undefined) return;
    event.preventDefault();
    this.turnTo(at - (at % PAGE_ROWS));
    const button = this.body.rows[at % PAGE_ROWS].querySelector("button");
    button.focus();
    button.click();
  }
}

function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet runs text that begins like a formula, unless an apostrophe comes first.
  const text = /^[\t\r\n]|^\s*[=+\-@＝＋－＠]/.test(value) ? `'${value}` : value;
  return `"${text.replaceAll('"', '""')}"`;
}

function csvOf(curves, rows) {
  const records = [DATA.stored, ...rows.map((row) => DATA.stored.map((name) => curves.valueAt(name, row)))];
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
