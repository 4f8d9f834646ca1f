//! The small changes that break a function: slips that a person could make, and that leave the code looking whole.

use std::ops::Range;

use super::tokens::{Kind, Language, Token};

/// Each stands in for the other, where it has a space on both sides.
const OPERATORS: [[&str; 2]; 7] =
    [["<", "<="], [">", ">="], ["==", "!="], ["===", "!=="], ["&&", "||"], ["and", "or"], ["+", "-"]];
const WORDS: [[&str; 2]; 4] = [["True", "False"], ["true", "false"], ["break", "continue"], ["0", "1"]];
/// Each stands in for the other, where it is called.
const CALLS: [[&str; 2]; 16] = [
    ["min", "max"],
    ["any", "all"],
    ["some", "every"],
    ["startswith", "endswith"],
    ["startsWith", "endsWith"],
    ["starts_with", "ends_with"],
    ["HasPrefix", "HasSuffix"],
    ["lstrip", "rstrip"],
    ["rsplit", "split"],
    ["partition", "rpartition"],
    ["indexOf", "lastIndexOf"],
    ["push", "unshift"],
    ["pop", "shift"],
    ["floor", "ceil"],
    ["lower", "upper"],
    ["first", "last"],
];
/// Methods that give back the kind of value that they were called on, and so can be left out.
const TIDYING: [&str; 14] = [
    "strip",
    "lstrip",
    "rstrip",
    "lower",
    "casefold",
    "copy",
    "replace",
    "trim",
    "toLowerCase",
    "toUpperCase",
    "slice",
    "filter",
    "reverse",
    "rev",
];
const OPERAND_ENDS: [&str; 13] =
    ["and", "or", "&&", "||", "??", "?", ":", ",", ";", "{", "if", "else", "for"];
const KEYWORDS: [&str; 13] = [
    "return", "raise", "throw", "yield", "const", "let", "var", "import", "from", "with", "super", "elif",
    "else",
];
const MAX_REMOVED_LINES: usize = 5;

/// One change to a file's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn applied_to(&self, source: &str) -> String {
        [&source[..self.range.start], &self.text, &source[self.range.end..]].concat()
    }

    /// The whole lines that it changes.
    pub fn lines<'a>(&self, source: &'a str) -> &'a str {
        let last = source.floor_char_boundary(self.range.end.saturating_sub(1)).max(self.range.start);
        &source[line_start(source, self.range.start)..line_end(source, last)]
    }
}

/// The edits that begin at these places among the tokens.
pub(crate) fn find(
    source: &str,
    tokens: &[Token],
    places: impl Iterator<Item = usize>,
    language: Language,
) -> Vec<Edit> {
    let (code, mut edits, mut first) = (Code { source, tokens, language }, Vec::new(), "");
    for place in places.filter(|place| *place > 0) {
        first = if tokens[place].indent.is_some() { tokens[place].text } else { first };
        // A broken loop hangs, and a broken assertion points at itself.
        if !["while", "for", "assert", "@"].contains(&first) {
            edits.extend(
                [code.swapped(place), code.shortened(place), code.removed(place)].into_iter().flatten(),
            );
        }
    }
    edits
}

struct Code<'a> {
    source: &'a str,
    tokens: &'a [Token<'a>],
    language: Language,
}

