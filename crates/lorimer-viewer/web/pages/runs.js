// The list of runs, or what to run in a project that has none.

import { h } from "../dom.js";
import { cost, count, dollars, moment, percent, points, whole } from "../format.js";
import { badge, heading, runLink, table } from "../parts.js";

/** @import { Spend } from "../format.js" */
/** @import { View } from "../parts.js" */
/**
 * @typedef {{name: string, started: string, state: string, spend: Spend & {rollouts: number},
 *   model: string | null, verdict: string | null, gain: number | null, score: number | null,
 *   interval: number[] | null, reserved_usd: number}} Listed
 */

const FIRST_STEPS = [
  ["lorimer check", "tries the settings and each model"],
  ["lorimer eval", "scores the harness as it is"],
  ["lorimer optimize", "looks for a better one, and tests it on held-out tasks"],
];

/** @param {Listed} run */
function outcome({ verdict, gain, score, interval }) {
  const span = (/** @type {typeof points} */ write) =>
    interval && h("span.quiet", ` (${interval.map(write).join(" to ")})`);
  if (verdict === "unchanged") return badge(verdict);
  if (verdict) return [badge(verdict), ` ${points(gain)} points`, span(points)];
  return score === null ? h("span.quiet", "–") : [percent(score), span(percent)];
}

/** @param {{project: string, runs: Listed[]}} data @returns {View} */
export function runsPage({ project, runs }) {
  if (!runs.length) {
    const content = h(
      "div.card.empty",
      h("h1", "Nothing has been run in this project yet"),
      h("p.quiet", "Run one of these in its folder. This page will fill in by itself."),
      h(
        "dl.terms",
        FIRST_STEPS.map(([command, purpose]) => [h("dt", h("code", command)), h("dd", purpose)]),
      ),
    );
    return { title: project, content };
  }
  const row = (/** @type {Listed} */ it) => [
    h("span.unbroken", runLink(it.name)),
    h("span.unbroken", it.state === "finished" ? outcome(it) : badge(it.state)),
    h("span.quiet", it.model),
    whole(it.spend.rollouts),
    [cost(it.spend), it.reserved_usd > 0 && h("p.quiet", `${dollars(it.reserved_usd)} of it reserved`)],
    moment(it.started),
  ];
  const headings = ["Run", "Result, with its 95% interval", "Model*", "Rollouts#", "Cost#", "Started#"];
  return {
    title: project,
    content: [heading(project, count(runs.length, "run")), table(headings, runs.map(row))],
  };
}
