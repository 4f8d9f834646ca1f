// One candidate, set against another.

import { diff } from "../diff.js";
import { h, joined } from "../dom.js";
import { candidateName, capital, count, duration, percent, points, whole } from "../format.js";
import {
  badge,
  candidateLink,
  fold,
  heading,
  nothing,
  prose,
  section,
  table,
  terms,
  toneOf,
  traceLink,
  withTasks,
} from "../parts.js";
import { address, exported, has } from "../source.js";
import { candidateSections } from "../registry.js";

/** @import { View } from "../parts.js" */
/**
 * @typedef {{assembled?: boolean, number: number, iteration: number, harness: string | null, parent: number | null,
 *   challenged: number | null, name: string, hypothesis: string, components: string[], status: string,
 *   reason: string | null, detail: string | null, led: boolean, score: number | null, delta: number | null,
 *   context_chars: number | null, tasks: number, rollouts: number,
 *   worth?: {gain: number, interval: number[], rollouts: number, notes: string[]}}} Candidate
 * @typedef {{task: string, input: string, scores: (number | null)[], outputs: string[],
 *   traces: string[] | null}} Move
 * @typedef {{split: string, shared: number, won: {count: number, tasks: Move[]}, lost: {count: number,
 *   tasks: Move[]}}} Duel
 * @typedef {{iteration: number, trace: string, millis: number, calls: number, steps: number, total: number,
 *   uses: {step: number, tool: string, what: string}[]}} Editor
 * @typedef {{candidate: Candidate, estimated: boolean, best: number | null, line: number[], names: [string,
 *   boolean][], against: number | null, diff: string | null, files: [string, string | null][] | null,
 *   duels: Duel[], editor: Editor | null, method: unknown, fate: string, named_tasks: string[]}} Data
 */

const MOVES_SHOWN = 6;
const USES_SHOWN = 12;
const ANCESTORS_SHOWN = 5;

/** @param {Data} data */
function fate({ candidate: it, fate: sentence, named_tasks, estimated }) {
  const about = estimated ? "about " : "";
  const card = h(
    `div.card.stack.edged.${toneOf(it.status)}`,
    h("p", h("strong", sentence)),
    it.reason && prose(withTasks(capital(it.reason), named_tasks)),
    it.detail && h("pre.text", it.detail),
    terms([
      [
        "Search score",
        it.score !== null &&
          (it.rollouts > 0
            ? `${about}${percent(it.score)}, from ${count(it.rollouts, "rollout")} on ${count(it.tasks, "task")}`
            : estimated && `about ${percent(it.score)}`),
      ],
      [
        "Its edit's worth",
        it.worth !== undefined &&
          [
            `about ${points(it.worth.gain)} points (${it.worth.interval.map((end) => points(end)).join(" to ")}) beside the leader's other edits`,
            `from ${count(it.worth.rollouts, "rollout")}`,
            ...it.worth.notes,
          ].join("; "),
      ],
      [
        it.worth ? "By itself" : "Over the leader",
        it.delta !== null &&
          it.challenged !== null && [
            `${about}${points(it.delta)} points, against `,
            candidateLink(it.challenged),
          ],
      ],
      [
        "Context",
        it.context_chars !== null && `${whole(it.context_chars)} characters in a rollout`,
      ],
    ]),
  );
  return section("What became of it", null, card);
}

/** @param {Data} data */
function chooser({ candidate, names, against }) {
  const path = (/** @type {number} */ other) =>
    `candidates/${candidate.number}${other === candidate.parent ? "" : `/against/${other}`}`;
  const option = (/** @type {[string, boolean]} */ [name, hasFiles], /** @type {number} */ number) =>
    hasFiles &&
    number !== candidate.number &&
    has(path(number)) &&
    h(
      "option",
      { value: number, selected: number === against },
      candidateName(number),
      number === candidate.parent && " (its parent)",
      number > 0 && name && `: ${name}`,
    );
  const options = names.map(option).filter(Boolean);
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
    location.assign(address(path(Number(target.value))));
  const none = against === null && h("option", { selected: true, disabled: true }, "nothing");
  return (
    options.length > 0 &&
    h("label", "Against ", h("select", { "data-key": "against", onchange }, none, options))
  );
}

