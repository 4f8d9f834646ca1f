// The keyboard, and the choice of theme.

import { all, h } from "./dom.js";
import { move } from "./rows.js";

const THEME = "lorimer-theme";

/**
 * Storage can be switched off, and then the choice lasts as long as the page.
 * @param {(storage: Storage) => unknown} use
 */
function remember(use) {
  try {
    use(localStorage);
  } catch {}
}

export function restoreTheme() {
  remember((storage) => (document.documentElement.dataset.theme = storage.getItem(THEME) ?? ""));
}

export function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = (dataset.theme = isDark ? "light" : "dark");
  remember((storage) => storage.setItem(THEME, theme));
}

/** A step of a trace, or else the first link of a row. @param {1 | -1} direction */
function nextRow(direction) {
  if (all(".row").length) return move(".row", direction);
  const rows = all("main :is(tbody tr, .member, .moves li):has(a[href])").filter((row) =>
    row.checkVisibility(),
  );
  const from = rows.findIndex((row) => row.contains(document.activeElement));
  all("a[href]", rows[Math.max(0, from + direction)] ?? rows.at(-1) ?? h("p"))[0]?.focus();
}

/**
 * Moves to the nearest cell with a link, if the focus is in the grid.
 * @param {number} down
 * @param {number} right
 */
function nextCell(down, right) {
  const cell = /** @type {HTMLTableCellElement | null} */ (
    document.activeElement?.closest(".grid tbody :is(td, th)")
  );
  const row = /** @type {HTMLTableRowElement | undefined} */ (cell?.parentElement);
  if (!cell || !row) return false;
  const { rows } = /** @type {HTMLTableSectionElement} */ (row.parentElement);
  for (
    let n = 1, next;
    (next = rows[row.sectionRowIndex + n * down]?.cells[cell.cellIndex + n * right]);
    n++
  ) {
    const [found] = all("a[href]", next);
    if (found) return found.focus();
  }
}

export function showKeys() {
  const dialog = /** @type {HTMLDialogElement} */ (
    h(
      "dialog.card.stack",
      { "aria-label": "Keys", onclose: () => dialog.remove() },
      h("header.split", h("h2", "Keys"), h("button", { onclick: () => dialog.close() }, "Close")),
      h(
        "dl.terms",
        KEYS.map(([shown, meaning]) => [
          h(
            "dt",
            shown.split(" ").map((key) => h("kbd", key)),
          ),
          h("dd", meaning),
        ]),
      ),
    )
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Each action gives `false` to leave its key to the browser.
 * @type {[string, string, Record<string, () => unknown>][]}
 */
const KEYS = [
  [
    "1 2 3 4 5",
    "The run's pages",
    Object.fromEntries([1, 2, 3, 4, 5].map((n) => [n, () => all(".tabs a")[n - 1]?.click()])),
  ],
  ["j k", "Next and previous row, step or rollout", { j: () => nextRow(1), k: () => nextRow(-1) }],
  ["n p", "Next and previous difference", { n: () => move(".begins", 1), p: () => move(".begins", -1) }],
  [
    "← ↑ ↓ →",
    "Move in the grid of tasks",
    {
      ArrowLeft: () => nextCell(0, -1),
      ArrowUp: () => nextCell(-1, 0),
      ArrowDown: () => nextCell(1, 0),
      ArrowRight: () => nextCell(0, 1),
    },
  ],
  ["/", "Search the tasks", { "/": () => all("input[type=search]").map((box) => box.focus()).length > 0 }],
  ["y x", "In a review: the grade is right, or wrong", {}],
  ["e", "In a review: edit the note. Esc leaves it", {}],
  ["t", "Light or dark", { t: switchTheme }],
  ["?", "This list", { "?": showKeys }],
];

/** @type {string[]} Keys for a page that has not been drawn yet. */
const waiting = [];

/** @param {string} key */
const shortcut = (key) => all("[data-shortcut]").find((it) => it.dataset.shortcut === key);

/** A page's own keys come first. Gives `false` to leave the key to the browser. @param {string} key */
function press(key) {
  const own = shortcut(key);
  if (own) return own instanceof HTMLTextAreaElement ? own.focus() : own.click();
  const action = KEYS.map(([, , actions]) => actions[key]).find(Boolean);
  return action ? action() : false;
}

/** @param {KeyboardEvent} event @param {() => boolean} isLeaving Whether the page is about to be replaced. */
export function onKey(event, isLeaving) {
  const { key, target } = event;
  const isTyping = target instanceof Element && target.closest("input[type=search], select, textarea, dialog");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (waiting.length || (shortcut(key) && isLeaving())) {
    // A key that is held down would run on long after it was let go.
    if (!event.repeat) waiting.push(key);
  } else if (press(key) === false) return;
  event.preventDefault();
}

/** Hands a page that has been drawn the keys that waited for it. @param {() => boolean} isLeaving */
export function pressWaiting(isLeaving) {
  for (let key; !isLeaving() && (key = waiting.shift()); ) {
    const box = document.activeElement;
    if (!(box instanceof HTMLTextAreaElement)) press(key);
    else if (key === "Escape") box.blur();
    else if ([...key].length === 1) {
      box.value += key;
      box.dispatchEvent(new Event("input"));
    }
  }
}
