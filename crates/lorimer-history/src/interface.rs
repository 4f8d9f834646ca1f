//! What hidden tests need an agent to get exactly right, and it could not guess: new names and new wording.

use std::collections::{BTreeSet, HashSet};

use regex::Regex;
use serde::Serialize;

use super::change::{Text, joined};

const MAX_OF_EACH: usize = 30;
const MAX_SIGNATURE_BYTES: usize = 400;

/// A function or a type, or a value that is declared at the top of its file.
const DECLARATION: &str = r"(?mx)
    ^[\ \t]* (?: (?:pub(?:\([a-z]+\))?|export|default|async|static|public|abstract|final|unsafe|const) \s+ )*
        (?:def|fn|func(?:\s*\([^)]*\))?|function\*?|class|struct|enum|trait|interface|type) \s+ ([A-Za-z_]\w*)
    | ^(?: (?:pub|export) \s+ )? (?:const|static|let|var) \s+ ([A-Za-z_]\w*)
    | ^([A-Z][A-Z0-9_]+) \s* [=:]";
const OWNER: &str = r"^\s*(?:export |pub )*(?:class|impl(?:<[^>]*>)?(?: \S+ for)?|trait) +(\w+)";
const WORD: &str = r"([A-Za-z_]\w*)";
/// Words that can only be names in code.
const CODE_WORD: &str = r"\b([A-Za-z]\w*_\w+|_\w+|[A-Za-z]\w*[a-z][A-Z]\w*)\b";
const LITERAL: &str = r#""((?:[^"\\\n]|\\.)*)"|\B'((?:[^'\\\n]|\\.)*)'"#;
const TEST_NAME: &str = r#"(?mx)
    \b(?:def|func) \s+ ([Tt]est\w+)
    | \#\[(?:\w+::)?test[^\]]*\] \s* (?:\#\[[^\]]*\]\s*)* (?:async\s+)? fn \s+ (\w+)
    | \b(?:it|test) [\s(]+ (?: "([^"\n]+)" | '([^'\n]+)' )"#;

#[derive(Serialize)]
pub(crate) struct Interface {
    /// The names of the tests that the commit adds.
    pub tests: Vec<String>,
    /// What the tests use that is new, or has a new signature.
    pub declared: Vec<Declared>,
    /// Other new names that they use, such as fields.
    pub names: Vec<String>,
    /// New text that they look for or send.
    pub wording: Vec<String>,
}

#[derive(PartialEq, Serialize)]
pub(crate) struct Declared {
    #[serde(skip)]
    name: String,
    /// Its name, with a function's parameters and result.
    signature: String,
    owner: Option<String>,
    path: String,
}

impl Interface {
    pub fn of(text: &Text) -> Self {
        let (tests, fix) = (joined(&text.tests, |it| &it.added), joined(&text.code, |it| &it.added));
        let old = joined(&text.code, |it| &it.before) + &joined(&text.tests, |it| &it.before);
        let (used, old_words) = (words(&tests), words(&old));
        let mut declared = Vec::new();
        for file in &text.code {
            let before = declarations(&file.before, &file.path);
            let is_needed = |it: &Declared| {
                let is_constructor =
                    it.name == "__init__" && it.owner.as_ref().is_some_and(|it| used.contains(&**it));
                (used.contains(&*it.name) || is_constructor) && !before.contains(it)
            };
            declared.extend(declarations(&file.after, &file.path).into_iter().filter(is_needed));
        }
        declared.truncate(MAX_OF_EACH);

        let shown: String = declared.iter().map(|it| format!("{} ", it.signature)).collect();
        let (shown, fix_words) = (words(&shown), words(&fix));
        let is_new =
            |name: &&str| fix_words.contains(name) && !old_words.contains(name) && !shown.contains(name);
        let names = first(found(CODE_WORD, &tests).into_iter().filter(is_new));

        let said = found(LITERAL, &fix);
        let is_said = |literal: &&str| {
            literal.len() >= 3
                && literal.contains(char::is_alphabetic)
                && said.iter().any(|it| it.contains(literal))
                && !old.contains(literal)
                && !names.iter().any(|name| name == literal)
        };
        let wording = first(found(LITERAL, &tests).into_iter().filter(is_said));
        Self { tests: first(found(TEST_NAME, &tests)), declared, names, wording }
    }
}

