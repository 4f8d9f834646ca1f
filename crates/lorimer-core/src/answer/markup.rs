//! Markdown and LaTeX, as the plain text that a reader sees.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

/// Patterns and what replaces them, in order.
const LATEX: &[(&str, &str)] = &[
    (r"\{,\}", ","),
    (r"\\(?:left|right|displaystyle)\b|\\[!()\[\]]", ""),
    (r"\\(?:boxed|fbox|mbox|operatorname|text[a-z]*|math[a-z]+)\s*\{", "{"),
    (r"\\[,;: ]|\\q?quad", " "),
    (r"\\([$%_#&])", "$1"),
    (r"\^\{?\\circ\}?", "°"),
    (r"\\times|\\cdot", "×"),
    (r"\\approx", "≈"),
    (r"\\sqrt", "√"),
    (r"\\pi", "π"),
    (r"\\pm", "±"),
    (r"([0-9])\s*\\[cdt]?frac", r"$1 \frac"),
    (r"\\[cdt]?frac\s*([0-9])([0-9])", "$1/$2"),
    (r"\\[cdt]?frac\s*\{(-?[0-9][0-9,]*)\}\{([0-9]+)\}", "$1/$2"),
    (r"\\[cdt]?frac\s*\{((?:[^{}]|\{[^{}]*\})*)\}\{((?:[^{}]|\{[^{}]*\})*)\}", "($1)/($2)"),
    (r"[{}`]", ""),
];

pub(super) fn without_markup(text: &str) -> String {
    static RULES: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        LATEX.iter().filter_map(|(pattern, plain)| Some((Regex::new(pattern).ok()?, *plain))).collect()
    });
    let apply =
        |text: String, (pattern, plain): &(Regex, &str)| pattern.replace_all(&text, *plain).into_owned();
    without_emphasis(&RULES.iter().fold(with_plain_characters(text), apply))
}

/// One spelling for characters that look alike, such as full-width digits, curly quotes and no-break spaces.
pub(super) fn with_plain_characters(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    // NFKC alone would make 103 of 10³, and 21/2 of 2½.
    let mut spaced = String::new();
    let mut previous = ' ';
    for c in text.chars() {
        if is_superscript(c) && !is_superscript(previous) {
            spaced.push('^');
        } else if matches!(c, '¼'..='¾' | '⅐'..='⅞') && previous.is_ascii_digit() {
            spaced.push(' ');
        }
        spaced.push(c);
        previous = c;
    }
    let plain = |c| match c {
        '\u{ad}' | '\u{200b}' | '\u{2060}' | '\u{feff}' => None,
        '‐'..='–' | '−' => Some('-'),
        '‘' | '’' => Some('\''),
        '“' | '”' => Some('"'),
        '⁄' => Some('/'),
        c => Some(c),
    };
    spaced.nfkc().filter_map(plain).collect()
}

fn is_superscript(c: char) -> bool {
    matches!(c, '⁰' | '¹' | '²' | '³' | '⁴'..='⁻')
}

/// Stars between digits or between spaces multiply, and stay.
fn without_emphasis(text: &str) -> String {
    static STARS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*+").ok());
    let Some(stars) = STARS.as_ref() else { return text.to_owned() };
    let replace = |found: &Captures<'_>| {
        let found = found.get_match();
        let is_between = |test: fn(char) -> bool| {
            text[..found.start()].ends_with(test) && text[found.end()..].starts_with(test)
        };
        if is_between(|c| c.is_ascii_digit()) || is_between(|c| c == ' ') { &text[found.range()] } else { "" }
    };
    stars.replace_all(text, replace).into_owned()
}
