// What each edit is worth, and the rollouts of the combinations from which that is learned.

import { key, plot } from "../charts.js";
import { diff } from "../diff.js";
import { h, joined } from "../dom.js";
import { capital, count, points, whole } from "../format.js";
import {
  badge,
  candidateLink,
  heading,
  link,
  nothing,
  pager,
  prose,
  result,
  section,
  table,
  traceLink,
  withTasks,
} from "../parts.js";

/** @import { Point } from "../charts.js" */
/** @import { View } from "../parts.js" */
/**
 * @typedef {{gain: number, interval: number[], rollouts: number}} Worth
 * @typedef {{number: number, name: string, in_leader: boolean, worth: Worth | null,
 *   notes: string[] | null, named_tasks: string[]}} Edit
 * @typedef {{edits: number[], task: string, input: string, score: number | null, trace: string}} Combined
 * @typedef {{total: number, size: number, rows: Combined[]}} Combinations
 */

const MEANING = "An estimate of what each adds to the leader's score on the search tasks";

/** @param {Worth} it */
const span = ({ interval }) => interval.map((end) => points(end)).join(" to ");

/** @param {Edit} it */
const standing = (it) => (it.in_leader ? badge("in the leader", "good") : badge("left out", "plain"));

/** @param {Edit} it */
const notes = (it) =>
  (it.notes ?? []).map((note) => h("p.quiet", withTasks(`${capital(note)}.`, it.named_tasks)));

/** An interval against zero, on a scale that runs as far as `reach` each way. @param {Worth} it @param {number} reach */
function bar({ gain, interval: [low, high] }, reach) {
  const at = (/** @type {number} */ value) => `${50 + (50 * value) / reach}%`;
  const places = { "--low": at(low), "--high": at(high), "--gain": at(gain), "aria-hidden": "true" };
  return h(`span.worth.${low > 0 ? "good" : high < 0 ? "bad" : "plain"}`, places);
}

/** @param {{total: number, size: number, rows: Edit[], combined_rollouts: number}} data @returns {View} */
export function editsPage({ total, size, rows, combined_rollouts: combined }) {
  const reach = Math.max(0.01, ...rows.flatMap((it) => it.worth?.interval ?? []).map(Math.abs));
  const row = (/** @type {Edit} */ it) => [
    [link(`edits/${it.number}`, `Edit ${it.number}`), " ", it.name, " ", it.in_leader && standing(it), notes(it)],
    h("strong", points(it.worth?.gain)),
    it.worth ? [bar(it.worth, reach), h("span.quiet.unbroken", span(it.worth))] : "not weighed yet",
    whole(it.worth?.rollouts),
  ];
  const content = [
    heading("Edits", MEANING, link("combinations", `${count(combined, "rollout")} of combinations →`)),
    h(
      "section.edits",
      table(["Edit*", "Points#", "95% interval", "Rollouts#"], rows.map(row)),
      pager(total, size),
    ),
  ];
  return { title: "Edits", content };
}

/** @param {Combinations} data */
function combinations({ total, size, rows }) {
  const row = (/** @type {Combined} */ it) => [
    link(`tasks/${it.task}`, it.input),
    result(it.score),
    h("span.unbroken", traceLink([it.trace], "Trace")),
    it.edits.length
      ? joined(
          it.edits.map((edit) => link(`edits/${edit}`, edit)),
          ", ",
        )
      : "none",
  ];
  return [
    total ? table(["Task*", "Result", "", "Edits carried*"], rows.map(row)) : nothing("None has run yet."),
    pager(total, size),
  ];
}

/** @param {Combinations} data @returns {View} */
export function combinationsPage(data) {
  const facts = [`${count(data.total, "rollout")}, the newest first`, "No candidate's score counts them"];
  return {
    title: "Combinations",
    content: [heading("Combinations", ...facts, link("edits", "Edits →")), h("section", combinations(data))],
  };
}

/** @param {Worth[]} history */
function learning(history) {
  const line = (/** @type {(it: Worth) => number} */ value) => history.map((it) => [it.rollouts, value(it)]);
  /** @type {Point[]} */
  const marks = history.map((it) => ({
    x: it.rollouts,
    y: it.gain,
    shape: "solid",
    title: `${points(it.gain)} points (${span(it)}), after ${count(it.rollouts, "rollout")}`,
  }));
  return plot({
    x: { label: "Rollouts that carried it", write: whole, from: 0, whole: true },
    y: { label: "Points", write: (gain) => points(gain).replace(/\.0$/, ""), from: 0 },
    lines: [
      { through: line((it) => it.gain) },
      { through: line((it) => it.interval[0]), stroke: "third" },
      { through: line((it) => it.interval[1]), stroke: "third" },
    ],
    marks,
    legend: [key("first", "its worth, in points"), key("third", "95% interval")],
  });
}

/**
 * @param {Combinations & {edit: Edit, hypothesis: string, diff: string | null, history: Worth[]}} data
 * @returns {View}
 */
export function editPage(data) {
  const { edit, hypothesis, history } = data;
  const title = `Edit ${edit.number}`;
  const others = (edit.worth?.rollouts ?? 0) - data.total;
  const content = [
    heading(
      [title, edit.name !== hypothesis && edit.name && h("span.quiet", ` ${edit.name}`)],
      standing(edit),
      edit.worth && `About ${points(edit.worth.gain)} points (${span(edit.worth)})`,
      ["proposed as ", candidateLink(edit.number)],
    ),
    h(
      "div.columns",
      section(
        "Its worth, as it was learned",
        null,
        history.length ? learning(history) : nothing("It has not been weighed yet."),
        notes(edit),
      ),
      section("What it changes", null, hypothesis && prose(hypothesis), data.diff && diff(data.diff)),
    ),
    section(
      "Combinations that carried it",
      count(data.total, "rollout") + (others > 0 ? `, besides ${whole(others)} of candidates` : ""),
      combinations(data),
    ),
  ];
  return { title, content };
}
