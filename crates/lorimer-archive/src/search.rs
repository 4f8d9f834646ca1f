//! Finds words in what rollouts answered, and in what the grader said of them.

use lorimer_core::{Digest, InputError};
use regex::bytes::{Regex, RegexBuilder};
use rusqlite::{Row, params};

use crate::{Archive, ArchiveError, RunId, digest};

const LONGEST_SEARCH: usize = 1000;

/// Words to be found in any letter case.
pub(crate) struct Search {
    pattern: Regex,
    /// For `LIKE`, which is a quick first filter.
    pub like: String,
}

impl Search {
    pub fn new(words: &str) -> Result<Self, InputError> {
        let pattern = RegexBuilder::new(&regex::escape(words)).case_insensitive(true).build().ok();
        let too_long =
            || InputError::new(format!("the search is over {LONGEST_SEARCH} bytes"), "Use fewer words.");
        let pattern = pattern.filter(|_| words.len() <= LONGEST_SEARCH).ok_or_else(too_long)?;
        // `LIKE` ignores case only for ASCII, and JSON escapes some characters, so those become wildcards.
        let wildcard = |c: char| match c {
            '"' | '\\' | ..' ' => '%',
            _ if c == '%' || !c.is_ascii() => '_',
            _ => c,
        };
        Ok(Self { pattern, like: format!("%{}%", words.chars().map(wildcard).collect::<String>()) })
    }

    pub fn is_in(&self, row: &Row, column: usize) -> bool {
        row.get_ref(column).is_ok_and(|it| it.as_bytes().is_ok_and(|it| self.pattern.is_match(it)))
    }
}

impl Archive {
    /// For each harness, with its weights, the task and the trial of each rollout whose answer or feedback holds these words.
    pub fn rollouts_holding(
        &self,
        run: RunId,
        harnesses: impl ExactSizeIterator<Item = (Digest, u32)>,
        words: &str,
    ) -> Result<Vec<Vec<(Digest, u32)>>, ArchiveError> {
        // Both read the rows in the table's own order, which is far quicker than the index's. An `eval` has one or two
        // harnesses, which may own most of the table, and then it is quicker still not to list their rows first.
        let rows = match harnesses.len() {
            ..=2 => "+run = ? AND +harness = ? AND weights = ?",
            _ => "id IN (SELECT id FROM results WHERE run = ? AND harness = ? AND weights = ?)",
        };
        // A record has only the start of a long answer, so one of three digits' length passes whatever it holds.
        let sql = format!(
            r#"SELECT task, trial, json ->> 'feedback',
                   (SELECT executions.json ->> 'output' FROM executions WHERE executions.id = execution)
               FROM results WHERE {rows} AND (json LIKE ? OR json GLOB '*answer_chars":[0-9][0-9][0-9]*')"#
        );
        let search = Search::new(words)?;
        let of_harness = |(harness, weights): (Digest, u32)| {
            let found = self.all(&sql, params![run, harness.0, weights, search.like], |row| {
                let holds = search.is_in(row, 2) || search.is_in(row, 3);
                holds.then(|| Ok((digest(row, 0)?, row.get(1)?))).transpose()
            })?;
            Ok(found.into_iter().flatten().collect())
        };
        harnesses.map(of_harness).collect()
    }
}
