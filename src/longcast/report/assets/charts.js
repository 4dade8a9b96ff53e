// A plot as a live chart, with its values on hover or tap.

const STROKES = {
  actual: { colour: "--ink", width: 1.5 },
  forecast: { colour: "--accent", width: 2.25 },
  low: { colour: "--accent", width: 0 },
  high: { colour: "--accent", width: 0 },
  other: { colour: "--other", width: 1.5, dash: [3, 4] },
  ...Object.fromEntries([0, 1, 2, 3, 4, 5, 6, 7].map((rank) => [`input${rank}`, { colour: `--input${rank}`, width: 2 }])),
};
const SUFFIXES = [[1e12, "tn"], [1e9, "bn"], [1e6, "m"], [1e3, "k"]];
const TICK_WIDTH = 62; // pixels for each label of time
const charts = new Set();

function colour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(name).trim();
}

// As axis_labels in wording.py.
function axisLabels(ticks) {
  const largest = Math.max(...ticks.map(Math.abs));
  const spacing = ticks.length > 1 ? ticks[1] - ticks[0] : largest;
  const [size, suffix] = SUFFIXES.find(([size]) => largest >= Math.max(size, 1e5) && spacing >= size / 100) ?? [1, ""];
  let decimals = 0;
  while (decimals < 12 && Math.abs((spacing / size).toFixed(decimals) - spacing / size) > 1e-3 * (spacing / size)) decimals++;
  return ticks.map((tick) => (tick ? formatted(tick / size, decimals) + suffix : "0"));
}

function legend(plot) {
  const named = plot.lines.filter((line) => line.style in STROKES && line.style !== "high");
  const keys = named.map((line) => element("span", {}, element("i", { className: `lc-${line.style}` }), line.name));
  return element("p", { className: "lc-legend" }, keys);
}

function series(line, values) {
  const { colour: name, width, dash } = STROKES[line.style];
  const alone = values.flatMap((value, step) => (value !== null && values[step - 1] == null && values[step + 1] == null ? [step] : []));
  return {
    stroke: () => colour(name),
    width,
    dash: dash?.map((length) => length * devicePixelRatio),
    points: { show: false, filter: alone.length ? alone : null, size: width ? 7 : 4, fill: () => colour(name) },
  };
}

// Returns the chart's element, which draws itself once it has a width.
function chart(data, plot, height) {
  const axis = data.axes[plot.axis];
  const lines = plot.lines.filter((line) => line.style in STROKES);
  const first = Math.min(...lines.map((line) => line.start));
  const last = Math.max(...lines.map((line) => line.start + line.values.length - 1));
  const tracks = lines.map((line) => axis.x.map((_, step) => valueAt(line, step)));
  const edges = ["high", "low"].map((style) => lines.findIndex((line) => line.style === style) + 1);
  const tip = element("div", { className: "tip", hidden: true });
  const holder = element("div", { className: "chart" }, tip);
  const margin = 0.02 * (axis.x[last] - axis.x[first]) || 0.01;

  function ticks(live) {
    const room = (live.width - 60) / TICK_WIDTH;
    return axis.ticks.findLast(([places]) => places.length <= room) ?? axis.ticks[0];
  }

  function showValues(live) {
    const step = live.cursor.idx;
    const rows = step == null ? [] : readings(lines, step).filter(([, text]) => text !== null);
    tip.hidden = !rows.length;
    if (tip.hidden) return;
    const pairs = rows.map((row) => element("p", {}, row.map((text) => element("span", {}, text))));
    tip.replaceChildren(element("strong", {}, axis.labels[step]), ...pairs);
    const at = live.over.offsetLeft + live.valToPos(axis.x[step], "x");
    tip.style.left = `${Math.max(at > live.width / 2 ? at - tip.offsetWidth - 14 : Math.min(at + 14, live.width - tip.offsetWidth), 0)}px`;
  }

  const labelled = { stroke: () => colour("--quiet"), font: `12px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false } };
  const options = {
    height,
    padding: [10, 30, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { size: 7 } },
    scales: {
      x: { time: false, range: [axis.x[first] - margin, axis.x[last] + margin] },
      y: { range: (_, low, high) => uPlot.rangeNum(low > 0 && low < high / 2 ? 0 : low, high, 0.05, true) },
    },
    axes: [
      {
        ...labelled,
        size: 42,
        lineGap: 1.25,
        grid: { show: false },
        splits: (live) => ticks(live)[0].map((step) => axis.x[step]),
        values: (live) => ticks(live)[1],
      },
      {
        ...labelled,
        space: height < 200 ? 20 : 28,
        size: (_, labels) => 16 + 7 * Math.max(3, ...(labels ?? []).map((label) => label.length)),
        grid: { stroke: () => colour("--rule"), width: 1 },
        values: (_, levels) => axisLabels(levels),
      },
    ],
    series: [{}, ...lines.map((line, place) => series(line, tracks[place]))],
    bands: edges[0] ? [{ series: edges, fill: () => `${colour("--accent")}30` }] : [],
    hooks: { setCursor: [showValues] },
  };

  let live;
  const watcher = new ResizeObserver(() => {
    const width = holder.clientWidth;
    if (!holder.isConnected) {
      watcher.disconnect();
      charts.delete(live);
      live?.destroy();
    } else if (width && live) {
      if (width !== live.width) live.setSize({ width, height });
    } else if (width) {
      charts.add((live = new uPlot({ ...options, width }, [axis.x, ...tracks], holder)));
      for (const touch of ["pointerdown", "pointermove"]) {
        live.over.addEventListener(touch, (event) => live.setCursor({ left: event.offsetX, top: event.offsetY }));
      }
    }
  });
  holder.style.minHeight = `${height}px`;
  watcher.observe(holder);
  return holder;
}

// A canvas does not follow the style sheet, so it is drawn again when the colours change.
for (const query of ["(prefers-color-scheme: dark)", "print"]) {
  matchMedia(query).addEventListener("change", () => charts.forEach((live) => live.redraw(true, true)));
}
