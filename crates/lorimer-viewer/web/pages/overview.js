// A run's first page: the verdict, the diff and the bill, and then how the candidates fared.

import { SCORE_AXIS, interval, key, plot } from "../charts.js";
import { diff } from "../diff.js";
import { grounds, sections } from "../document.js";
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
  whole,
  words,
} from "../format.js";
import { badge, candidateLink, link, prose, section, table, toneOf, withCode } from "../parts.js";
import { address, has } from "../source.js";
import { invitations } from "../registry.js";

/** @import { Point } from "../charts.js" */
/** @import { Brief } from "../family.js" */
/** @import { Block } from "../document.js" */
/** @import { Spend } from "../format.js" */
/** @import { View } from "../parts.js" */
/** @typedef {Spend & {rollouts: number}} Account */
/**
 * @typedef {Account & {by_role: Record<string, Account>, saved: Account, lost_calls: number,
 *   lost_usd: number}} Bill
 */
/**
 * @typedef {{verdict: string | null, sentence: string, detail: string, gain: number | null,
 *   score: number | null, interval: number[] | null, is_worth_applying: boolean}} Headline
 * @typedef {{run: {name: string, command: string, started: string, state: string, tabs: string[]}, headline: Headline,
 *   blocks: Block[], next: string | null, model: string | null, bill: Bill, bill_notes: string[],
 *   best: number | null, hypotheses: [number, string][], diff: string,
 *   candidates: Brief[], frontier: number[], spent: (number[] | null)[]}} Overview
 */

/** @param {Overview} data */
function verdict({ run, headline, blocks, next, model, best }) {
  const estimate = headline.gain ?? headline.score;
  const made = best === null ? run.tabs.filter((tab) => tab in invitations) : [];
  const tone = headline.verdict ? toneOf(headline.verdict) : "live";
  const reasons = grounds(blocks);
  return h(
    "section.card.verdict",
    h(
      "div",
      h(
        "p.facts",
        headline.verdict && [badge(headline.verdict), " "],
        [model, moment(run.started)].filter(Boolean).join(" · "),
      ),
      h("h1", headline.sentence),
      h("p.detail", withCode(headline.detail)),
      next && run.state !== "finished" && h("p", withCode(next)),
      estimate !== null &&
        headline.interval &&
        interval(estimate, headline.interval, headline.gain !== null, tone),
      made.length > 0 && h("p", joined(made.map((tab) => link(tab, invitations[tab])))),
    ),
    reasons.length > 0 && h("div.grounds", reasons),
  );
}

/** @param {Overview} data */
function change({ run, headline, next, best, hypotheses, diff: patch }) {
  // An audit proposes a diff without testing it.
  const canApply = headline.is_worth_applying || run.command === "audit";
  return section(
    headline.verdict || best === null ? "What changed" : "What the leader changes",
    best !== null && link(`candidates/${best}/against/0`, "Tasks won and lost →"),
    diff(patch),
    hypotheses.length > 0 &&
      h(
        "dl.terms.reasons",
        hypotheses.map(([number, text]) => [h("dt", candidateLink(number)), h("dd", prose(text))]),
      ),
    next && run.state === "finished" && canApply && h("p.quiet", withCode(next)),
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
    ...notes.map((note) => h("p.quiet", withCode(note))),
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
    estimate: "an estimate",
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

/** @param {Overview} data @returns {View} */
export function overviewPage(data) {
  const { candidates, best } = data;
  const tables = sections(data.blocks).filter(Boolean);
  const content = [
    verdict(data),
    h("div.columns.uneven", data.diff ? change(data) : tables.shift(), bill(data)),
    tables,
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
