// Draws the notes and the tables of a run's report.

import { h } from "./dom.js";
import { capital, whole } from "./format.js";
import { badge, fold, section, sign, table, withCode } from "./parts.js";
import { linkAddress } from "./source.js";

/** @import { Tone } from "./parts.js" */
/** @import { Link } from "./source.js" */
/**
 * @typedef {{kind: "note", tone: Tone, text: string, quote: string | null, is_one_of_many: boolean}} Note
 * @typedef {{kind: "table", title: string | null, columns: [string, string][], rows: string[][],
 *   caption: string, links: [number, number, Link][]}} Table
 * @typedef {Note | Table | {kind: "local"}} Block
 */

const TONES = ["warn", "good", "plain"];
const MESSAGES_SHOWN = 3;

/** @param {Table} it */
function drawn({ columns, rows, links }) {
  const kinds = columns.map(([kind]) => kind);
  const wide = ["quoted", "sentence"].find((kind) => kinds.includes(kind));
  const isWide = (/** @type {number} */ column) => (wide ? kinds[column] === wide : column === 0);
  const headings = columns.map(
    ([kind, heading], column) => capital(heading) + (kind === "figure" ? "#" : isWide(column) ? "*" : ""),
  );
  const cell = (/** @type {string} */ text, /** @type {number} */ column) =>
    kinds[column] === "state" && text ? badge(text) : kinds[column] === "words" ? capital(text) : text;
  const cells = rows.map((row) => row.map(cell));
  for (const [row, column, link] of links) {
    const href = linkAddress(link);
    if (href) cells[row][column] = h("a", { href, title: "See these tasks" }, cells[row][column]);
  }
  const made = table(headings, cells);
  made.classList.toggle("explained", wide === "sentence");
  return made;
}

/** @param {Note} it */
function note({ tone, text, quote }) {
  const caution = tone === "warn" && h("span.unseen", "Caution: ");
  return h("li", sign(tone), h("span", caution, withCode(text), quote && [" ", h("q", quote)]));
}

/** What the headline rests on: the tables that have no title, and the notes, warnings first. @param {Block[]} blocks */
export function grounds(blocks) {
  const notes = blocks.filter((it) => it.kind === "note");
  notes.sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
  // They would push the failures off the screen.
  const messages = notes.filter((it) => it.is_one_of_many);
  const folded = new Set(messages.length > MESSAGES_SHOWN + 1 ? messages.slice(MESSAGES_SHOWN) : []);
  const shown = notes.filter((it) => !folded.has(it)).map(note);
  return [
    ...blocks.map((it) => it.kind === "table" && !it.title && drawn(it)),
    notes.length > 0 && h("ul.notes", { "aria-label": "What to know before trusting it" }, shown),
    folded.size > 0 &&
      fold("warnings", `${whole(folded.size)} more like these`, () => h("ul.notes", [...folded].map(note))),
  ].filter(Boolean);
}

/**
 * A section for each table that has a title. The failures come first. Those of few columns come last, side by side.
 * @param {Block[]} blocks
 */
export function sections(blocks) {
  const tables = blocks.filter((it) => it.kind === "table").filter((it) => it.title);
  tables.sort((a, b) => Number(b.title === "Failures") - Number(a.title === "Failures"));
  const isNarrow = (/** @type {Table} */ it) => it.columns.length <= 3 && it.columns[0][0] === "quoted";
  const titled = (/** @type {Table} */ it) =>
    section(it.title, null, drawn(it), it.caption && h("p.quiet", it.caption));
  const narrow = tables.filter(isNarrow).map(titled);
  return [...tables.filter((it) => !isNarrow(it)).map(titled), narrow.length > 0 && h("div.columns", narrow)];
}
