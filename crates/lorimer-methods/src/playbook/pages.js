// The playbook, with its evidence.

import { h, joined } from "../../../lorimer-viewer/web/dom.js";
import { count, percent, whole } from "../../../lorimer-viewer/web/format.js";
import { badge, fold, heading, list, nothing, result, runLink, section, terms } from "../../../lorimer-viewer/web/parts.js";
import { address, exported } from "../../../lorimer-viewer/web/source.js";
import { invitations, pages } from "../../../lorimer-viewer/web/registry.js";

/** @import { View } from "../../../lorimer-viewer/web/parts.js" */
/**
 * @typedef {{input: string, rollouts: {run: string, name: string, score: number | null}[]}} Witness
 * @typedef {{id: string, condition: string, strategy: string, patch: string, confidence: number | null,
 *   helpful: number, harmful: number, picked: number | null, witnesses: Witness[], has_more: boolean}} Entry
 * @typedef {{entries: Entry[], anti_patterns: Entry[], notes: string[], source: string[],
 *   curator: string | null}} Playbook
 */

const WITNESSES_SHOWN = 3;

/**
 * The rollouts that a playbook cites are those of other runs, which an export lacks.
 * @param {Witness} it
 * @param {string} between
 */
function witness({ input, rollouts }, between) {
  const open = (/** @type {Witness["rollouts"]} */ some, /** @type {import("../../../lorimer-viewer/web/dom.js").Child} */ text) =>
    exported
      ? text
      : h(
          "a",
          {
            href: address(
              `traces/${some.map((it) => it.name).join("/")}`,
              {},
              encodeURIComponent(some[0].run),
            ),
          },
          text,
        );
  const together = rollouts.length <= 2 && rollouts.every((it) => it.run === rollouts[0].run);
  const scores = rollouts.map((it) => (together ? result(it.score) : open([it], result(it.score))));
  return [h("span.unbroken", joined(scores, between)), " ", together ? open(rollouts, input) : input];
}

/**
 * Only a measured effect has a rollout before it and one after.
 * @param {Entry} it
 * @param {boolean} measured
 */
function entry(it, measured) {
  const cite = (/** @type {Witness[]} */ some) =>
    list(some.map((each) => witness(each, measured ? " → " : " ")));
  const [shown, rest] = [it.witnesses.slice(0, WITNESSES_SHOWN), it.witnesses.slice(WITNESSES_SHOWN)];
  const tally = [
    badge("helped", it.helpful ? "good" : "plain", `helped ${count(it.helpful, "task")}`),
    badge("harmed", it.harmful ? "bad" : "plain", `harmed ${whole(it.harmful)}`),
  ];
  const evidence = shown.length > 0 && [
    cite(shown),
    rest.length > 0 &&
      fold(`evidence ${it.id}`, `${rest.length} more`, () => [
        cite(rest),
        it.has_more && h("p.quiet", "The playbook's file cites the rest."),
      ]),
  ];
  return h(
    "article.card.stack",
    h("header.split", h("h3", h("code", it.id)), h("p", joined(tally, " "))),
    terms([
      ["For", it.condition],
      ["Strategy", it.strategy],
      ["Confidence", it.confidence !== null && percent(it.confidence)],
      ["Picked", it.picked && `for ${count(it.picked, "task")} of this run`],
      ["Evidence", evidence],
      ["Ready patch", it.patch && h("pre.text", it.patch)],
    ]),
  );
}

/** @param {{playbook: Playbook | null}} data @returns {View} */
function playbookPage({ playbook }) {
  const title = "Playbook";
  if (!playbook)
    return { title, content: [heading(title), nothing("This run has written no playbook yet.")] };
  const { entries, anti_patterns, notes, source, curator } = playbook;
  const cards = (/** @type {Entry[]} */ some) =>
    h(
      "div.columns.close",
      some.map((it) => entry(it, !curator)),
    );
  const content = [
    heading(
      title,
      source.length > 0 && ["from ", joined(source.map(runLink), ", ")],
      curator ? `curated by ${curator}` : "built by code from measured effects",
    ),
    section(
      "Strategies",
      "evidence is counted in search tasks",
      entries.length ? cards(entries) : nothing("No strategy had evidence in its favour."),
    ),
    anti_patterns.length > 0 &&
      section("Anti-patterns", "what did more harm than good", cards(anti_patterns)),
    notes.length > 0 && section("Notes", null, h("div.card", list(notes))),
  ];
  return { title, content };
}

pages.push([/^playbook$/, playbookPage]);
invitations.playbook = "Read the playbook →";
