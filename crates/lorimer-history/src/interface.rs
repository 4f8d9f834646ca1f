//! What hidden tests need an agent to get exactly right, and it could not guess: new names and new wording.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use regex::Regex;
use serde::Serialize;

use super::breaking::tokens::Language;
use super::change::{Edited, Text};
use super::instruction::source::Source;

const MAX_OF_EACH: usize = 30;
const MAX_SIGNATURE_BYTES: usize = 400;
const MAX_WORDING_BYTES: usize = 300;
/// A shorter part of a message turns up in a test by chance.
const TELLING_BYTES: usize = 7;
/// These can follow a word that declares something, as in `let mut` or `class extends`.
const KEYWORDS: &str = "as async await const else enum extends fn for from function if implements import in is mut not of \
                        or ref return struct type unsafe where with";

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
/// What a message leaves open, and its escapes.
const PLACEHOLDER: &str = r"\$?\{[^}]*\}|%(?:\(\w+\))?[a-z]|\\.|\n";
/// The names that code reaches for: members, keyword arguments and keys.
const MEMBER: &str = r"\.\s*([A-Za-z_]\w*)|\b([A-Za-z_]\w*)=[^=]|[{,]\s*([A-Za-z_]\w*):";
/// The lists of names that code gives to things of its own.
const BINDING: &str = r"(?mx)
    \b(?:def|function|fn|func) \s+ (\w+ \s* \([^)]*\)) | \b(?:class|as|const|let\ mut|let|var) \s+ (\w+)
    | ^\s* ([\w,\ ]+) \ :?=\  | \bfor \s+ ([\w,\ ]+) \ in\b";
const TEST_NAME: &str = r#"(?mx)
    \b(?:def|func) \s+ ([Tt]est\w+)
    | \#\[(?:\w+::)?test[^\]]*\] \s* (?:\#\[[^\]]*\]\s*)* (?:async\s+)? fn \s+ (\w+)
    | \b(?:it|test) [\s(]+ (?: "([^"\n]+)" | '([^'\n]+)' )"#;

#[derive(Serialize)]
pub(crate) struct Interface {
    /// The names of the tests that the commit adds.
    pub tests: Vec<String>,
    /// What the tests use that is new, or has other parameters.
    pub declared: Vec<Declared>,
    /// Other new names that they use, such as fields.
    pub names: Vec<String>,
    /// New text that they look for or send.
    pub wording: Vec<String>,
    /// They call something that the commit adds.
    #[serde(skip)]
    pub has_new_code: bool,
    /// They need more exact names or text than can be listed.
    #[serde(skip)]
    pub is_cut: bool,
}

#[derive(Serialize)]
pub(crate) struct Declared {
    #[serde(skip)]
    name: String,
    /// Its name, with a function's parameters and result.
    signature: String,
    owner: Option<String>,
    path: String,
    /// Nothing outside its function or file can call it.
    #[serde(skip)]
    is_local: bool,
}

impl Interface {
    pub fn of(text: &Text) -> Self {
        let (tests, fix) = (Source::added(&text.tests), Source::added(&text.code));
        let old = Source::before(&text.code).code + &Source::before(&text.tests).code;
        let (used, old_words) = (relied_on(&tests), words(&old));
        let (mut declared, mut has_new_code) = (Vec::<Declared>::new(), false);
        for file in &text.code {
            let (before, after) = both_declarations(file);
            for it in after.into_iter().filter(|it| !it.is_local) {
                let owner = it.owner.as_deref();
                let is_called =
                    used.contains(if it.name == "__init__" { owner.unwrap_or_default() } else { &it.name });
                // A method such as `close` may be any class's.
                let is_theirs = owner
                    .is_none_or(|it| used.contains(it) || (old_words.contains(it) && !it.starts_with('_')));
                let earlier: Vec<&Declared> = before.iter().filter(|old| old.is_same_as(&it)).collect();
                // A new type or default is the fix itself, and no caller needs to be told of it.
                if is_called && is_theirs && earlier.iter().all(|old| old.parameters() != it.parameters()) {
                    has_new_code |= earlier.is_empty();
                    // Of overloads, the last is the whole.
                    declared.retain(|known| !known.is_same_as(&it));
                    declared.push(it);
                }
            }
        }

        let shown: String = declared.iter().map(|it| format!("{} {} ", it.signature, it.path)).collect();
        let (shown, fix_words) = (words(&shown), words(&fix.code));
        let is_new = |name: &&str| {
            used.contains(name)
                && fix_words.contains(name)
                && !old_words.contains(name)
                && !shown.contains(name)
        };
        let mut names = distinct(found(CODE_WORD, &tests.code).into_iter().filter(is_new));
        let mut titles = distinct(found(TEST_NAME, &tests.code));
        let mut wording = wording(&tests, &fix, &old);
        wording.retain(|it| !names.contains(it) && !titles.contains(it) && !shown.contains(it.as_str()));
        let is_cut = [declared.len(), names.len(), wording.len()].iter().any(|length| *length > MAX_OF_EACH)
            || wording.iter().any(|it| it.len() > MAX_WORDING_BYTES);
        [&mut titles, &mut names, &mut wording].into_iter().for_each(|list| list.truncate(MAX_OF_EACH));
        Self { tests: titles, declared, names, wording, has_new_code, is_cut }
    }
}

