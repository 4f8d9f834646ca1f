//! Template variables: the places in a prompt that the user's own program fills in.
//!
//! The tasks may never fill them, so an edit that breaks one can measure well and still fail in use.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::{File, Harness, is_code};

/// Each syntax, with the variable's name as its one group. The first [`DISTINCTIVE`] can be nothing else.
const SYNTAXES: [&str; 9] = [
    // Jinja, Handlebars, Mustache and Go.
    r"\{\{[-~{\s]*(?:[#^/](?:each |if |with |unless )?)?[.$]?([A-Za-z_][\w.]*)[^{}]*\}\}",
    r"\{%-?\s*([^%]*?)\s*-?%\}",
    // ERB and EJS.
    r"<%[=-]\s*([^%]*?)\s*%>",
    // Alone on a line, even a Python placeholder is more likely filled than shown, as in a fenced `{context}`.
    r"(?m)^[ \t]*\{([A-Za-z_]\w*)\}[ \t\r]*$",
    r"\$\{([A-Za-z_][\w.]*)[^{}]*\}",
    r"\{([A-Za-z_][\w.]*|\d)(?:![rsa])?(?::[^{}\s]*)?\}",
    r"%\(([A-Za-z_]\w*)\)[a-z]",
    r"(?:^|[\s:'(])(%[sd])\b",
    // Three capitals are a currency.
    r"\$([a-z_][a-z_0-9]{2,}|[A-Z][A-Z_0-9]{3,})\b(?:[^$]|$)",
];
const DISTINCTIVE: usize = 4;
const CODE_MARKS: &str = r"(?s)```.*?```|`[^`\n]*`";
/// The parameters of a Python function at the top of its file.
const PARAMETERS: &str = r"(?ms)^(?:async )?def \w+\((.*?)\)[^()\n]*:";

struct Variable {
    name: String,
    written: String,
}

/// The variables in one file. With `is_lenient`, text that only looks like one is counted too.
fn variables(path: &str, text: &str, is_lenient: bool) -> Vec<Variable> {
    static PATTERNS: LazyLock<Vec<Regex>> =
        LazyLock::new(|| SYNTAXES.iter().filter_map(|syntax| Regex::new(syntax).ok()).collect());
    static MARKS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(CODE_MARKS).ok());
    let (mut rest, mut found) = (text.to_owned(), Vec::new());
    let is_program = is_code(path) || path.ends_with(".toml");
    let optional = if is_program { optional_parameters(text) } else { BTreeSet::new() };
    for (place, pattern) in PATTERNS.iter().enumerate() {
        if let Some(marks) = MARKS.as_ref().filter(|_| place == DISTINCTIVE && !is_lenient && !is_program) {
            rest = marks.replace_all(&rest, " ").into_owned();
        }
        // What a program fills in itself is measured. What only its other callers give it is not.
        let counts = |name: &str| !is_program || place == 0 || is_lenient || optional.contains(name);
        let each = pattern.captures_iter(&rest).filter(|it| counts(&it[1]));
        let written = |text: &str| {
            text.trim_matches(|it: char| it.is_whitespace() || ":'(.,;!?".contains(it)).to_owned()
        };
        found.extend(each.map(|it| Variable { name: it[1].to_owned(), written: written(&it[0]) }));
        rest = pattern.replace_all(&rest, " ").into_owned();
    }
    found
}

/// The parameters that have defaults, which a task's text alone leaves unset.
fn optional_parameters(source: &str) -> BTreeSet<&str> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(PARAMETERS).ok());
    let lists = PATTERN.iter().flat_map(|pattern| pattern.captures_iter(source)).filter_map(|it| it.get(1));
    let optional =
        lists.flat_map(|list| list.as_str().split(',')).filter(|parameter| parameter.contains('='));
    optional.filter_map(|parameter| parameter.split([':', '=']).next()).map(str::trim).collect()
}

impl Harness {
    /// Each template variable as it is written, with the file that holds it.
    pub fn template_variables(&self) -> BTreeSet<(&str, String)> {
        let texts = self.files().iter().filter_map(|(path, file)| Some((path.as_str(), file.text()?)));
        texts
            .flat_map(|(path, text)| {
                variables(path, &text, false).into_iter().map(move |it| (path, it.written))
            })
            .collect()
    }

    /// How `edited` breaks a template of this harness's, if it does: by dropping a variable, or by adding one that
    /// nothing fills.
    pub fn broken_template(&self, edited: &Self) -> Option<String> {
        self.changed_paths(edited).into_iter().find_map(|path| {
            let (before, after) = (self.text(path)?, edited.text(path).unwrap_or_default());
            let own = variables(path, &before, false);
            let names = |text: &str| {
                variables(path, text, true).into_iter().map(|it| it.name).collect::<BTreeSet<_>>()
            };
            let (had, has) = (names(&before), names(&after));
            if let Some(dropped) = own.iter().find(|it| !has.contains(&it.name)) {
                return Some(format!("it drops the template variable {} from {path}", dropped.written));
            }
            let added = variables(path, &after, false).into_iter().find(|it| {
                let is_alike = own.iter().any(|own| opening(&own.written) == opening(&it.written));
                is_alike
                    && !had.contains(&it.name)
                    && !it.written.starts_with("{%")
                    && !edited.passes(&it.name)
            })?;
            Some(format!("it adds the template variable {} to {path}, and nothing fills that", added.written))
        })
    }

    /// Whether its code gives a value under this name, as a keyword or a key.
    fn passes(&self, name: &str) -> bool {
        let forms = [
            format!("{name}="),
            format!("{name}:"),
            format!("{name}\""),
            format!("{name}'"),
            format!("{name}}}"),
        ];
        let code = self.files().iter().filter(|(path, _)| is_code(path)).map(|(_, file)| file);
        code.filter_map(File::text).any(|text| forms.iter().any(|form| text.contains(form)))
    }
}

/// The marks that begin a variable, which tell its syntax.
fn opening(written: &str) -> &str {
    written.split(|letter: char| !"{$%<".contains(letter)).next().unwrap_or_default()
}