/** @param {Data} data */
function changes({ diff: patch, files }) {
  const file = (/** @type {[string, string | null]} */ [path, text]) =>
    h(
      "div.file",
      h("header", h("code", path), text === null && badge("binary")),
      text !== null && h("pre.text", text),
    );
  if (files) return h("div.diff", files.map(file));
  if (patch === null) return nothing("There is no diff, because its folder could not be read.");
  return patch ? diff(patch) : nothing("The two have the same files.");
}

/** @param {Data} data @param {Duel} duel */
function wonAndLost({ candidate, against }, { split, shared, won, lost }) {
  const column = (/** @type {"won" | "lost"} */ kind, /** @type {Duel["won"]} */ moves) => {
    const answer = (/** @type {Move} */ it, /** @type {number} */ side) => [
      it.outputs[side] ? h("q", it.outputs[side]) : "nothing",
      ![0, 1].includes(it.scores[side] ?? 0) && ` (${percent(it.scores[side])})`,
    ];
    const row = (/** @type {Move} */ it) =>
      h("li", traceLink(it.traces, it.input), h("p.quiet", answer(it, 0), " → ", answer(it, 1)));
    const rest = moves.tasks.slice(MOVES_SHOWN);
    const inGrid = address("tasks", { split, show: kind, of: candidate.number, against });
    return h(
      `div.card.moves.${kind}`,
      h("h3", badge(kind), " ", count(moves.count, "task")),
      h("ul", moves.tasks.slice(0, MOVES_SHOWN).map(row)),
      rest.length > 0 && fold(split + kind, `${rest.length} more`, () => h("ul", rest.map(row))),
      moves.count > moves.tasks.length &&
        !exported &&
        h("a", { href: inGrid }, `All ${whole(moves.count)} in the grid →`),
    );
  };
  return section(
    `${split === "test" ? "Held-out" : "Search"} tasks won and lost`,
    `of ${whole(shared)} that both were scored on; each opens the two traces`,
    h("div.columns.close", column("won", won), column("lost", lost)),
  );
}

/** @param {Editor} it */
function readings(it) {
  const path = `traces/${it.trace}`;
  const row = (/** @type {Editor["uses"][0]} */ { step, tool, what }) => [
    has(path) ? h("a", { href: address(path, { step }) }, step) : step,
    tool,
    h("code", what),
  ];
  const draw = (/** @type {Editor["uses"]} */ uses) => table(["Step#", "Tool", "On*"], uses.map(row));
  const rest = it.uses.slice(USES_SHOWN);
  const facts = [
    it.calls > 0 && count(it.calls, "model call"),
    duration(it.millis),
    it.steps > 0 && traceLink([it.trace], "Its whole trace →"),
  ];
  return section(
    "What its editor read",
    joined(facts),
    it.total
      ? draw(it.uses.slice(0, USES_SHOWN))
      : nothing("This editor used no tools that Lorimer can see, so there is no record of what it read."),
    rest.length > 0 && fold("uses", `${rest.length} more`, () => draw(rest)),
    it.total > it.uses.length && h("p.quiet", `Its trace has the other ${whole(it.total - it.uses.length)}.`),
  );
}

/** @param {Data} data @returns {View} */
export function candidatePage(data) {
  const { candidate: it, best, line, editor } = data;
  const title = candidateName(it.number);
  const ancestors = line.slice(0, -1);
  const descent = [
    ancestors.length > ANCESTORS_SHOWN && "…",
    ...ancestors.slice(-ANCESTORS_SHOWN).map(candidateLink),
  ];
  const claim = h(
    "div.card.stack",
    it.hypothesis ? prose(it.hypothesis) : h("p.quiet", it.assembled ? "Code put it together." : "Its editor gave none."),
    it.components.length > 0 && h("p.quiet", `It changes: ${it.components.join(", ")}.`),
  );
  const content = [
    heading(
      [title, it.number > 0 && it.name && h("span.quiet", ` ${it.name}`)],
      [it.number === best && [badge("best", "good"), " "], badge(it.status)],
      it.number > 0 && `iteration ${it.iteration}`,
      ancestors.length > 0 && ["from ", joined(descent, " → ")],
      it.harness && h("code", it.harness.slice(0, 12)),
    ),
    h("div.columns", it.number > 0 && section("Hypothesis", null, claim), fate(data)),
    section(data.files ? "Its files" : "Diff", chooser(data), changes(data)),
    candidateSections.map((draw) => draw(data.method, data.named_tasks)),
    data.duels.map((duel) => wonAndLost(data, duel)),
    editor && readings(editor),
  ];
  return { title, content };
}
