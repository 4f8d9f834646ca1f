// The curves of `train`, and of an `evolve` that trains the model too.

import { SCORE_AXIS, key, plot } from "../../../lorimer-viewer/web/charts.js";
import { h } from "../../../lorimer-viewer/web/dom.js";
import { count, decimal, duration, percent, whole } from "../../../lorimer-viewer/web/format.js";
import { fold, heading, link, nothing, section, table, terms } from "../../../lorimer-viewer/web/parts.js";
import { invitations, pages } from "../../../lorimer-viewer/web/registry.js";

/** @import { Axis, Point } from "../../../lorimer-viewer/web/charts.js" */
/** @import { View } from "../../../lorimer-viewer/web/parts.js" */
/** @typedef {"reward" | "validation" | "kl" | "entropy" | "abstention" | "unusable" | "clipped"} Measure */
/**
 * @typedef {Partial<Record<Measure, number | null>> & {step: number, round: number | null, samples: number,
 *   informative: number, checkpoint: boolean, millis: number}} Step
 * @typedef {{base_model: string, path: string | null, chosen_step: number | null, machine: {device: string,
 *   parameters: number, trained: number} | null}} Findings
 */

/** A longer curve is drawn without its points. */
const POINTS_DRAWN = 40;
const PLAIN = { write: decimal };

/**
 * @type {[string, string, Omit<Axis, "label">, Measure, Measure?][]} Each chart's title, meaning,
 *   axis and curves.
 */
const CHARTS = [
  ["Reward", "the mean of a step's samples", PLAIN, "reward"],
  ["Validation", "on tasks kept out of training", SCORE_AXIS, "validation"],
  ["Abstention", "the share of samples", { ...SCORE_AXIS, from: 0 }, "abstention", "unusable"],
  ["KL", "how far the weights have moved", { ...PLAIN, from: 0 }, "kl"],
  ["Entropy", "near zero, it has stopped exploring", { ...PLAIN, from: 0 }, "entropy"],
  ["Clipped", "tokens whose gradient was lost", { ...SCORE_AXIS, from: 0 }, "clipped"],
];

/** @param {Step[]} steps @param {number | null} chosen @param {(typeof CHARTS)[0]} chart */
function curve(steps, chosen, [title, meaning, axis, first, second]) {
  const through = (/** @type {Measure} */ measure) =>
    steps.flatMap((it) => (typeof it[measure] === "number" ? [[it.step, it[measure]]] : []));
  const own = through(first);
  if (!own.length) return null;
  /** @type {Point[]} */
  const marks = own.map(([x, y]) => {
    const isChosen = x === chosen && first === "validation";
    return {
      x,
      y,
      shape: isChosen ? "best" : "solid",
      title: `Step ${x}: ${axis.write(y)}`,
      label: isChosen ? "chosen" : undefined,
    };
  });
  const chart = plot({
    x: { label: "Step", write: whole, from: 0, to: steps.at(-1)?.step, whole: true },
    y: { ...axis, label: title },
    lines: second ? [{ through: through(second), stroke: "third" }, { through: own }] : [{ through: own }],
    marks: marks.filter((it) => it.label || own.length <= POINTS_DRAWN),
    legend: second && [key("first", "abstained"), key("third", "could not be used")],
  });
  return section(title, meaning, chart);
}

/** @param {Step[]} steps */
function figures(steps) {
  const row = (/** @type {Step} */ it) => [
    h(
      "span.unbroken",
      it.step,
      it.round !== null && [", after ", link(`rounds/${it.round}`, `round ${it.round}`)],
      it.checkpoint && h("span.quiet", " saved"),
    ),
    ...[it.reward, it.kl, it.entropy].map(decimal),
    ...[it.abstention, it.validation].map(percent),
    `${whole(it.informative)} of ${whole(it.samples)}`,
    duration(it.millis),
  ];
  const headings = [
    "Step",
    "Reward#",
    "KL#",
    "Entropy#",
    "Abstained#",
    "Validation#",
    "Samples that taught#",
    "Time#",
  ];
  return table(headings, steps.map(row));
}

/** @param {{steps: Step[], findings: Findings | null}} data @returns {View} */
function trainingPage({ steps, findings }) {
  const { base_model, path, machine, chosen_step = null } = findings ?? {};
  const weights = terms([
    ["From", base_model],
    [
      "Trained",
      machine &&
        `${decimal(machine.trained / 1e6)} of ${decimal(machine.parameters / 1e6)} million parameters, on ${machine.device}`,
    ],
    [`Step ${chosen_step} is in`, path && h("code", path)],
  ]);
  const content = [
    heading("Training", count(steps.at(-1)?.step ?? 0, "step")),
    steps.length
      ? h(
          "div.columns.thirds",
          CHARTS.map((chart) => curve(steps, chosen_step, chart)),
        )
      : nothing("It has taken no step yet."),
    weights && section("The weights", null, h("div.card", weights)),
    steps.length > 0 && fold("steps", "Every step's figures", () => figures(steps)),
  ];
  return { title: "Training", content };
}

pages.push([/^training$/, trainingPage]);
invitations.training = "See the curves →";
