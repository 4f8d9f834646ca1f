// Whose answers a list shows, what it is narrowed to, and one answer in a row of the grid.

import { h } from "./dom.js";
import { whole, words } from "./format.js";
import { badge, result } from "./parts.js";
import { amended, exported, here, linkAddress } from "./source.js";

/** @import { Link } from "./source.js" */
/**
 * @typedef {{label: string, harness: string | null,
 *   causes: {cause: string, name: string, rollouts: number, link: Link}[]}} Answers
 * @typedef {{column: string | null, cause: string | null, output: string, feedback: string}} Answer
 * @typedef {{key: string, harness: string, label: string}} Whose
 */

/** The filters that only a link sets, and what each keeps. */
const NARROWINGS = {
  target: "Target is",
  answer: "Answered",
  group: "In group",
  set: "In data set",
  part: "Lost marks from",
};

/** The changes to a query that lift every filter on answers. */
export const EVERY_ANSWER = Object.fromEntries(["cause", ...Object.keys(NARROWINGS)].map((it) => [it, null]));

/** @param {string} cause */
const causeBadge = (cause) => badge(cause, cause === "outage" ? "warn" : "bad");

/**
 * A rollout's score, and why it fell short or how it ended, where that says more.
 * @param {{graded?: boolean, score?: number | null, cause?: string | null} | null} it @param {string} exit
 */
export function grade(it, exit) {
  const why = it?.cause
    ? it.cause !== "wrong" && causeBadge(it.cause)
    : exit !== "done" && badge(words(exit), "warn");
  return [it?.graded && result(it.score), " ", why];
}

/** @param {Answers} answers @param {Whose[]} others */
function chooser({ label, harness }, others) {
  if (exported || !harness || others.length < 2) return h("span.quiet", `Answers: ${label}`);
  const offered = others.some((it) => it.harness === harness) ? others : [{ harness, label }, ...others];
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => {
    target.blur();
    location.assign(amended({ harness: target.value, page: null }));
  };
  const options = offered.map((it) =>
    h("option", { value: it.harness, selected: it.harness === harness }, it.label),
  );
  return h("label.quiet", "Answers: ", h("select", { onchange }, options));
}

/**
 * Whose answers they are, its failures by cause, and any other filter in force.
 * @param {Answers} answers @param {Whose[]} others The harnesses that the reader may switch to.
 */
export function answerControls(answers, others) {
  const { query } = here();
  // An export holds the whole list, and the lists that links lead to.
  const unfiltered = amended({ ...EVERY_ANSWER, page: null, ...(exported && { harness: null }) });
  const cause = (/** @type {Answers["causes"][0]} */ it) => {
    const chosen = it.cause === query.cause;
    const href = exported ? linkAddress(it.link) : amended({ cause: it.cause, page: null });
    const undone = exported ? unfiltered : amended({ cause: null, page: null });
    return h(
      "a",
      { href: chosen ? undone : href, "aria-current": chosen && "true", "data-key": it.cause },
      it.name,
      " ",
      h("span.quiet", whole(it.rollouts)),
    );
  };
  const narrowed = Object.entries(NARROWINGS).filter(([name]) => name in query);
  return h(
    "div.controls.answers",
    chooser(answers, others),
    answers.causes.length > 0 &&
      !(exported && narrowed.length) && [
        h("span.quiet", "Failed rollouts:"),
        h("nav.choices", { "aria-label": "Failures" }, answers.causes.map(cause)),
      ],
    narrowed.map(([name, text]) => h("span", `${text} `, h("code", query[name]))),
    (narrowed.length > 0 || query.cause) && h("a", { href: unfiltered }, "Clear the filter"),
  );
}

/** The lines under a task in the grid. @param {Answer | null} it @param {Whose[]} columns */
export function answerLines(it, columns) {
  const whose = columns.find((column) => column.key === it?.column)?.label;
  return (
    it && [
      h(
        "span.answer",
        { title: it.output },
        it.cause && [causeBadge(it.cause), " "],
        whose && h("span.quiet", `${whose}: `),
        it.output ? h("q", it.output) : h("span.quiet", "No answer"),
      ),
      it.feedback && h("span.quiet.feedback", { title: it.feedback }, it.feedback),
    ]
  );
}