impl Code<'_> {
    fn text(&self, place: usize) -> &str {
        self.tokens.get(place).map_or("", |token| token.text)
    }

    fn is_between_values(&self, place: usize) -> bool {
        let (token, before) = (self.tokens[place], self.tokens[place - 1]);
        let after = self.tokens.get(place + 1).is_some_and(|it| it.start > token.end());
        after && before.end() < token.start && matches!(before.kind, Kind::Word | Kind::Literal | Kind::Close)
    }

    /// One token, put in the place of another.
    fn swapped(&self, place: usize) -> Option<Edit> {
        let token = self.tokens[place];
        let other = |pairs: &[[&'static str; 2]]| {
            pairs.iter().find_map(|pair| Some(pair[1 - pair.iter().position(|it| *it == token.text)?]))
        };
        let text = match token.text {
            "??" => "||",
            "2" => "1",
            _ if self.text(place + 1) == "(" && token.kind == Kind::Word && other(&CALLS).is_some() => {
                other(&CALLS)?
            }
            _ => other(&WORDS).or_else(|| other(&OPERATORS).filter(|_| self.is_between_values(place)))?,
        };
        Some(Edit { range: token.start..token.end(), text: text.to_owned() })
    }

    /// An expression, with a part left out.
    fn shortened(&self, place: usize) -> Option<Edit> {
        let (token, before) = (self.tokens[place], self.tokens[place - 1]);
        let next = [1, 2, 3].map(|step| self.text(place + step));
        let last = match (token.text, next) {
            ("not" | "!", _) if token.text == "not" || matches!(before.kind, Kind::Open | Kind::Operator) => {
                return Some(Edit {
                    range: token.start..self.tokens.get(place + 1)?.start,
                    text: String::new(),
                });
            }
            ("is", ["not", "None", _]) => place + 2,
            ("!==", ["undefined", ..]) => place + 1,
            ("+" | "-", ["1", after, _]) if after != "." && self.is_between_values(place) => place + 1,
            (".", [name, "(", _]) if TIDYING.contains(&name) => self.tokens[place + 2].partner,
            ("and" | "or" | "&&" | "||" | "??", _) if self.is_between_values(place) => {
                self.last_before(place + 1, &OPERAND_ENDS)?
            }
            (",", [_, "=", _]) if self.language == Language::Python && token.depth > 0 => {
                self.last_before(place + 1, &[","])?
            }
            _ => return None,
        };
        Some(Edit { range: before.end()..self.tokens[last].end(), text: String::new() })
    }

    /// The last place from `start` on, in its line and its brackets, before any of `ends`.
    fn last_before(&self, start: usize, ends: &[&str]) -> Option<usize> {
        let mut last = self.tokens.get(start).filter(|it| it.kind != Kind::Close)?.partner;
        let goes_on = |it: &&Token| it.kind != Kind::Close && it.indent.is_none() && !ends.contains(&it.text);
        while let Some(next) = self.tokens.get(last + 1).filter(goes_on) {
            last = next.partner;
        }
        Some(last)
    }

    /// A whole statement taken out: a short `if` with no `else`, a call, or an assignment that updates something.
    fn removed(&self, place: usize) -> Option<Edit> {
        let (token, before) = (self.tokens[place], self.tokens[place - 1]);
        let indent = token.indent.filter(|_| token.kind == Kind::Word && !KEYWORDS.contains(&token.text))?;
        let starts_statement = match self.language {
            Language::Python => token.depth == 0,
            _ => {
                ["{", "}", ";"].contains(&before.text) || !matches!(before.kind, Kind::Open | Kind::Operator)
            }
        };
        let mut outer = vec![place];
        let goes_on = |it: &&Token| it.kind != Kind::Close && it.indent.is_none_or(|it| it > indent);
        let mut last = place;
        while let Some(next) = self.tokens.get(last + 1).filter(goes_on) {
            outer.push(last + 1);
            last = next.partner;
        }
        let has = |words: &[&str]| outer.iter().any(|it| words.contains(&self.text(*it)));
        let uses_itself = self.tokens[place + 1..=last].iter().any(|it| it.text == token.text);
        let is_removable = match (token.text, self.text(place + 1)) {
            ("if", _) => !has(&["else"]) && !["elif", "else"].contains(&self.text(last + 1)),
            (_, "=") => uses_itself,
            (_, "." | "(" | "[") => !has(&["+=", "-=", "++", "--", ":", "{"]) && self.text(last) != ",",
            _ => false,
        };
        let has_next = self.tokens.get(last + 1).is_some_and(|it| it.indent == Some(indent));
        let line_before =
            self.tokens[..place].iter().rev().filter(|it| it.depth <= token.depth).find_map(|it| it.indent);
        if !starts_statement || !is_removable || !(has_next || line_before >= Some(indent)) {
            return None;
        }
        let range = line_start(self.source, token.start)..line_end(self.source, self.tokens[last].end());
        let is_alone = self.tokens.get(last + 1).is_none_or(|it| it.start >= range.end);
        (is_alone && self.source[range.clone()].lines().count() <= MAX_REMOVED_LINES)
            .then(|| Edit { range: self.without_trace(range, has_next), text: String::new() })
    }

    /// These lines, with the comment above them and any blank line that would be left hanging.
    fn without_trace(&self, mut lines: Range<usize>, has_next: bool) -> Range<usize> {
        let above = |at: usize| at.checked_sub(1).map(|end| &self.source[line_start(self.source, end)..at]);
        while let Some(comment) =
            above(lines.start).filter(|it| it.trim_start().starts_with(self.language.comment()))
        {
            lines.start -= comment.len();
        }
        let (above, below) = (above(lines.start).unwrap_or_default(), line_end(self.source, lines.end));
        let is_first = above.trim().is_empty() || above.trim_end().ends_with([':', '{']);
        if has_next && is_first && self.source[lines.end..below].trim().is_empty() {
            lines.end = below;
        } else if !has_next && above.trim().is_empty() {
            lines.start -= above.len();
        }
        lines
    }
}

