//! The instructions as numbered passages, by which a model cites them.

use std::fmt::Write;

use lorimer_core::text::fence;

use super::stands_in;
use crate::agent_files::{AgentFiles, Document, Role};
use crate::finding::Evidence;
use crate::markdown::{Form, Passage};

/// The most of the instructions that a model is shown.
const MAX_CHARS: usize = 60_000;

pub(super) struct Rules<'a> {
    /// Rule 1 is the first.
    passages: Vec<(&'a Document, &'a Passage)>,
    /// Fenced, with each rule after its number.
    pub listing: String,
}

impl<'a> Rules<'a> {
    /// Those that every call carries come first.
    pub fn of(files: &'a AgentFiles, warnings: &mut Vec<String>) -> Self {
        let mut documents: Vec<&Document> = files.of_role(Role::Instructions).collect();
        documents.sort_by_key(|document| !document.is_always_on());
        let (mut passages, mut listing) = (Vec::new(), String::new());
        'documents: for document in documents {
            let _ = writeln!(listing, "\n=== {} ===", document.path);
            for passage in &document.passages {
                let text = document.text_of(passage).trim_end();
                if listing.len() + text.len() > MAX_CHARS {
                    let place = format!("{}:{}", document.path, document.lines_of(passage).0);
                    warnings.push(format!(
                        "the model read the instructions only up to {place}, since they are long"
                    ));
                    break 'documents;
                }
                let indent = match passage.form {
                    Form::Heading(level) => {
                        let _ = writeln!(listing, "{} {text}", "#".repeat(level));
                        continue;
                    }
                    Form::Item { depth, .. } => 2 * (depth - 1),
                    _ => 0,
                };
                passages.push((document, passage));
                let _ = writeln!(listing, "{:indent$}[{}] {text}", "", passages.len());
            }
        }
        Self { passages, listing: fence(listing.trim_start()) }
    }

    pub fn len(&self) -> usize {
        self.passages.len()
    }

    pub fn document(&self, number: usize) -> Option<&'a Document> {
        Some(self.passages.get(number.checked_sub(1)?)?.0)
    }

    /// The rule, or `quote` from it if that stands there.
    pub fn cite(&self, number: usize, quote: Option<&str>) -> Option<Evidence> {
        let (document, passage) = self.passages.get(number.checked_sub(1)?)?;
        let (text, (first, last)) = (document.text_of(passage), document.lines_of(passage));
        let quote = quote.unwrap_or(text);
        let line = (first..=last).find(|&line| stands_in(quote, document.line(line))).unwrap_or(first);
        stands_in(quote, text).then(|| document.quote(line, quote))
    }
}
