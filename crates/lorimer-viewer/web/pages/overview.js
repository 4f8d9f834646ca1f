// A run's first page: the verdict, the diff and the bill, and then how the candidates fared.

import { SCORE_AXIS, interval, key, plot } from "../charts.js";
import { diff } from "../diff.js";
import { h, joined } from "../dom.js";
import { family } from "../family.js";
import {
  candidateName,
  capital,
  cost,
  count,
  decimal,
  dollars,
  moment,
  percent,
  points,
  whole,
  words,
} from "../format.js";
import { badge, candidateLink, link, prose, section, sign, table, toneOf, withCode } from "../parts.js";
import { address, has } from "../source.js";
import { planned, worths } from "./optimize.js";

/** @import { Point } from "../charts.js" */
/** @import { Brief } from "../family.js" */
/** @import { Stage, Worth } from "./optimize.js" */
/** @import { Spend } from "../format.js" */
/** @import { Tone, View } from "../parts.js" */
/** @typedef {Spend & {rollouts: number}} Account */
/**
 * @typedef {Account & {by_role: Record<string, Account>, saved: Account, lost_calls: number,
 *   lost_usd: number}} Bill
 */
/**
 * @typedef {{label: string, score: number | null, passed: number, failed: number, errored: number,
 *   context_chars: number | null}} Side
 */
/**
 * @typedef {{verdict: string | null, sentence: string, detail: string, gain: number | null,
 *   score: number | null, interval: number[] | null, sides: Side[], split: string | null,
 *   is_worth_applying: boolean,
 *   notes: {tone: Tone, text: string, quote: string | null}[]}} Finding
 * @typedef {{name: string, score: number | null, gain: number | null, interval: number[] | null,
 *   verdict: string | null, executions: number, tokens: number, multiple: {tokens: number | null}}} Arm
 * @typedef {{name: string, score: number | null, interval: number[] | null, steps: number | null,
 *   usd: number | null, patcher_usd: number}} Adapted
 * @typedef {{run: {name: string, started: string, state: string, tabs: string[]}, finding: Finding,
 *   model: string | null, bill: Bill, bill_notes: string[],
 *   best: number | null, hypotheses: [number, string][], diff: string,
 *   candidates: Brief[], frontier: number[], spent: (number[] | null)[], arms: Arm[],
 *   adapted: Adapted[], stages: Stage[], changes: Worth[]}} Overview
 */

/** @type {Record<string, string>} The pages that hold what a run with no candidates made. */
const MADE = {
  patches: "Each task's patch →",
  playbook: "Read the playbook →",
  training: "See the curves →",
  tasks: "See each task →",
};
/** @type {Record<string, string>} */
const ADAPTED = { default: "Your own", best: "Best global", adapted: "Adapted" };

/** @param {Overview} data */
function verdict({ run, finding, model, best }) {
  const estimate = finding.gain ?? finding.score;
  const made = best === null ? run.tabs.filter((tab) => tab in MADE) : [];
  const tone = finding.verdict ? toneOf(finding.verdict) : "live";
  const side = (/** @type {Side} */ it) => [
    it.label,
    h("strong", percent(it.score)),
    ...[it.passed, it.failed, it.errored, it.context_chars].map(whole),
  ];
  const notes = finding.notes.map((note) =>
    h(
      "li",
      sign(note.tone),
      h(
        "span",
        note.tone === "warn" && h("span.unseen", "Caution: "),
        withCode(note.text),
        note.quote && [" ", h("q", note.quote)],
      ),
    ),
  );
  const grounds = [
    finding.sides.length > 0 &&
      table(
        [`On the ${finding.split} split*`, "Score#", "Passed#", "Failed#", "Errored#", "Context#"],
        finding.sides.map(side),
      ),
    notes.length > 0 && h("ul.notes", { "aria-label": "What to know before trusting it" }, notes),
  ].filter(Boolean);
  return h(
    "section.card.verdict",
    h(
      "div",
      h(
        "p.facts",
        finding.verdict && [badge(finding.verdict), " "],
        [model, moment(run.started)].filter(Boolean).join(" · "),
      ),
      h("h1", finding.sentence),
      h("p.detail", withCode(finding.detail)),
      estimate !== null &&
        finding.interval &&
        interval(estimate, finding.interval, finding.gain !== null, tone),
      made.length > 0 && h("p", joined(made.map((tab) => link(tab, MADE[tab])))),
    ),
    grounds.length > 0 && h("div.grounds", grounds),
  );
}

