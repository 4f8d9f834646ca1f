//! Finds the named functions of a source file.

use std::ops::Range;

use super::edits::{self, Edit};
use super::tokens::{Kind, Language, Token};

const NOT_NAMES: [&str; 9] = ["if", "for", "while", "switch", "catch", "with", "return", "await", "async"];
const MODIFIERS: [&str; 9] =
    ["function", "*", "async", "static", "get", "set", "public", "private", "protected"];

/// A function or a method. Closures with no name are part of the one around them.
#[derive(Debug)]
pub(crate) struct Function {
    /// With the names of the classes and functions around it, as in `Signer.sign`.
    pub name: String,
    /// From its name to its end, in bytes.
    pub span: Range<usize>,
    /// Where a statement could be put that runs first.
    pub entry: usize,
    /// The ways to break it. Those inside a named function of its own belong to that one.
    pub edits: Vec<Edit>,
}

/// A function or a class, as the places of its name's token and of its body's.
struct Scope {
    name: usize,
    body: Range<usize>,
    is_function: bool,
}

pub(crate) fn find(source: &str, language: Language) -> Vec<Function> {
    let mut tokens = language.tokens(source).unwrap_or_default();
    if language == Language::Rust {
        // Its own tests come last, and are not code to break.
        let is_mark = |it: &Token| {
            it.depth == 0
                && ["#[cfg(test)]", "#[test]"].iter().any(|mark| source[it.start..].starts_with(mark))
        };
        tokens.truncate(tokens.iter().position(is_mark).unwrap_or(tokens.len()));
    }
    let code = Code(&tokens);
    let scope = |place| match language {
        Language::Python => code.python(place),
        Language::Script => code.script(place),
        Language::Rust | Language::Go => code.declared(place),
    };
    let mut scopes: Vec<Scope> =
        (0..tokens.len()).filter_map(scope).filter(|it| !it.body.is_empty()).collect();
    // `name = function other() {` is found under both names.
    scopes.dedup_by_key(|scope| scope.body.start);

    let (mut functions, mut around) = (Vec::new(), Vec::<&Scope>::new());
    for (number, scope) in scopes.iter().enumerate() {
        around.retain(|outer| outer.body.contains(&scope.name));
        around.push(scope);
        if !scope.is_function {
            continue;
        }
        let inner = scopes[number + 1..].iter().take_while(|it| it.name < scope.body.end);
        let inner: Vec<Range<usize>> = inner.map(|it| it.name - 1..it.body.end).collect();
        let own = scope.body.clone().filter(|place| !inner.iter().any(|it| it.contains(place)));
        functions.push(Function {
            name: around.iter().map(|it| tokens[it.name].text).collect::<Vec<_>>().join("."),
            span: tokens[scope.name].start..tokens[scope.body.end - 1].end(),
            entry: tokens[scope.body.start].start,
            edits: edits::find(source, &tokens, own, language),
        });
    }
    functions
}