impl Declared {
    fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.owner, &self.path) == (&other.name, &other.owner, &other.path)
    }

    /// Their names alone.
    fn parameters(&self) -> Vec<&str> {
        let (mut depth, mut starts) = (0, Vec::new());
        for (place, c) in self.signature.char_indices() {
            let is_arrow = c == '>' && self.signature[..place].ends_with(['-', '=']);
            depth += i32::from("([{<".contains(c)) - i32::from(")]}>".contains(c) && !is_arrow);
            match (c, depth) {
                ('(' | ',', 1) => starts.push(place + 1),
                (')', 0) => break,
                _ => {}
            }
        }
        let name = |start: usize| {
            self.signature[start..].split([':', '=', ',', ')', '?']).next().unwrap_or_default().trim()
        };
        starts.into_iter().map(name).collect()
    }
}

/// The names that tests take from elsewhere. A string counts if it is a name, as one that is patched or looked up is.
fn relied_on(tests: &Source) -> HashSet<&str> {
    let is_name = |it: &&String| it.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
    let quoted =
        tests.literals.iter().filter(is_name).flat_map(|it| it.split('.')).filter(|it| is_code_word(it));
    let bindings = found(BINDING, &tests.bare).join(" ");
    let own = words(&bindings);
    let names = words(&tests.bare).into_iter().chain(quoted).filter(|name| !own.contains(name));
    // What is imported is bound too.
    let imports = found(r"(?m)^(.*\b(?:require|import)\b.*)$", &tests.bare).into_iter().flat_map(words);
    names.chain(found(MEMBER, &tests.bare)).chain(imports).collect()
}

/// The tests' strings that are part of a new one of the fix, or are made from one by filling it in.
fn wording(tests: &Source, fix: &Source, old: &str) -> Vec<String> {
    let Some(placeholder) = compiled(PLACEHOLDER) else { return Vec::new() };
    let is_telling = |part: &&str| {
        part.len() >= TELLING_BYTES && part.contains(char::is_alphabetic) && !old.contains(part)
    };
    let parts = fix.literals.iter().flat_map(|it| placeholder.split(it));
    let parts: Vec<&str> = parts.map(str::trim).collect();
    let telling: Vec<&str> = parts.iter().copied().filter(is_telling).collect();
    let is_said = |literal: &&str| {
        let is_part = literal.len() >= 3
            && literal.contains(char::is_alphabetic)
            && fix.literals.iter().any(|it| it.contains(literal));
        // A test may look for the end of one part, the value, and the start of the next.
        let words: Vec<&str> = literal.split(' ').collect();
        let mut pairs = words.windows(2).map(|pair| pair.join(" ")).filter(|pair| is_telling(&pair.as_str()));
        let is_made = telling.iter().any(|part| literal.contains(part))
            || pairs.any(|pair| telling.iter().any(|part| part.contains(&pair)));
        (is_part || is_made) && !old.contains(literal)
    };
    distinct(tests.literals.iter().flat_map(|it| it.lines()).map(str::trim).filter(is_said))
}

/// The names in the fix that no test uses. To say one is to say how the fix was made.
pub(crate) fn private_names(text: &Text) -> BTreeSet<String> {
    let (fix, tests) = (Source::added(&text.code).code, Source::after(&text.tests).code);
    let public = words(&tests);
    found(CODE_WORD, &fix).into_iter().filter(|name| !public.contains(name)).map(str::to_owned).collect()
}

