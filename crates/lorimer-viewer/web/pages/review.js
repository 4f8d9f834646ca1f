// One rollout at a time, for a person to mark its grade right or wrong and to leave a note.

import { EVERY_ANSWER, answerControls, grade } from "../answers.js";
import { diff } from "../diff.js";
import { h } from "../dom.js";
import { madeFiles } from "../files.js";
import { count, whole } from "../format.js";
import { heading, link, nothing, section, terms, traceLink, withCode } from "../parts.js";
import { amended, here, send } from "../source.js";
import { piece, taskTerms } from "./trace.js";

/** @import { Answers } from "../answers.js" */
/** @import { View } from "../parts.js" */
/** @import { Trace } from "./trace.js" */
/**
 * @typedef {{split: string, answers: Answers, number: number, total: number, marked: number,
 *   longest_note: number, rollout?: Trace, grader_passes: boolean, grade_is_right: boolean | null,
 *   is_held_out: boolean, note: string}} Review
 */

const TYPING_MILLIS = 400;

/** The two marks and the note. Each is saved as it is made. @param {Review} data @param {string} rollout */
function form({ split, grader_passes, grade_is_right, is_held_out, note, longest_note }, rollout) {
  const [status, path] = [h("p.quiet", { "aria-live": "polite" }), `review/${here().run}/${rollout}`];
  const save = async (/** @type {object} */ remark) => {
    status.textContent = "Saving…";
    const failure = await send(path, remark).catch((/** @type {Error} */ error) => error);
    status.textContent = failure ? `Not saved: ${failure.message}` : "Saved.";
    status.classList.toggle("unsaved", Boolean(failure));
  };
  let [marked, timer] = [grade_is_right, 0];
  const mark = (/** @type {boolean} */ isRight, /** @type {string} */ key, /** @type {string} */ text) => {
    const onclick = () => {
      marked = marked === isRight ? null : isRight;
      marks.forEach((it, place) => (it.ariaPressed = String(marked === (place === 0))));
      save({ grade_is_right: marked });
    };
    const attributes = { onclick, "data-shortcut": key, "aria-pressed": String(marked === isRight) };
    return h(`button.${isRight ? "good" : "bad"}`, attributes, h("kbd", key), text);
  };
  const marks = [
    mark(true, "y", "The grade is right"),
    mark(false, "x", `It is wrong: this should ${grader_passes ? "fail" : "pass"}`),
  ];
  const saveNote = () => {
    clearTimeout(timer);
    removeEventListener("pagehide", saveNote);
    save({ note: box.value });
  };
  const box = /** @type {HTMLTextAreaElement} */ (
    h("textarea", {
      rows: 4,
      maxlength: longest_note,
      "data-shortcut": "e",
      oninput: () => {
        clearTimeout(timer);
        timer = setTimeout(saveNote, TYPING_MILLIS);
        addEventListener("pagehide", saveNote);
      },
      onchange: saveNote,
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.key === "Escape" && box.blur(),
    })
  );
  box.value = note;
  return [
    h("div.marks", marks),
    h("label.stack", h("span", h("kbd", "e"), "Note"), box),
    h(
      "p.quiet",
      split === "test" || is_held_out
        ? "This task is held out, or was, so no editor will read your note."
        : "Editors can read your note. Say what a good answer would do.",
    ),
    status,
  ];
}

/** @param {Review} data */
function steps({ number, total }) {
  const step = (/** @type {number} */ to, /** @type {string} */ key, /** @type {string} */ text) =>
    h(
      "a.button",
      { href: to >= 1 && to <= total && amended({ page: to, rollout: null }), "data-shortcut": key },
      h("kbd", key),
      text,
    );
  return h(
    "nav.pager",
    { "aria-label": "Rollouts" },
    step(number - 1, "k", "Previous"),
    `${whole(number)} of ${whole(total)}`,
    step(number + 1, "j", "Next"),
  );
}

/** @param {Review} data @param {Trace} it */
function rollout(data, it) {
  const { about, files } = it;
  const isPartial = ![0, 1].includes(about?.score ?? 0);
  const countsAs = isPartial && h("span.quiet", `counts as a ${data.grader_passes ? "pass" : "fail"}`);
  const answer = terms([
    ["Answer", piece(it, "output") || h("span.quiet", "None")],
    ["Why it ended", piece(it, "cause")],
  ]);
  return h(
    "div.columns.uneven.review",
    section(
      about?.page ? ["Task ", link(about.page, h("code", about.task))] : "Task",
      traceLink([it.name], "Its trace →"),
      h("div.card", taskTerms(it)),
      h("div.card.stack", answer, madeFiles(files.documents), files.diff && diff(files.diff, it.name)),
    ),
    section(
      "The grade",
      null,
      h(
        "div.card.stack",
        h("p", grade(about, it.exit), countsAs),
        piece(it, "feedback"),
        form(data, it.name),
      ),
    ),
  );
}

/** @param {Review} data @returns {View} */
export function reviewPage(data) {
  const { answers, number, marked, split } = data;
  const everything = h("a", { href: amended({ ...EVERY_ANSWER, page: null }) }, "Review all of them");
  const content = [
    h(
      "div.split",
      heading(
        "Review",
        split === "test" ? "Held-out tasks" : "Search tasks",
        `${count(marked, "grade")} marked in this project`,
        withCode("`lorimer eval --labels` measures the grader against them"),
      ),
      data.rollout && steps(data),
    ),
    h(
      "section",
      // An outage has no grade to review.
      answerControls({ ...answers, causes: answers.causes.filter((it) => it.cause !== "outage") }, []),
      data.rollout ? rollout(data, data.rollout) : nothing(["No graded rollout matches. ", everything]),
    ),
  ];
  // An address with no number means the first rollout with no mark, which marking it would change.
  const arrive = () => history.replaceState(null, "", amended({ page: number, rollout: null }));
  return { title: "Review", content, arrive };
}
