// Search, sorting, pagination and expandable rows for each data table. data_table.py defines the JSON format.
// Cell values are user text, so they are assigned only through textContent.

// A table with more rows than this prints only its first page.
const MAX_PRINTED_ROWS = 100;
const collator = new Intl.Collator("en", { numeric: true });

function createElement(tagName, properties) {
  return Object.assign(document.createElement(tagName), properties);
}

function formatCount(count) {
  return count.toLocaleString("en");
}

// Normalizes Unicode compatibility forms, letter case and quotation marks.
function normalizeSearchText(text) {
  return text.normalize("NFKC").toLowerCase().replace(/[‘’ʼ]/g, "'").replace(/[“”]/g, '"');
}

// Returns a column's cells with their formatter, comparator and CSS class.
// `key` is the title with a type prefix: "%" for shares, "#" for ids and ":" otherwise.
function buildColumn([key, cells]) {
  const values = cells.filter((cell) => cell !== null);
  const hasNumberType = typeof values[0] === "number";
  const isShare = key.startsWith("%");
  const formatOptions = isShare
    ? { style: "percent", minimumFractionDigits: 1 }
    : { minimumFractionDigits: values.every(Number.isInteger) ? 0 : 3 };
  const numberFormat = new Intl.NumberFormat("en", { ...formatOptions, signDisplay: "negative" });
  const isAllNearZero = hasNumberType && values.every((value) => Math.abs(value) < 0.01);

  function formatCell(cell) {
    if (cell === null) return "";
    if (typeof cell === "boolean") return cell ? "yes" : "no";
    if (!hasNumberType) return cell;
    // Only exactly 0 and 1 are displayed as 0% and 100%.
    if (isShare && cell > 0 && cell < 0.0005) return "<0.1%";
    if (isShare && cell >= 0.9995 && cell < 1) return ">99.9%";
    const magnitude = Math.abs(cell);
    const needsExponent = !isShare && (magnitude >= 1e12 || (magnitude > 0 && isAllNearZero));
    return needsExponent ? cell.toExponential(1) : numberFormat.format(cell);
  }

  // Ids and claimed values are serialized as strings. If all of them parse as numbers, they sort numerically.
  const isNumeric = values.every((value) => Number.isFinite(Number(value)));
  const isRightAligned = hasNumberType || (isNumeric && values.some((value) => String(value).includes(".")));
  const hasLongText = values.some((value) => value.length > 28);
  return {
    title: key.slice(1),
    isId: key.startsWith("#"),
    isText: key === ":Text",
    cells,
    formatCell,
    compareCells: (a, b) => (isNumeric && Number(a) - Number(b)) || collator.compare(a, b),
    className: isRightAligned ? "number" : hasLongText ? "long" : "",
    isDescendingByDefault: typeof values[0] !== "string",
  };
}

function appendCells(rowElement, columns, rowIndex) {
  for (const { title, cells, formatCell, className, isText } of columns) {
    const cellElement = Object.assign(rowElement.insertCell(), { textContent: formatCell(cells[rowIndex]), className });
    cellElement.classList.toggle("text", isText);
    cellElement.dataset.title = title;
  }
}

// Returns the elements that show the details of the row `parentIndex`.
function buildDetailElements({ rows: parentCount, most: maxRowsPerParent, tables, chart }, parentIndex) {
  if (parentIndex >= parentCount) {
    return [createElement("p", { textContent: "The page has no room for this row's details. troth explain shows them." })];
  }
  const rowTables = tables.map((table) => decodeDetailTable(table, parentIndex, maxRowsPerParent));
  const tableElements = rowTables.filter(({ rowCount }) => rowCount).flatMap(buildDetailTable);
  return chart ? [...buildRowChart(chart, rowTables), ...tableElements] : tableElements;
}