pub(crate) fn line_start(source: &str, at: usize) -> usize {
    source[..at].rfind('\n').map_or(0, |place| place + 1)
}

/// After the line break.
fn line_end(source: &str, at: usize) -> usize {
    source[at..].find('\n').map_or(source.len(), |place| at + place + 1)
}

#[cfg(test)]
mod tests {
    use super::super::functions;
    use super::*;

    fn broken(source: &str, language: Language) -> Vec<String> {
        let functions = functions::find(source, language);
        functions.iter().flat_map(|it| &it.edits).map(|edit| edit.applied_to(source)).collect()
    }

    #[test]
    fn an_expression_is_broken_in_each_way_and_its_strings_and_types_are_not() {
        let source = "def f(a):\n    return g(a.strip(), n=a + 1) < 'x and y' and not a\n";
        let lines: Vec<String> =
            broken(source, Language::Python).iter().map(|it| it[21..].trim().into()).collect();
        let expected = [
            "g(a, n=a + 1) < 'x and y' and not a",
            "g(a.strip()) < 'x and y' and not a",
            "g(a.strip(), n=a - 1) < 'x and y' and not a",
            "g(a.strip(), n=a) < 'x and y' and not a",
            "g(a.strip(), n=a + 0) < 'x and y' and not a",
            "g(a.strip(), n=a + 1) <= 'x and y' and not a",
            "g(a.strip(), n=a + 1) < 'x and y' or not a",
            "g(a.strip(), n=a + 1) < 'x and y'",
            "g(a.strip(), n=a + 1) < 'x and y' and a",
        ];
        assert_eq!(lines, expected);
        assert_eq!(broken("fn f() { g::<Vec<u8>>(|| a!(b), &&c) }", Language::Rust), [""; 0]);
    }

    #[test]
    fn a_statement_goes_with_its_comment_and_leaves_no_gap() {
        let source = "def f(a):\n    # Nothing to do.\n    if a:\n        return\n\n    a.run()\n";
        let expected =
            ["def f(a):\n    a.run()\n", "def f(a):\n    # Nothing to do.\n    if a:\n        return\n"];
        assert_eq!(broken(source, Language::Python), expected);
        let source = "function f(a) {\n  if (a) {\n    a.b();\n  } else {\n    c;\n  }\n  a.d = e;\n}\n";
        assert_eq!(broken(source, Language::Script), [source.replace("  a.d = e;\n", "")]);
    }
}