struct Code<'a>(&'a [Token<'a>]);

impl Code<'_> {
    fn text(&self, place: usize) -> &str {
        self.0.get(place).map_or("", |token| token.text)
    }

    /// The places from `start` on, with all that is inside brackets stepped over, up to the bracket that closes around it.
    fn level(&self, start: usize) -> impl Iterator<Item = usize> {
        let places =
            std::iter::successors(Some(start), |&place| Some(self.0.get(place)?.partner.max(place) + 1));
        places.take_while(|&place| self.0.get(place).is_some_and(|token| token.kind != Kind::Close))
    }

    fn braced(&self, name: usize, open: usize, is_function: bool) -> Option<Scope> {
        (self.text(open) == "{").then(|| Scope { name, body: open + 1..self.0[open].partner, is_function })
    }

    fn python(&self, place: usize) -> Option<Scope> {
        let is_function = self.text(place) == "def";
        if !is_function && self.text(place) != "class" {
            return None;
        }
        let indent = self.0[place].indent.or_else(|| self.0[place.checked_sub(1)?].indent)?;
        let mut start = self.level(place).find(|&it| self.text(it) == ":")? + 1;
        let end = self.level(start).find(|&it| self.0[it].indent.is_some_and(|it| it <= indent));
        let prefix = usize::from(["r", "u"].contains(&self.text(start)));
        let has_docstring = self.0.get(start + prefix).is_some_and(|it| it.kind == Kind::Literal);
        start += if has_docstring { prefix + 1 } else { 0 };
        Some(Scope { name: place + 1, body: start..end.unwrap_or(self.0.len()), is_function })
    }

    /// Rust's `fn` and Go's `func`.
    fn declared(&self, place: usize) -> Option<Scope> {
        let name = match (self.text(place), self.text(place + 1)) {
            ("func", "(") if self.0[place].depth == 0 => self.0[place + 1].partner + 1,
            ("fn" | "func", _) => place + 1,
            _ => return None,
        };
        self.0.get(name).filter(|token| token.kind == Kind::Word)?;
        let is_type = |place: usize| ["interface", "struct"].contains(&self.text(place - 1));
        let open = self.level(name).find(|&it| [";", "{"].contains(&self.text(it)) && !is_type(it))?;
        self.braced(name, open, true)
    }

    fn script(&self, name: usize) -> Option<Scope> {
        let (token, before) = (self.0[name], name.checked_sub(1).map_or("", |it| self.text(it)));
        if token.kind != Kind::Word || NOT_NAMES.contains(&token.text) {
            return None;
        }
        if before == "class" {
            return self.braced(name, self.level(name).find(|&it| self.text(it) == "{")?, false);
        }
        let is_assigned = ["=", ":"].contains(&self.text(name + 1));
        let is_declared = match token.text {
            "function" => before == "default" || before == "=",
            _ => token.indent.is_some() || MODIFIERS.contains(&before) || ["{", "}", ","].contains(&before),
        };
        if !is_assigned && !is_declared {
            return None;
        }
        let mut next = name + 1 + usize::from(is_assigned);
        next += usize::from(is_assigned && self.text(next) == "async");
        let is_arrow = is_assigned && self.text(next) != "function";
        if is_arrow && self.text(next + 1) == "=>" {
            return self.braced(name, next + 2, true);
        }
        if self.text(next) == "<" || (is_assigned && !is_arrow) {
            next = self.level(next).take(40).find(|&it| self.text(it) == "(")?;
        }
        next = self.0.get(next).filter(|it| it.text == "(")?.partner + 1;
        if self.text(next) == ":" {
            // The type of its result may have braces too.
            let is_body = |it: usize| {
                self.text(it) == "{" && ![":", "|", "&", "<", ",", "=>", "is"].contains(&self.text(it - 1))
            };
            let mut rest = self.level(next).take(60).take_while(|&it| ![";", "="].contains(&self.text(it)));
            next = rest.find(|&it| if is_arrow { self.text(it) == "=>" } else { is_body(it) })?;
        }
        (!is_arrow || self.text(next) == "=>")
            .then(|| self.braced(name, next + usize::from(is_arrow), true))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_are_found_and_strings_and_comments_are_not_code() {
        let cases = [
            (
                "a.py",
                "\u{feff}class A:\r\n    async def f(self, x: int = 1) -> int:\r\n        r'''def no(): ('''\r\n        \
                 def g(): return 1 # def no(\r\n        return g\r\ndef stub():\r\n    'Only words.'\r\n",
                "A.f A.f.g",
            ),
            (
                "a.ts",
                "export function f<T>(a: T): { b: T } | void {\n  if (a) { return /[/{]/.test(`${`}`}{`) }\n}\n\
                 const g = async (a): Promise<void> => { h(a, () => { a }) }\n\
                 class C extends D {\n  static m(a) { a / 2 }\n  n = a => { a }\n}\n\
                 interface I {\n  no(a): void\n  nor(): { a: 1 }\n}\nexports.k = function (a) { a }",
                "f g C.m C.n k",
            ),
            (
                "a.rs",
                "trait T { fn no(); }\nfn f<'a>(a: &'a str) -> [u8; 2] { g('{', r#\"\"{\"#) }\n\
                 #[cfg(test)]\nmod tests { fn nor() { a } }",
                "f",
            ),
            ("a.go", "func (s *S) F(a int) interface{} { g(func() { a }, `{`) }\nfunc G() { a }", "F G"),
            ("a.js", "function cut(a) { a(", ""),
        ];
        for (path, source, names) in cases {
            let found = find(source, Language::of(path).unwrap());
            assert_eq!(found.iter().map(|it| it.name.as_str()).collect::<Vec<_>>().join(" "), names);
        }
    }

    #[test]
    fn no_start_of_a_file_is_too_odd_to_read() {
        let source = "def é(a):\n  if not a and b[0] is not None: return '\\é' + `${a}` /é/ r#\"\n  x.y(a, b=1)\n\
                      fn f() { if a { b } }\nfunc (a) g() { a.b() }\nfunction h(): { a\n  a.b = 1 }\nclass";
        for language in [Language::Python, Language::Script, Language::Rust, Language::Go] {
            for (start, end) in (0..source.len()).flat_map(|cut| [(0, cut), (cut, source.len())]) {
                let Some(part) = source.get(start..end) else { continue };
                for edit in find(part, language).iter().flat_map(|function| &function.edits) {
                    assert_ne!(edit.applied_to(part), part);
                }
            }
        }
    }
}