// Returns the rows of one detail table that belong to `parentIndex`, as columns.
// The rows are sorted by parent and truncated to `maxRowsPerParent`; `rowCounts` are the counts before truncation.
function decodeDetailTable({ title, sizes: rowCounts, columns: encodedColumns, prose: isParagraph }, parentIndex, maxRowsPerParent) {
  const offset = rowCounts.slice(0, parentIndex).reduce((sum, count) => sum + Math.min(count, maxRowsPerParent), 0);
  const totalCount = rowCounts[parentIndex];
  const rowCount = Math.min(totalCount, maxRowsPerParent);
  const columns = Object.entries(encodedColumns).map(([key, [values, codes]]) =>
    buildColumn([key, codes.slice(offset, offset + rowCount).map((code) => values[code])]),
  );
  return { title, columns, rowCount, totalCount, isParagraph };
}

// Returns a paragraph, or a heading and a table.
function buildDetailTable({ title, columns, rowCount, totalCount, isParagraph }) {
  if (isParagraph) return [createElement("p", { textContent: columns[0].cells.join(" ") })];
  const table = createElement("table");
  const headerRow = table.createTHead().insertRow();
  const tableBody = table.createTBody();
  headerRow.append(...columns.map(({ title, className }) => createElement("th", { textContent: title, className, scope: "col" })));
  for (let rowIndex = 0; rowIndex < rowCount; rowIndex++) appendCells(tableBody.insertRow(), columns, rowIndex);
  const truncationNote = rowCount < totalCount ? `: the first ${rowCount} of ${formatCount(totalCount)}` : "";
  return [createElement("h4", { textContent: title + truncationNote }), table];
}

// Makes a click on `rowElement` toggle a row below it that holds the elements from `buildDetails()`.
function makeRowExpandable(rowElement, buildDetails) {
  const button = createElement("button", { type: "button", className: "open", ariaExpanded: "false", ariaLabel: "Details" });
  rowElement.cells[0].prepend(button);
  rowElement.className = "opens";
  rowElement.onclick = () => {
    if (String(getSelection())) return; // the click ended a text selection
    const wasExpanded = button.ariaExpanded === "true";
    button.ariaExpanded = String(!wasExpanded);
    if (wasExpanded) return rowElement.nextElementSibling.remove();
    const detailRow = createElement("tr", { className: "details" });
    const detailCell = Object.assign(detailRow.insertCell(), { colSpan: rowElement.cells.length });
    detailCell.appendChild(createElement("div")).append(...buildDetails());
    rowElement.after(detailRow);
  };
}