/** @param {Overview} data */
function change({ run, finding, best, hypotheses, diff: patch }) {
  return section(
    finding.verdict ? "What changed" : "What the leader changes",
    link(`candidates/${best}/against/0`, "Tasks won and lost →"),
    diff(patch),
    hypotheses.length > 0 &&
      h(
        "dl.terms.reasons",
        hypotheses.map(([number, text]) => [h("dt", candidateLink(number)), h("dd", prose(text))]),
      ),
    finding.is_worth_applying &&
      h("p.quiet", withCode(`\`lorimer apply ${run.name}\` writes this into your harness.`)),
  );
}

/** @param {Overview} data */
function bill({ run, bill, bill_notes: notes }) {
  const roles = Object.entries(bill.by_role);
  const row = (/** @type {[string, Account]} */ [role, it]) => [
    capital(role),
    whole(it.calls),
    whole(it.input_tokens + it.output_tokens),
    cost(it),
  ];
  const figure = (/** @type {string} */ name, /** @type {number} */ value) =>
    h("div", h("dt", name), h("dd", whole(value)));
  const unanswered =
    run.state === "running" ? "in flight or lost" : "lost to a kill, a stall or a broken reply";
  const { saved } = bill;
  const card = h(
    "div.card.bill",
    h("p.total", capital(cost(bill))),
    h(
      "dl.figures",
      figure("Rollouts", bill.rollouts),
      figure("Calls", bill.calls),
      figure("Tokens in", bill.input_tokens),
      figure("Tokens out", bill.output_tokens),
    ),
    roles.length > 1 && table(["Role*", "Calls#", "Tokens#", "Cost#"], roles.map(row)),
    bill.lost_usd > 0 &&
      h(
        "p.quiet",
        `It includes ${dollars(bill.lost_usd)} reserved for ${count(bill.lost_calls, "call")} ${unanswered}.`,
      ),
    ...notes.map((note) => h("p.quiet", note)),
    saved.calls + saved.rollouts > 0 &&
      h(
        "p.quiet",
        `The archive supplied ${count(saved.calls, "call")}`,
        saved.rollouts > 0 && ` and ${count(saved.rollouts, "whole rollout")}`,
        " for nothing",
        saved.usd > 0 && `, which saved ${dollars(saved.usd)}`,
        ".",
      ),
  );
  return section("The bill", null, card);
}

/**
 * @param {Brief} it
 * @param {number} x
 * @param {boolean} chosen
 * @param {number | null} best
 * @returns {Point}
 */
function point(it, x, chosen, best) {
  const [name, path] = [candidateName(it.number), `candidates/${it.number}`];
  return {
    x,
    y: it.score ?? 0,
    shape: it.number === best ? "best" : chosen ? "solid" : it.estimated ? "estimate" : "hollow",
    title: `${name}: ${it.estimated ? "about " : ""}${percent(it.score)}, ${words(it.status)}`,
    label: it.number === best || it.number === 0 ? name : undefined,
    href: has(path) ? address(path) : null,
  };
}

/**
 * Those that matter are drawn last, and so on top.
 * @param {Point[]} marks
 * @param {Record<string, string>} meanings
 */
function layered(marks, meanings) {
  const shapes = /** @type {Point["shape"][]} */ (Object.keys(meanings)).filter((shape) =>
    marks.some((it) => it.shape === shape),
  );
  return {
    marks: shapes.toReversed().flatMap((shape) => marks.filter((it) => it.shape === shape)),
    legend: shapes.map((shape) => key(shape, meanings[shape])),
  };
}

