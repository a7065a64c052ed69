// Lists as CSV files for people: names beside codes, a few plain columns, and text that stays text.

import { h } from "./dom.js";
import { labelOf } from "./labels.js";
import { get } from "./service.js";
import { plural, sentence, sortableTime, visible } from "./words.js";

const MOST_ROWS = 100_000;
const BYTE_ORDER_MARK = "\ufeff";
const FORMULA = /^\s*[=+\-@]/;
/** A spreadsheet would turn 007, 1E5 or 3/4 into another number, or a date. */
const NUMERIC = /^(?![1-9]\d{0,10}$)\s*[\d.][\d\s.,:/e%-]*$/i;

// Where the decimal mark is a comma, spreadsheets expect semicolons between cells.
const [DECIMAL_MARK, SEPARATOR] = (0.5).toLocaleString().includes(",") ? [",", ";"] : [".", ","];

/** Two columns: the names of some items, and their codes. */
export const itemColumns = (title, items) => ({
  [title]: items.map(labelOf).join(" + "),
  [`${title} (codes)`]: items.join(" + "),
});

export const percentage = (share) => (share === null ? null : 100 * share);

function cell(value) {
  if (value === null || value === undefined) return "";
  if (value instanceof Date) return sortableTime(value);
  if (typeof value === "number") return `${Number(value.toFixed(4))}`.replace(".", DECIMAL_MARK);
  const text = visible(value);
  return `"${FORMULA.test(text) || NUMERIC.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function fileName(name, { contains, item, where, level, across, from, to }) {
  const items = [contains ?? item ?? []].flat().map(labelOf);
  const slice = [
    where,
    level && `by ${level}`,
    across && `across ${across}`,
    from && `from ${from}`,
    to && `before ${to}`,
  ];
  const words = [name, items, slice].flat(2).filter(Boolean).join(" ");
  const today = new Date().toLocaleDateString("sv");
  return `${words.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 100)}_${today}.csv`;
}

/**
 * Save all the rows of a question, and return what to tell the user.
 *
 * `table(answer)` gives an object for each row, whose keys are the columns' titles.
 */
export async function saveCsv({ path, parameters }, name, table) {
  const answer = await get(path, "limit" in parameters ? { ...parameters, limit: MOST_ROWS } : parameters);
  const rows = table(answer);
  if (!rows.length) return "There are no rows to save.";
  const titles = Object.keys(rows[0]).filter((title) => rows.some((row) => row[title] !== undefined));
  const lines = [titles, ...rows.map((row) => titles.map((title) => row[title]))];
  const text = lines.map((line) => `${line.map(cell).join(SEPARATOR)}\r\n`);

  const total = answer.totals ? Object.values(answer.totals).reduce((sum, each) => sum + each) : answer.total;
  const isCut = total > rows.length;
  const download = fileName(isCut ? `first ${rows.length} ${name}` : name, parameters);
  const href = URL.createObjectURL(new Blob([BYTE_ORDER_MARK, ...text], { type: "text/csv" }));
  h("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);

  const cut = isCut && "There are more: narrow the list, or use the API.";
  const saved = `Saved ${plural(rows.length, "row")} as ${download}.`;
  return [saved, cut, answer.reason && sentence(answer.reason)].filter(Boolean).join(" ");
}
