// @ts-check
// A table that sorts by any column and filters by any words.

const PAGE_ROWS = 25;
/** A shorter table is taken in at a glance. */
const LEAST_ROWS_TO_FILTER = 6;
/** A column with a longer text wraps. */
const LONGEST_NAME = 44;

/** @param {Entry} entry */
const textOf = (entry) => (typeof entry === "string" ? entry : entry[0]);

/**
 * Cells with nothing to sort by come last in either direction.
 * @param {Entry[][]} rows @param {number} column @param {boolean} isNumeric @param {number} direction
 */
function sortedRows(rows, column, isNumeric, direction) {
  const keyed = rows.map((row) => ({ row, text: textOf(row[column]), number: parseQuantity(textOf(row[column])) }));
  /** @param {(typeof keyed)[0]} key */
  const isBlank = (key) => Number(isNumeric ? Number.isNaN(key.number) : key.text === "");
  keyed.sort(
    (a, b) => isBlank(a) - isBlank(b) || direction * ((isNumeric && a.number - b.number) || byName(a.text, b.text)),
  );
  return keyed.map((key) => key.row);
}

/** @param {Table} table */
function tableView({ title, headings, legend, rows: { items: rows, left_out } }) {
  const columns = headings
    .map((heading, index) => {
      const longest = rows.reduce((most, row) => Math.max(most, textOf(row[index]).length), 0);
      const ofText = heading === "trend" ? "trend" : longest > LONGEST_NAME ? "prose" : "";
      const style = heading.startsWith(">") ? "number" : ofText;
      return { index, longest, style, name: heading.replace(/^>/, "") || "verdict" };
    })
    .filter((column) => column.longest > 0);

  /** @param {Entry} entry */
  const content = (entry) => (typeof entry === "string" ? entry : mark({ text: entry[0], tone: entry[1] }));
  const body = element("tbody");
  const pages = pager(body, PAGE_ROWS, (/** @type {Entry[]} */ row) =>
    element("tr", "", ...columns.map(({ index, style }) => element("td", style, content(row[index])))),
  );
  let ordered = rows;
  let matches = (/** @type {string} */ _text) => true;
  const update = () => pages.set(ordered.filter((row) => matches(row.map(textOf).join(" "))));

  const heads = columns.map(({ index, name, style }) => {
    const sort = () => {
      const order = head.ariaSort === "ascending" ? "descending" : head.ariaSort ? null : "ascending";
      for (const other of heads) other.ariaSort = other === head ? order : null;
      ordered = order ? sortedRows(rows, index, style === "number", order === "ascending" ? 1 : -1) : rows;
      update();
    };
    /** @type {HTMLElement} */
    const head = element("th", style, button(name, sort));
    return head;
  });
  const filter =
    rows.length >= LEAST_ROWS_TO_FILTER &&
    filterBox(`Filter ${count(rows.length, "row")}`, (test) => {
      matches = test;
      update();
    });
  update();
  return element(
    "div",
    "table",
    (title || filter) && element("div", "tools", title && element("h3", "", title), filter),
    element("div", "scroll", element("table", "", element("thead", "", element("tr", "", ...heads)), body)),
    pages.foot,
    legend && element("p", "note", legend),
    leftOut(left_out, "row"),
  );
}

/** @param {Kept<Table>} tables */
const tableViews = (tables) => [...tables.items.map(tableView), leftOut(tables.left_out, "table")];
