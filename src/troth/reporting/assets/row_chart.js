// Draws one object's boxes or spans in an expanded table row. page.html puts this file in one module with
// data_table.js. build_row_chart_template in truth/report/annotation_plots.py supplies the styles.
const SPAN_ROW_HEIGHT = 22; // pixels
const MAX_SOURCE_NAME_LENGTH = 40;

// Escapes HTML tags, TeX delimiters and template placeholders, which Plotly would interpret in user text.
function escapePlotlyMarkup(text) {
  return text.replace(/[&<>${]/g, (character) => `&#${character.charCodeAt(0)};`);
}

// Returns each row of a decoded detail table as its cells by column title, and a hover text.
function listShapeRows({ columns, rowCount }, coordinates) {
  return Array.from({ length: rowCount }, (_, rowIndex) => ({
    cells: Object.fromEntries(columns.map(({ title, cells }) => [title, cells[rowIndex]])),
    hoverText: columns
      .filter(({ title, cells }) => !coordinates.includes(title) && cells[rowIndex] !== null)
      .map(({ title, cells, formatCell }) => escapePlotlyMarkup(`${title}: ${formatCell(cells[rowIndex]).slice(0, 90)}`))
      .join("<br>"),
  }));
}

// Returns `style` with a rectangle for each box, or a segment at the height `spanY` for each span.
function buildShapeTrace(style, rows, coordinates, spanY) {
  const trace = { ...structuredClone(style), x: [], y: [], hovertext: [] };
  for (const { cells, hoverText } of rows) {
    const values = coordinates.map((title) => cells[title] ?? null);
    if (values.includes(null)) continue; // the source marked nothing
    const [left, top, right, bottom] = values;
    const isBox = values.length === 4;
    const x = isBox ? [left, right, right, left, left] : values;
    trace.x.push(...x, null); // Plotly breaks a line at a null point
    trace.y.push(...(isBox ? [top, top, bottom, bottom, top] : [spanY, spanY]), null);
    trace.hovertext.push(...x.map(() => hoverText), "");
  }
  return trace;
}

// Returns the elements of the chart, which is drawn once the caller has inserted them.
function buildRowChart({ coordinates, partTitle, markTitle, partStyles, sourceStyles, layout: sharedLayout }, tables) {
  const [parts, marks] = [partTitle, markTitle].map((title) =>
    listShapeRows(tables.find((table) => table.title === title), coordinates),
  );
  const sources = [...new Set(marks.map(({ cells }) => cells.Source))];
  const names = sources.map((source) => escapePlotlyMarkup(source.slice(0, MAX_SOURCE_NAME_LENGTH)));
  const layers = [
    [partStyles[0], parts.filter(({ cells }) => cells.Accepted)],
    [partStyles[1], parts.filter(({ cells }) => !cells.Accepted)],
    ...sources.map((source, index) => [
      { ...sourceStyles[index % sourceStyles.length], name: names[index] },
      marks.filter(({ cells }) => cells.Source === source),
    ]),
  ];
  const traces = layers
    .map(([style, rows], index) => buildShapeTrace(style, rows, coordinates, index))
    .filter(({ x }) => x.length);
  if (!traces.length) return [];

  const hasBoxes = coordinates.length === 4;
  const layout = { ...structuredClone(sharedLayout), showlegend: hasBoxes };
  if (matchMedia("(hover: none)").matches) layout.dragmode = false; // dragging must scroll the page
  if (!hasBoxes) {
    const ticktext = [...layout.yaxis.ticktext, ...names];
    Object.assign(layout.yaxis, { ticktext, tickvals: [...ticktext.keys()], range: [ticktext.length - 0.5, -0.5] });
    layout.height += SPAN_ROW_HEIGHT * sources.length;
  }
  const notes = ["Drag to zoom, and double-click to zoom out."];
  if (hasBoxes) notes.push("Click a name to hide its boxes, or double-click it to show only them.");
  if (tables.some(({ rowCount, totalCount }) => rowCount < totalCount)) notes.push("Not every mark is shown.");
  const container = createElement("div", { className: "row-chart", role: "img", ariaLabel: "Marks and candidates" });
  container.style.height = `${layout.height}px`;
  queueMicrotask(() => Plotly.newPlot(container, traces, layout, { responsive: true, displayModeBar: false, showTips: false }));
  return [createElement("p", { textContent: notes.join(" ") }), container];
}
