// Unpacking the page's numbers, and writing them out again as text and as a file. packing.py is the other end.

async function unpack() {
  const text = atob(document.getElementById("data").textContent);
  const bytes = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) bytes[place] = text.charCodeAt(place);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Children that are strings become text, and never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter((child) => child != null));
  return made;
}

function valueAt(line, step) {
  const value = line.values[step - line.start];
  return value == null ? null : value / 10 ** line.kept;
}

const formats = [];

function formatted(value, decimals) {
  decimals = Math.min(decimals, 20);
  formats[decimals] ??= new Intl.NumberFormat("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
  return formats[decimals].format(value).replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

// The name and the text of each line at one step. The two edges of the range make one text.
function readings(lines, step) {
  const text = (line) => formatted(valueAt(line, step), line.shown);
  return lines
    .filter((line) => !["filed", "high"].includes(line.style))
    .map((line) => {
      if (valueAt(line, step) === null) return [line.name, null];
      if (line.style === "low") return [line.name, `${text(line)} to ${text(lines.find((own) => own.style === "high"))}`];
      if (!line.style.startsWith("input")) return [line.name, text(line)];
      const note = line.notes ? ` (${line.notes[step - line.start]})` : "";
      return [line.name, `${valueAt(line, step) > 0 ? "+" : ""}${text(line)}${note}`];
    });
}

function forecastSteps(plot) {
  const forecast = plot?.lines.find((line) => line.style === "forecast");
  return forecast ? forecast.values.flatMap((value, place) => (value === null ? [] : [forecast.start + place])) : [];
}

// A spreadsheet would run a text that starts like a formula.
function csvText(text) {
  const safe = /^\s*[=@+-]/.test(text) && Number.isNaN(Number(text)) ? `'${text}` : text;
  return /[",\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function download(data, listing) {
  const dated = data.kind === "backtest" ? [] : ["cutoff"];
  const rows = [[...listing.ids, data.time, ...dated, "target", ...data.columns.map(([name]) => name)].map(csvText)];
  for (const entry of listing.entries) {
    const lines = data.columns.map(([, column]) => entry.plot?.lines.find((line) => line.column === column));
    for (const step of forecastSteps(entry.plot)) {
      const names = [...entry.ids, data.axes[entry.plot.axis].stamps[step], ...dated.map(() => entry.cutoff), entry.target];
      rows.push([...names.map(csvText), ...lines.map((line) => (line ? (valueAt(line, step) ?? "") : ""))]);
    }
  }
  // Without the first mark, Excel takes UTF-8 for a code page.
  const file = new Blob(["\ufeff", rows.map((row) => row.join(",")).join("\n"), "\n"], { type: "text/csv" });
  element("a", { href: URL.createObjectURL(file), download: `${data.kind}.csv` }).click();
}
