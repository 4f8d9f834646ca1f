//! Tells a user's corrections from their other turns, by their wording alone. It knows only English.

use std::sync::LazyLock;

use lorimer_core::atif::Source;
use regex::Regex;

use crate::{Format, Transcript};

/// A turn of more words than this that corrects nothing is a new request.
const MAX_ASIDE_WORDS: usize = 6;

static CORRECTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let opening =
        "no|nope|wait|stop|actually|but|hm+|ugh|use|keep|put|remove|undo|please (?:use|keep|remove|undo)";
    let anywhere = "don['’]?t|do not|didn['’]?t|doesn['’]?t|isn['’]?t|shouldn['’]?t|should(?: not| have| be| use)|must|\
                    never|always|instead|rather than|wrong|incorrect|revert|forgot|missed|you broke|\
                    not what|not like|that['’]?s not|still (?:fail|broken|not)\\w*|why (?:did|are|would) you|\
                    i (?:said|asked|told you|meant)|we (?:use|prefer)|too (?:long|verbose|complex|many|much)|, not";
    Regex::new(&format!(r"(?i)^\W*(?:{opening})\b|\b(?:{anywhere})\b")).ok()
});
static APPROVES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "lgtm|looks? (?:good|great)|thanks?|thank you|nice|great|perfect|ship it|approved|no (?:problem|worries|thanks)";
    Regex::new(&format!(r"(?i)^\W*(?:(?:{words})\b|$)")).ok()
});

/// A transcript's first request, and what the user said once the agent had begun on it.
pub struct Corrected<'a> {
    pub request: String,
    /// Later turns that find fault with the work on that request. Of a pull request, all but approvals.
    pub corrections: Vec<&'a str>,
    /// The user's other later turns.
    pub others: Vec<&'a str>,
}

impl Transcript {
    /// `None` if it does not begin with a request of its own.
    pub fn corrected(&self) -> Option<Corrected<'_>> {
        let steps = &self.trajectory.steps;
        let (opening, later) = steps.split_at(steps.iter().position(|step| step.source == Source::Agent)?);
        let asked = opening.iter().filter(|step| step.source == Source::User);
        let request = asked.map(|step| step.message.trim()).collect::<Vec<_>>().join("\n\n");
        if self.is_fragment || request.is_empty() || later[0].is_copied_context {
            return None;
        }
        let mut corrected = Corrected { request, corrections: Vec::new(), others: Vec::new() };
        let (is_review, mut has_moved_on) = (self.format == Format::Review, false);
        for turn in later.iter().filter(|step| step.source == Source::User).map(|step| step.message.trim()) {
            let says = |pattern: &Option<Regex>| pattern.as_ref().is_some_and(|it| it.is_match(turn));
            let (words, corrects) = (turn.split_whitespace().count(), says(&CORRECTS));
            // The "no" of "no problem" corrects nothing.
            let is_about_more = || {
                let marked = APPROVES.as_ref().map(|it| it.replace(turn, "OK"));
                marked.zip(CORRECTS.as_ref()).is_some_and(|(rest, corrects)| corrects.is_match(&rest))
            };
            let is_approval = says(&APPROVES) && (words <= 2 || !is_about_more());
            if !has_moved_on && !is_approval && words > 1 && (corrects || is_review) {
                corrected.corrections.push(turn);
            } else {
                has_moved_on |= !is_review && words > MAX_ASIDE_WORDS;
                corrected.others.push(turn);
            }
        }
        Some(corrected)
    }
}
