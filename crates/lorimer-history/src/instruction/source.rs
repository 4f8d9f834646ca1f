//! Source files as far as they are code: what a comment or a docstring says is neither a name nor a text of the program.

use std::ops::Range;

use crate::breaking::tokens::{Kind, Language, Token};
use crate::change::Edited;
use crate::interface::compiled;

/// For a file in no known language: a string, or else a comment.
const STRING_OR_COMMENT: &str =
    r#"(?m)("(?:[^"\\\n]|\\.)*"|\B'(?:[^'\\\n]|\\.)*')|(?:^|\s)(?:#|//).*|(?s:/\*.*?\*/)"#;

/// Some lines of one or more files.
#[derive(Default)]
pub(crate) struct Source {
    /// With spaces in place of comments.
    pub code: String,
    /// With spaces in place of strings too.
    pub bare: String,
    /// The strings and regular expressions, without their quotation marks.
    pub literals: Vec<String>,
}

impl Source {
    pub fn before(files: &[Edited]) -> Self {
        Self::join(files.iter().map(|file| Self::of(&file.path, &file.before)))
    }

    pub fn after(files: &[Edited]) -> Self {
        Self::join(files.iter().map(|file| Self::of(&file.path, &file.after)))
    }

    /// The lines that a commit adds. They are read within their file, since a comment may begin above them.
    pub fn added(files: &[Edited]) -> Self {
        Self::join(files.iter().map(|file| {
            let mut added = file.added.lines().peekable();
            Self::some(&file.path, &file.after, |line| {
                added.next_if(|it| it.trim_end() == line.trim_end()).is_some()
            })
        }))
    }

    pub fn of(path: &str, text: &str) -> Self {
        Self::some(path, text, |_| true)
    }

    fn some(path: &str, text: &str, mut is_wanted: impl FnMut(&str) -> bool) -> Self {
        let (kept, literals) = match Language::of(path).and_then(|it| Some((it, it.tokens(text)?))) {
            Some((language, tokens)) => by_tokens(language, &tokens),
            None => by_pattern(text),
        };
        let blank = |byte: u8| if byte.is_ascii_whitespace() { byte } else { b' ' };
        let mut code: Vec<u8> = text.bytes().map(blank).collect();
        kept.into_iter().for_each(|span| code[span.clone()].copy_from_slice(text[span].as_bytes()));
        let mut bare = code.clone();
        literals.iter().for_each(|span| bare[span.clone()].iter_mut().for_each(|byte| *byte = blank(*byte)));

        let (mut source, mut start, mut literals) = (Self::default(), 0, literals.iter().peekable());
        for line in text.split_inclusive('\n') {
            let span = start..start + line.len();
            start = span.end;
            if is_wanted(line) {
                source.code += &String::from_utf8_lossy(&code[span.clone()]);
                source.bare += &String::from_utf8_lossy(&bare[span.clone()]);
                while let Some(literal) = literals.next_if(|it| it.start < span.end) {
                    source
                        .literals
                        .extend((literal.end > span.start).then(|| unquoted(&text[literal.clone()])));
                }
            }
        }
        source
    }

    fn join(parts: impl Iterator<Item = Self>) -> Self {
        parts.fold(Self::default(), |mut all, part| {
            all.code.extend([part.code.as_str(), "\n"]);
            all.bare.extend([part.bare.as_str(), "\n"]);
            all.literals.extend(part.literals);
            all
        })
    }
}

/// What is not a comment, and of that the strings.
type Spans = (Vec<Range<usize>>, Vec<Range<usize>>);

fn by_tokens(language: Language, tokens: &[Token]) -> Spans {
    // A string that is a statement to itself, perhaps with a prefix such as `r`.
    let is_docstring = |place: usize| {
        let is_prefix =
            |it: &Token| it.text.len() == 1 && it.end() == tokens[place].start && it.indent.is_some();
        let starts_line = tokens[place].indent.is_some() || tokens[..place].last().is_some_and(is_prefix);
        let ends_line = tokens.get(place + 1).is_none_or(|next| next.indent.is_some());
        language == Language::Python && tokens[place].depth == 0 && starts_line && ends_line
    };
    let (mut kept, mut literals) = (Vec::new(), Vec::new());
    for (place, token) in tokens.iter().enumerate() {
        let is_literal = token.kind == Kind::Literal;
        if !(is_literal && is_docstring(place)) {
            kept.push(token.start..token.end());
            literals.extend(is_literal.then(|| token.start..token.end()));
        }
    }
    (kept, literals)
}

fn by_pattern(text: &str) -> Spans {
    let (mut kept, mut literals, mut start) = (Vec::new(), Vec::new(), 0);
    for groups in compiled(STRING_OR_COMMENT).iter().flat_map(|pattern| pattern.captures_iter(text)) {
        match (groups.get(1), groups.get(0)) {
            (Some(literal), _) => literals.push(literal.range()),
            (None, Some(comment)) => kept.push(std::mem::replace(&mut start, comment.end())..comment.start()),
            (None, None) => {}
        }
    }
    kept.push(start..text.len());
    (kept, literals)
}

fn unquoted(literal: &str) -> String {
    let literal = literal.trim_start_matches(['b', 'r', '#']).trim_end_matches('#');
    let marks = if literal.len() >= 6 && (literal.starts_with("\"\"\"") || literal.starts_with("'''")) {
        3
    } else {
        1
    };
    literal.get(marks..literal.len().saturating_sub(marks)).unwrap_or_default().to_owned()
}