// Parses the JSON in `container`, attaches the event handlers and renders the first page.
function initializeTable(container) {
  const [columnsScript, detailsScript] = container.querySelectorAll("script");
  const columns = Object.entries(JSON.parse(columnsScript.textContent)).map(buildColumn);
  const searchInput = container.querySelector("input");
  const tableBody = container.querySelector("tbody");
  const statusLabel = container.querySelector(".pager span");
  const [previousButton, nextButton] = container.querySelectorAll(".pager button");
  const pageSize = Number(container.dataset.page);
  const hasTextColumn = columns.some((column) => column.isText);
  const sortedIndices = [...(columns[0]?.cells ?? []).keys()];
  let matchingIndices = sortedIndices;
  let pageOffset = 0;
  let isSortedByColumn = false;
  let searchColumns; // the normalized text of each cell, computed at the first search
  let details; // parsed at the first expansion of a row
  container.classList.toggle("wide", columns.length > 4);
  container.classList.toggle("worded", hasTextColumn);
  container.classList.toggle("short", sortedIndices.length <= 5);

  function getDetails() {
    details ??= JSON.parse(detailsScript.textContent);
    return details;
  }

  function renderPage(offset, rowCount = pageSize) {
    pageOffset = offset;
    tableBody.replaceChildren();
    for (const rowIndex of matchingIndices.slice(offset, offset + rowCount)) {
      const rowElement = tableBody.insertRow();
      appendCells(rowElement, columns, rowIndex);
      if (detailsScript) makeRowExpandable(rowElement, () => buildDetailElements(getDetails(), rowIndex));
    }
    const pageEnd = offset + tableBody.rows.length;
    const matchCount = matchingIndices.length;
    const filterNote = matchCount < sortedIndices.length ? ` that match, among ${formatCount(sortedIndices.length)}` : "";
    statusLabel.textContent = pageEnd
      ? `${formatCount(offset + 1)} to ${formatCount(pageEnd)} of ${formatCount(matchCount)}${filterNote}`
      : "No rows match";
    previousButton.disabled = offset === 0;
    nextButton.disabled = pageEnd === matchCount;
    for (const button of [previousButton, nextButton]) button.hidden = matchCount <= pageSize;
  }

  // Returns the indices of the rows that contain every word of `query`. Until a column is sorted, those with
  // an id equal to `query` come first, then those that match in the Text column, then the others.
  function findMatchingRows(query) {
    searchColumns ??= columns.map(({ cells, formatCell }) => cells.map((cell) => normalizeSearchText(formatCell(cell))));
    const idColumns = searchColumns.filter((_, index) => columns[index].isId);
    const textColumns = searchColumns.filter((_, index) => columns[index].isText);
    const words = query.split(/\s+/);
    const containsAllWords = (selectedColumns, rowIndex) =>
      words.every((word) => selectedColumns.some((cells) => cells[rowIndex].includes(word)));
    const matches = sortedIndices.filter((rowIndex) => containsAllWords(searchColumns, rowIndex));
    if (isSortedByColumn) return matches;
    const idMatches = [];
    const textMatches = [];
    const otherMatches = [];
    for (const rowIndex of matches) {
      if (idColumns.some((cells) => cells[rowIndex] === query)) idMatches.push(rowIndex);
      else if (containsAllWords(textColumns, rowIndex)) textMatches.push(rowIndex);
      else otherMatches.push(rowIndex);
    }
    return [...idMatches, ...textMatches, ...otherMatches];
  }

  function applySearch() {
    const query = normalizeSearchText(searchInput.value).trim();
    matchingIndices = query ? findMatchingRows(query) : sortedIndices;
    renderPage(0);
  }

  // Moves by `pageDelta` pages, and scrolls to the table if its top is hidden by the navigation bar.
  function changePage(pageDelta) {
    renderPage(pageOffset + pageDelta * pageSize);
    if (container.getBoundingClientRect().top < document.querySelector("nav").offsetHeight) container.scrollIntoView();
  }

  // Sorts by a column, or reverses the direction if the table is already sorted by it. Nulls are always last.
  function sortByColumn({ cells, compareCells, isDescendingByDefault }, headerCell) {
    const isDescending = headerCell.ariaSort ? headerCell.ariaSort === "ascending" : isDescendingByDefault;
    for (const sibling of headerCell.parentNode.children) sibling.ariaSort = null;
    headerCell.ariaSort = isDescending ? "descending" : "ascending";
    isSortedByColumn = true;
    sortedIndices.sort((a, b) => {
      if (cells[a] === null || cells[b] === null) return (cells[a] === null) - (cells[b] === null);
      return (isDescending ? -1 : 1) * compareCells(cells[a], cells[b]);
    });
    applySearch();
  }

  for (const column of columns) {
    const headerCell = createElement("th", { scope: "col", className: column.className });
    headerCell.append(createElement("button", { textContent: column.title }));
    headerCell.dataset.title = column.title;
    headerCell.onclick = () => sortByColumn(column, headerCell);
    container.querySelector("thead tr").append(headerCell);
  }
  searchInput.oninput = applySearch;
  previousButton.onclick = () => changePage(-1);
  nextButton.onclick = () => changePage(1);
  addEventListener("beforeprint", () => {
    const isPrintedWhole = matchingIndices.length <= MAX_PRINTED_ROWS;
    renderPage(0, isPrintedWhole ? matchingIndices.length : pageSize);
    if (!isPrintedWhole) statusLabel.append(". The other rows are in the HTML version of this report.");
  });
  addEventListener("afterprint", () => renderPage(0));
  renderPage(0);
}

document.querySelectorAll(".listing").forEach(initializeTable);
