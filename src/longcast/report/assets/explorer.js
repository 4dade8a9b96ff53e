// The table of series: searching, sorting and paging its rows, and showing the one that is chosen.

const PAGE_ROWS = 12;
const PRINTED_ROWS = 400;

function details(data, entry) {
  const name = [...entry.ids, ...(data.wholes.length > 1 || !entry.ids.length ? [entry.target] : [])].join(" · ");
  const parts = [element("h3", {}, name), element("p", {}, entry.facts.join(" "))];
  const forecast = entry.plot ? [legend(entry.plot), chart(data, entry.plot, 220), numbers(data, entry)] : [];
  const why = entry.reasons.length ? [element("h4", {}, "What moves it"), element("ul", {}, entry.reasons.map((reason) => element("li", {}, reason)))] : [];
  if (entry.effects) why.push(legend(entry.effects), chart(data, entry.effects, 170));
  return data.kind === "explanation" && why.length ? [...parts, ...why, element("h4", {}, "The forecast"), ...forecast] : [...parts, ...forecast, ...why];
}

function numbers(data, entry) {
  const steps = forecastSteps(entry.plot);
  const rows = steps.map((step) => readings(entry.plot.lines, step));
  const filled = (rows[0] ?? []).map((_, column) => rows.some((row) => row[column][1] !== null));
  const cells = (tag, texts) => element("tr", {}, texts.map((text) => element(tag, {}, text ?? "–")));
  const kept = (row, part) => (row ?? []).filter((_, column) => filled[column]).map((pair) => pair[part]);
  const head = cells("th", [data.step[0].toUpperCase() + data.step.slice(1), ...kept(rows[0], 0)]);
  const body = rows.map((row, place) => cells("td", [data.axes[entry.plot.axis].labels[steps[place]], ...kept(row, 1)]));
  const table = element("table", { className: "numbers" }, element("thead", {}, head), element("tbody", {}, body));
  return element("div", { className: "scroll" }, table);
}

class Explorer {
  constructor(data, section) {
    this.data = data;
    this.section = section;
    this.search = section.querySelector("input");
    [this.grouping, this.target, this.flag] = section.querySelectorAll("select");
    this.listings = [...section.querySelectorAll(".listing")].map((box, place) => ({
      box,
      rows: [...box.querySelector("tbody").rows].map((row, rank) => {
        const entry = data.listings[place].entries[rank];
        return { row, entry, name: entry.ids.join(" · ") || entry.target };
      }),
    }));
    this.order = { column: 1, sign: -1 };
    this.pageRows = PAGE_ROWS;
    this.listen();
    this.refresh();
    section.classList.add("ready");
  }

  get listing() {
    return this.listings[this.grouping.value];
  }

  listen() {
    for (const control of [this.search, this.grouping, this.target, this.flag]) {
      control.addEventListener("input", () => this.refresh());
    }
    this.section.querySelector("[name=back]").onclick = () => this.turnTo(this.page - 1);
    this.section.querySelector("[name=on]").onclick = () => this.turnTo(this.page + 1);
    for (const { box } of this.listings) {
      box.querySelector("thead").onclick = (event) => this.sortBy(event.target.closest("th").cellIndex);
      box.querySelector("tbody").onclick = (event) => this.pick(event.target.closest("tr"));
      box.querySelector("tbody").onkeydown = (event) => event.key === "Enter" && this.pick(event.target);
    }
  }

  sortBy(column) {
    this.order = { column, sign: column === this.order.column ? -this.order.sign : column ? -1 : 1 };
    this.refresh();
  }

  // Finds the rows that match the controls, and shows the one that was chosen, or else the first.
  refresh() {
    const words = this.search.value.toLowerCase().split(/\s+/);
    const matches = ({ row, entry, name }) =>
      words.every((word) => name.toLowerCase().includes(word)) &&
      (this.target.hidden || entry.target === this.target.value) &&
      (!this.flag.value || row.classList.contains(this.flag.value));
    const { column, sign } = this.order;
    const names = new Intl.Collator("en", { numeric: true });
    const key = ({ entry }) => entry.keys[column - 1] ?? sign * Infinity; // a row with no figure comes last
    this.found = this.listing.rows.filter(matches);
    this.found.sort((one, other) => sign * (column ? key(one) - key(other) || 0 : names.compare(one.name, other.name)));
    for (const { box } of this.listings) {
      box.hidden = box !== this.listing.box;
      box.querySelectorAll("thead th").forEach((heading, place) => {
        heading.ariaSort = place !== column ? null : sign > 0 ? "ascending" : "descending";
      });
    }
    this.turnTo(0);
    const exact = this.found.find(({ name }) => name.toLowerCase() === this.search.value.trim().toLowerCase());
    this.show(exact ?? this.found[0]);
  }

  turnTo(page) {
    this.page = page;
    const [start, count] = [page * this.pageRows, this.found.length];
    const shown = this.found.slice(start, start + this.pageRows);
    this.listing.box.querySelector("tbody").replaceChildren(...shown.map(({ row }) => Object.assign(row, { tabIndex: 0 })));
    const [first, last, all] = [start + 1, start + shown.length, count].map((value) => formatted(value, 0));
    this.section.querySelector(".pager span").textContent = count ? `${first} to ${last} of ${all}` : "No series matches.";
    this.section.querySelector("[name=back]").disabled = page === 0;
    this.section.querySelector("[name=on]").disabled = start + shown.length >= count;
  }

  pick(row) {
    this.show(this.found.find((own) => own.row === row));
    const [panel, finder] = ["#chosen", ".finder"].map((part) => this.section.querySelector(part));
    if (panel.offsetTop > finder.offsetTop) panel.scrollIntoView({ behavior: "smooth" }); // on a phone it lies below
  }

  show(chosen) {
    if (chosen === this.chosen) return;
    this.chosen?.row.removeAttribute("aria-current");
    chosen?.row.setAttribute("aria-current", "true");
    this.chosen = chosen;
    this.section.querySelector("#chosen").replaceChildren(...(chosen ? details(this.data, chosen.entry) : []));
  }

  // Lists one target's series that have this flag, and shows the one at this place, if any.
  follow({ flag, target }, place) {
    Object.assign(this.search, { value: "" });
    [this.grouping.value, this.target.value, this.flag.value] = ["0", target, flag];
    this.refresh();
    if (place === undefined) return;
    this.show(this.listing.rows[place]);
    this.turnTo(Math.floor(this.found.indexOf(this.chosen) / this.pageRows));
  }

  setPrinting(printing) {
    this.pageRows = printing ? PRINTED_ROWS : PAGE_ROWS;
    this.turnTo(0);
  }
}