/// The names in the fix that no test uses. To say one is to say how the fix was made.
pub(crate) fn private_names(text: &Text) -> BTreeSet<String> {
    let (fix, tests) = (joined(&text.code, |it| &it.added), joined(&text.tests, |it| &it.after));
    let public = words(&tests);
    found(CODE_WORD, &fix).into_iter().filter(|name| !public.contains(name)).map(str::to_owned).collect()
}

pub(crate) fn words(text: &str) -> HashSet<&str> {
    found(WORD, text).into_iter().collect()
}

/// For each match of `pattern`, the first of its groups that took part.
pub(crate) fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let Ok(pattern) = Regex::new(pattern) else { return Vec::new() };
    let group = |groups: regex::Captures<'a>| groups.iter().skip(1).flatten().next().map(|it| it.as_str());
    pattern.captures_iter(text).filter_map(group).collect()
}

fn first<'a>(items: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(*item)).take(MAX_OF_EACH).map(str::to_owned).collect()
}

fn declarations(source: &str, path: &str) -> Vec<Declared> {
    let (Ok(declaration), Ok(owner)) = (Regex::new(DECLARATION), Regex::new(OWNER)) else {
        return Vec::new();
    };
    let opener = if path.ends_with(".py") { ':' } else { '{' };
    let depth = |line: &str| line.len() - line.trim_start().len();
    let declared = |groups: regex::Captures| {
        let (whole, name) = (groups.get(0)?, groups.iter().skip(1).flatten().next()?);
        let is_outer = |line: &&str| depth(line) < depth(whole.as_str()) && line.trim().len() > 1;
        let outer = source[..whole.start()].lines().rev().take(2000).find(is_outer);
        let owner = outer.and_then(|line| owner.captures(line)).map(|groups| groups[1].to_owned());
        let signature =
            format!("{}{}", name.as_str(), parameters(&source[name.end()..], opener).unwrap_or_default());
        Some(Declared { name: name.as_str().to_owned(), signature, owner, path: path.to_owned() })
    };
    declaration.captures_iter(source).filter_map(declared).collect()
}

/// The parameters and the result that follow a function's name, on one line, and nothing of the body, which
/// begins at `opener`.
fn parameters(rest: &str, opener: char) -> Option<String> {
    let arrow = rest.strip_prefix(" = ").map(|rest| rest.trim_start_matches("async "));
    let rest = arrow.unwrap_or(rest);
    let open = rest.lines().next()?.find('(').filter(|open| *open == 0 || rest.starts_with(['<', '[']))?;
    let mut depth = 0;
    let close = rest.char_indices().skip_while(|(place, _)| *place < open).find(|(_, c)| {
        depth += i32::from(*c == '(') - i32::from(*c == ')');
        depth == 0
    });
    let (list, tail) =
        rest.split_at(close.map(|(place, _)| place + 1).filter(|it| *it <= MAX_SIGNATURE_BYTES)?);
    let tail = tail.lines().next().unwrap_or_default();
    if arrow.is_some() && !tail.contains("=>") {
        return None;
    }
    let result = tail.split_once(opener).filter(|_| arrow.is_none()).map_or("", |(result, _)| result);
    let line = format!("{list}{result}").split_whitespace().collect::<Vec<_>>().join(" ");
    Some(line.replace("( ", "(").replace(", )", ")").replace(" )", ")"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_shown_without_its_body() {
        let cases = [
            ("def f(a, b=(1, 2)): return {a: b}", "f(a, b=(1, 2))"),
            ("async def f(\n    a: int,\n) -> dict[str, int]: return {}", "f(a: int) -> dict[str, int]"),
            ("pub const fn f<T>(a: T) -> io::Result<T> { Ok(a) }", "f<T>(a: T) -> io::Result<T>"),
            ("pub fn f(a: u8) -> Point { Point { x: a } }", "f(a: u8) -> Point"),
            ("func (s *Set) F(a int) (int, error) {", "F(a int) (int, error)"),
            ("export function f(a: string): number {", "f(a: string): number"),
            ("export const f = async (a, b) => a + b", "f(a, b)"),
            ("const f = (1 + 2) * 3", "f"),
            ("LIMIT = compute(3)", "LIMIT"),
        ];
        for (source, signature) in cases {
            let path = if source.contains("def ") { "a.py" } else { "a" };
            assert_eq!(declarations(source, path)[0].signature, signature);
        }
        let found = declarations("class A:\n    def f(self):\n        let_it = 1\n", "");
        assert_eq!((found.len(), found[1].owner.as_deref()), (2, Some("A")));
    }
}