/// The names that a commit brings into the code: what it declares, and what its tests need.
pub(crate) fn new_names(text: &Text) -> BTreeSet<String> {
    let old = Source::before(&text.code).bare;
    let (old, interface) = (words(&old), Interface::of(text));
    let declared = text.code.iter().flat_map(|file| both_declarations(file).1).map(|it| it.name);
    let parameters = interface.declared.iter().flat_map(Declared::parameters).filter(|it| is_code_word(it));
    let names = declared.chain(parameters.map(str::to_owned));
    names.filter(|name| !old.contains(name.as_str())).collect()
}

/// Whether a word can only be a name in code.
pub(crate) fn is_code_word(word: &str) -> bool {
    let has_hump = word.chars().zip(word.chars().skip(1)).any(|(a, b)| a.is_lowercase() && b.is_uppercase());
    word.len() > 1 && (word.contains('_') || has_hump)
}

pub(crate) fn words(text: &str) -> HashSet<&str> {
    found(WORD, text).into_iter().collect()
}

/// For each match of `pattern`, the first of its groups that took part.
pub(crate) fn found<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    let Some(pattern) = compiled(pattern) else { return Vec::new() };
    let group = |groups: regex::Captures<'a>| groups.iter().skip(1).flatten().next().map(|it| it.as_str());
    pattern.captures_iter(text).filter_map(group).collect()
}

pub(crate) fn is_match(pattern: &str, text: &str) -> bool {
    compiled(pattern).is_some_and(|pattern| pattern.is_match(text))
}

/// Each pattern is compiled once, since most are tried on every line.
pub(crate) fn compiled(pattern: &str) -> Option<Rc<Regex>> {
    thread_local!(static KNOWN: RefCell<HashMap<String, Option<Rc<Regex>>>> = RefCell::default());
    let compile = || Regex::new(pattern).ok().map(Rc::new);
    KNOWN.with_borrow_mut(|known| known.entry(pattern.to_owned()).or_insert_with(compile).clone())
}

fn distinct<'a>(items: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(*item)).map(str::to_owned).collect()
}

/// Before the commit, and after it.
fn both_declarations(file: &Edited) -> (Vec<Declared>, Vec<Declared>) {
    (declarations(&file.before, &file.path), declarations(&file.after, &file.path))
}

fn declarations(source: &str, path: &str) -> Vec<Declared> {
    let (Some(declaration), Some(owner)) = (compiled(DECLARATION), compiled(OWNER)) else {
        return Vec::new();
    };
    // The two have each byte in the same place, and only `code` has the strings that a default may be.
    let Source { code, bare: source, .. } = Source::of(path, source);
    let opener = if path.ends_with(".py") { ':' } else { '{' };
    let exports =
        found(r"(\bexport\s+(?:default\s+\w+|\{[^}]*)|\bexports\b[^\n{]*(?:\{[^}]*)?)", &source).join(" ");
    let exports = words(&exports);
    let depth = |line: &str| line.len() - line.trim_start().len();
    let declared = |groups: regex::Captures| {
        let (whole, name) = (groups.get(0)?, groups.iter().skip(1).flatten().next()?);
        let is_outer = |line: &&str| depth(line) < depth(whole.as_str()) && line.trim().len() > 1;
        let outer = source[..whole.start()].lines().rev().take(2000).find(is_outer);
        let owner = outer.and_then(|line| owner.captures(line)).map(|groups| groups[1].to_owned());
        let signature =
            format!("{}{}", name.as_str(), parameters(&code[name.end()..], opener).unwrap_or_default());
        let name = name.as_str();
        let is_local = match Language::of(path) {
            Some(Language::Script) => !whole.as_str().contains("export") && !exports.contains(name),
            Some(Language::Python) => outer.is_some_and(|line| line.contains("def ")),
            _ => false,
        };
        let is_name = !KEYWORDS.split(' ').any(|keyword| keyword == name) || signature.contains('(');
        is_name.then(|| Declared { name: name.to_owned(), signature, owner, path: path.to_owned(), is_local })
    };
    declaration.captures_iter(&source).filter_map(declared).collect()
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
