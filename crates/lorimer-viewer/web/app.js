// Draws the page that the address names, and draws it again when the archive changes.

import { all, fill, h } from "./dom.js";
import { capital, whole } from "./format.js";
import { onKey, pressWaiting, restoreTheme, showKeys, switchTheme } from "./keys.js";
import { candidatePage } from "./pages/candidate.js";
import { combinationsPage, editPage, editsPage } from "./pages/edits.js";
import { overviewPage } from "./pages/overview.js";
import { reviewPage } from "./pages/review.js";
import { runsPage } from "./pages/runs.js";
import { loadGrid, taskPage, tasksPage } from "./pages/tasks.js";
import { loadTraces, tracePage } from "./pages/trace.js";
import { badge, nothing, unfold, withCode } from "./parts.js";
import { pages } from "./registry.js";
import { address, ask, exported, here, load } from "./source.js";

/** @import { View } from "./parts.js" */
/** @import { Place } from "./source.js" */
/** @typedef {{name: string, state: string, tabs: string[]}} Run */

const PULSE_MILLIS = 1000;

pages.push(
  [/^$/, overviewPage],
  [/^candidates\//, candidatePage],
  [/^tasks$/, tasksPage, loadGrid],
  [/^tasks\//, taskPage],
  [/^traces\//, tracePage, loadTraces],
  [/^review$/, reviewPage],
  [/^edits$/, editsPage],
  [/^edits\//, editPage],
  [/^combinations$/, combinationsPage],
);

const [places, status] = [h("nav.places", { "aria-label": "Pages" }), h("span", { role: "status" })];
const main = h("main.page", { tabindex: -1 });
/** What is on show: its run and path, its whole address, and its data as text. */
let shown = { page: "", hash: "", data: "", failed: false };
/** Counts the requests to draw, so that a slow answer cannot replace a later one. */
let requests = 0;
/** @type {Run | undefined} */
let current;
/** @type {Map<string, number>} How far down each address was left. */
const scrolls = new Map();

const isWriting = () => document.activeElement instanceof HTMLTextAreaElement;
const isLeaving = () => location.hash !== shown.hash;

/** @param {Place} place @param {Run | undefined} run */
function drawHeader({ path }, run) {
  const section = path.split("/")[0];
  const tab = (/** @type {string} */ name) =>
    h(
      "a",
      {
        href: address(name),
        "aria-current": name === section && (name === path ? "page" : "true"),
        "data-key": `tab ${name}`,
      },
      capital(name || "overview"),
    );
  // An export can save no mark.
  const review = run?.tabs.includes("tasks") && !exported ? ["review"] : [];
  fill(places, [
    h("a.brand", { href: "#/" }, "Lorimer"),
    run && [h("span.run", run.name), h("span.tabs", ["", ...run.tabs, ...review].map(tab))],
  ]);
  current = run;
  drawStatus(true);
}

/** @param {boolean} answering */
function drawStatus(answering) {
  const state = !answering
    ? badge("viewer not answering", "warn")
    : current && current.state !== "finished" && badge(current.state);
  if ((state ? state.textContent : "") !== status.textContent) fill(status, state);
}

/**
 * Notes what the reader has opened, ticked, scrolled and focused. The result puts that back in a page drawn
 * anew.
 */
function bookmark() {
  const keyed = () => all("[data-key]");
  const keysOf = (/** @type {string} */ selector) => new Set(all(selector).map((it) => it.dataset.key));
  const [open, ticked] = [keysOf("details[open]"), keysOf("input:checked")];
  const sideways = all(".scroll").map((it) => it.scrollLeft);
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const titleOver = (/** @type {HTMLElement} */ it) =>
    it.closest("section")?.querySelector("h2")?.textContent;
  const name = (/** @type {HTMLElement} */ it) =>
    it.dataset.key ?? `${titleOver(it)} ${it.getAttribute("href") ?? it.parentElement?.dataset.key}`;
  const [focus, caret] = [name(focused), focused instanceof HTMLInputElement && focused.selectionStart];
  return () => {
    keyed()
      .filter((it) => open.has(it.dataset.key))
      .forEach(unfold);
    keyed()
      .filter((it) => ticked.has(it.dataset.key))
      .forEach((it) => it.click());
    all(".scroll").forEach((it, n) => (it.scrollLeft = sideways[n] ?? 0));
    const again = focused.isConnected
      ? focused
      : all("a, input, select, summary").find((it) => name(it) === focus);
    again?.focus({ preventScroll: true });
    if (
      again instanceof HTMLInputElement &&
      focused instanceof HTMLInputElement &&
      typeof caret === "number"
    ) {
      again.value = focused.value;
      again.setSelectionRange(caret, caret);
    }
  };
}

/** @param {Error} error @returns {View} */
function failure({ message }) {
  const [problem, ...remedy] = message.split("\n");
  const back = h("a", { href: "#/" }, exported ? "Go to the overview" : "Go to the list of runs");
  return {
    title: "Not shown",
    content: h(
      "div.card.empty",
      { role: "alert" },
      h("h1", withCode(capital(problem))),
      h("p", withCode(remedy.join(" "))),
      h("p", back),
    ),
  };
}

/** @param {Place} place @returns {Promise<[any, (data: any) => View]>} */
async function fetchPage(place) {
  if (!place.run) return [await ask("runs"), runsPage];
  const [, draw, loader = load] = pages.find(([pattern]) => pattern.test(place.path)) ?? [];
  if (!draw) throw new Error("there is no such page\nCheck the address.");
  return [await loader(place), draw];
}

/** @param {boolean} moved The address changed, and not only the archive. */
async function show(moved) {
  const [place, request] = [here(), ++requests];
  const page = `${place.run}/${place.path}`;
  if (moved) main.setAttribute("aria-busy", "true");
  const [data, draw] = await fetchPage(place).catch((error) => [error, failure]);
  if (request !== requests) return;
  const [text, failed, stayed] = [
    JSON.stringify([location.hash, data]),
    draw === failure,
    page === shown.page,
  ];
  main.removeAttribute("aria-busy");
  if (!moved && stayed && (failed || text === shown.data || isWriting())) return;
  const restore = stayed && bookmark();
  const view = draw(data);
  drawHeader(place, data.run);
  const cut =
    data.cut_from &&
    `This file has only the start of a list of ${whole(data.cut_from)}. \`lorimer view\` has it all.`;
  fill(main, [view.content, cut && nothing(withCode(cut))]);
  document.title = [view.title, data.run?.name, "Lorimer"].filter(Boolean).join(" · ");
  if (restore) restore();
  else main.focus({ preventScroll: true });
  if (!stayed || (moved && place.query.page)) scrollTo(0, scrolls.get(location.hash) ?? 0);
  if (moved) view.arrive?.();
  shown = { page, hash: location.hash, data: text, failed };
  pressWaiting(isLeaving);
}

/** Keeps the run's state true in the header of a page that is not drawn again. */
async function refreshState() {
  const run = current;
  if (run) run.state = (await ask(`states/${run.name}`)) ?? "deleted";
  drawStatus(true);
}

/** Asks whether the archive has changed, again and again. @param {string} [last] */
async function follow(last) {
  // A trace never changes, and a page that is drawn again would lose an open menu or a selection.
  const isHeld =
    (here().path.startsWith("traces/") && !shown.failed) ||
    main.ariaBusy ||
    isWriting() ||
    document.activeElement instanceof HTMLSelectElement ||
    getSelection()?.type === "Range";
  try {
    if (!document.hidden && isHeld) await refreshState();
    else if (!document.hidden) {
      const pulse = JSON.stringify(await ask("pulse"));
      drawStatus(true);
      if (pulse !== last) await show(false);
      last = pulse;
    }
  } catch {
    drawStatus(false);
    last = undefined;
  }
  setTimeout(follow, PULSE_MILLIS, last);
}

restoreTheme();
addEventListener("DOMContentLoaded", async () => {
  const tools = h(
    "span.tools",
    status,
    h("button", { onclick: switchTheme }, "Theme"),
    h("button.keys", { onclick: showKeys }, "Keys"),
  );
  document.body.append(h("header.top", h("div", places, tools)), main);
  history.scrollRestoration = "manual";
  addEventListener("keydown", (event) => onKey(event, isLeaving));
  addEventListener("hashchange", ({ oldURL }) => {
    scrolls.set(new URL(oldURL).hash, scrollY);
    show(true);
  });
  const pulse = exported ? null : await ask("pulse").catch(() => undefined);
  await show(true);
  if (!exported) setTimeout(follow, PULSE_MILLIS, JSON.stringify(pulse));
});
