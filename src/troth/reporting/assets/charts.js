// Draws the charts. page.html puts this file in one module with scatter_3d.js, which defines drawScatter3d.
const isTouchDevice = matchMedia("(hover: none)").matches;
const PLOTLY_CONFIG = {
  responsive: true,
  displaylogo: false,
  showTips: false,
  displayModeBar: isTouchDevice ? false : "hover",
  modeBarButtons: [["resetScale2d"]],
};
const GLYPH_BY_SYMBOL = { square: "■", diamond: "◆", cross: "✚", x: "✖", star: "★", "triangle-up": "▲", "triangle-down": "▼" };
const CHARACTER_BY_ENTITY = { lt: "<", gt: ">", amp: "&", "#36": "$", "#123": "{" };

// Reverses the escaping of plots.format_label. A trace name contains entities but no tags.
function unescapeTraceName(name) {
  return name.replace(/&(lt|gt|amp|#36|#123);/g, (_, entity) => CHARACTER_BY_ENTITY[entity]);
}

// Inserts an HTML legend before `container`, because Plotly's legend wraps badly in a narrow viewport.
function addLegend(container, traces) {
  const namedTraces = traces.filter((trace) => trace.name);
  if (namedTraces.length < 2) return;
  const legend = Object.assign(document.createElement("p"), { className: "legend" });
  for (const { name, type, marker } of namedTraces) {
    const glyph = document.createElement("i");
    glyph.textContent = GLYPH_BY_SYMBOL[type === "bar" ? "square" : marker.symbol] ?? "●";
    glyph.style.color = marker.color;
    legend.appendChild(document.createElement("span")).append(glyph, unescapeTraceName(name));
  }
  container.before(legend);
}

function drawChart(container, traces, layout) {
  if (layout.scene) return drawScatter3d(container, traces);
  // On a touch device, dragging must scroll the page and not zoom the chart.
  const dragmode = isTouchDevice ? false : "zoom";
  return Plotly.newPlot(container, traces, { ...layout, showlegend: false, dragmode }, PLOTLY_CONFIG);
}

// Each chart is drawn in a separate task, so that the page stays responsive.
const drawPromises = [...document.querySelectorAll(".plot")].map((container) => {
  const { data: traces, layout } = JSON.parse(container.nextElementSibling.textContent);
  addLegend(container, traces);
  return new Promise((resolve) => setTimeout(resolve)).then(() => drawChart(container, traces, layout));
});
Promise.all(drawPromises).finally(() => (document.body.dataset.drawn = "yes"));

// Plotly cannot redraw during print layout, so each SVG gets a viewBox and the style sheet scales it.
addEventListener("beforeprint", () => {
  for (const svg of document.querySelectorAll(".plot .main-svg")) {
    const width = svg.getAttribute("width");
    const height = svg.getAttribute("height");
    svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    svg.closest(".plot").style.setProperty("--width", width);
    svg.closest(".plot").style.setProperty("--height", height);
  }
});
addEventListener("afterprint", () => {
  for (const svg of document.querySelectorAll(".plot .main-svg")) svg.removeAttribute("viewBox");
});