/** @param {Overview} data */
function progress({ candidates, spent, best }) {
  const inDollars = spent.some((it) => it && it[1] > 0);
  const scored = candidates.filter((it) => it.score !== null && spent[it.number]);
  const marks = scored.map((it) =>
    point(it, spent[it.number]?.[inDollars ? 1 : 0] ?? 0, it.led || it.number === 0, best),
  );
  if (marks.length < 2) return null;
  const through = marks
    .filter((it) => ["best", "solid"].includes(it.shape))
    .map((it) => [it.x, it.y])
    .sort((a, b) => a[0] - b[0]);
  if (through.length)
    through.push([marks.reduce((most, it) => Math.max(most, it.x), 0), through[through.length - 1][1]]);
  const x = inDollars
    ? { label: "Spent so far", write: (/** @type {number} */ usd) => `$${decimal(usd)}`, from: 0 }
    : { label: "Rollouts so far", write: whole, from: 0, whole: true };
  const meanings = {
    best: "best",
    solid: "took the lead",
    hollow: "other",
    estimate: "dropped early; an estimate",
  };
  return section(
    "Score against spend",
    "on the search tasks",
    plot({ x, y: SCORE_AXIS, lines: [{ through, stepped: true }], ...layered(marks, meanings) }),
  );
}

/** @param {Overview} data */
function frontier({ candidates, frontier, best }) {
  const known = candidates.filter((it) => it.score !== null && it.context_chars !== null);
  const marks = known.map((it) => point(it, it.context_chars ?? 0, frontier.includes(it.number), best));
  if (marks.length < 2) return null;
  const through = frontier
    .map((number) => [candidates[number].context_chars ?? 0, candidates[number].score ?? 0])
    .reverse();
  const x = { label: "Characters of context in a rollout", write: whole, from: 0, whole: true };
  const meanings = { best: "best", solid: "on the frontier", hollow: "other", estimate: "an estimate" };
  return section(
    "Frontier of score and cost",
    "up and left is better",
    plot({ x, y: SCORE_AXIS, lines: [{ through, stepped: true }], ...layered(marks, meanings) }),
  );
}

/** @param {Arm[]} arms */
function ways(arms) {
  const row = (/** @type {Arm} */ it) => [
    it.name,
    it.verdict && badge(it.verdict),
    percent(it.score),
    points(it.gain),
    it.interval?.map(points).join(" to ") ?? "–",
    whole(it.executions),
    it.multiple.tokens ? `${it.multiple.tokens.toFixed(1)}×` : "–",
  ];
  const headings = ["Arm", "Against base", "Score#", "Gain#", "95% interval#", "Executions#", "Tokens#"];
  return section(
    "Each way of doing the tasks",
    link("refinements", "Task by task →"),
    table(headings, arms.map(row)),
  );
}

/** @param {Overview} data */
function patched({ adapted: arms, bill }) {
  const priced = (/** @type {string} */ role, /** @type {number | null} */ usd) =>
    bill.by_role[role]?.unpriced_calls ? "unknown" : dollars(usd);
  const row = (/** @type {Adapted} */ it) => [
    ADAPTED[it.name],
    h("strong", percent(it.score)),
    it.interval?.map(percent).join(" to ") ?? "–",
    decimal(it.steps),
    priced("main", it.usd),
    it.name === "adapted" ? priced("patcher", it.patcher_usd) : "–",
  ];
  const headings = ["Harness*", "Score#", "95% interval#", "Steps#", "Cost#", "Patcher's cost#"];
  return section("With and without patches", "means for a task", table(headings, arms.map(row)));
}

/** @param {Overview} data @returns {View} */
export function overviewPage(data) {
  const { candidates, arms, adapted, best } = data;
  const content = [
    verdict(data),
    h(
      "div.columns.uneven",
      data.diff && change(data),
      arms.length > 0 && ways(arms),
      adapted.length > 0 && patched(data),
      bill(data),
    ),
    data.changes.length > 0 && worths(data.changes),
    data.stages.length > 0 && planned(data.stages),
    h("div.columns", progress(data), frontier(data)),
    candidates.length > 1 &&
      section(
        "Family tree",
        `${count(candidates.length - 1, "candidate")}, with scores on the search tasks`,
        family(candidates, best),
      ),
  ];
  return { title: "Overview", content };
}
