//! Splits source code into tokens: enough to tell code from strings and comments, and to pair its brackets.

/// Operators of several characters, the longer ones first.
const OPERATORS: [&str; 27] = [
    "===", "!==", "...", "??=", "||=", "&&=", "==", "!=", "<=", ">=", "&&", "||", "??", "?.", "=>", "->",
    "+=", "-=", "*=", "|=", "++", "--", "**", "::", ":=", "<-", "..",
];
/// Template strings that lie deeper inside each other are not followed.
const MAX_NESTING: usize = 16;

/// A language whose code can be broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Python,
    /// JavaScript and TypeScript.
    Script,
    Rust,
    Go,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A name, a keyword or a number.
    Word,
    /// A string or a regular expression.
    Literal,
    Open,
    Close,
    Operator,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
    pub kind: Kind,
    /// Its column, if it is the first of its line.
    pub indent: Option<usize>,
    /// How many brackets are open around it.
    pub depth: usize,
    /// For a bracket, the place of the other one. For any other token, its own.
    pub partner: usize,
}

impl Token<'_> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        match path.rsplit_once('.')? {
            (stem, _) if stem.ends_with(".d") || stem.ends_with(".min") => None,
            (_, "py") => Some(Self::Python),
            (_, "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx") => Some(Self::Script),
            (_, "rs") => Some(Self::Rust),
            (_, "go") => Some(Self::Go),
            _ => None,
        }
    }

    /// What starts a comment that runs to the end of its line.
    pub fn comment(self) -> &'static str {
        if self == Self::Python { "#" } else { "//" }
    }

    /// `None` if the brackets do not pair, and so the code was not understood.
    pub fn tokens(self, source: &str) -> Option<Vec<Token<'_>>> {
        let (mut tokens, mut open) = (Vec::<Token>::new(), Vec::<usize>::new());
        let (mut at, mut line_start) = (0, Some(0));
        while let Some(first) = source[at..].chars().next() {
            let rest = &source[at..];
            if let Some(length) = self.gap(rest, first) {
                at += length;
                line_start = if first == '\n' { Some(at) } else { line_start };
                continue;
            }
            let (kind, length) = match first {
                _ if let Some(length) = self.literal(rest, tokens.last()) => (Kind::Literal, length),
                '(' | '[' | '{' => (Kind::Open, 1),
                ')' | ']' | '}' => (Kind::Close, 1),
                _ if is_in_word(first) => (Kind::Word, rest.find(|c| !is_in_word(c)).unwrap_or(rest.len())),
                _ => {
                    let operator = OPERATORS.iter().find(|it| rest.starts_with(**it));
                    (Kind::Operator, operator.map_or(first.len_utf8(), |it| it.len()))
                }
            };
            let (place, mut partner) = (tokens.len(), tokens.len());
            if kind == Kind::Close {
                partner = open.pop()?;
                tokens[partner].partner = place;
            }
            let indent = line_start.take().map(|start| at - start);
            tokens.push(Token { text: &rest[..length], start: at, kind, indent, depth: open.len(), partner });
            open.extend((kind == Kind::Open).then_some(place));
            at += length;
        }
        open.is_empty().then_some(tokens)
    }

    /// The length of the space or the comment that `rest` starts with.
    fn gap(self, rest: &str, first: char) -> Option<usize> {
        match first {
            '\u{feff}' => Some(first.len_utf8()),
            _ if first.is_whitespace() => Some(first.len_utf8()),
            '\\' => ["\\\n", "\\\r\n"].iter().find(|it| rest.starts_with(**it)).map(|it| it.len()),
            _ if rest.starts_with(self.comment()) => Some(rest.find('\n').unwrap_or(rest.len())),
            '/' if self != Self::Python && rest.starts_with("/*") => Some(rest[2..].find("*/")? + 4),
            _ => None,
        }
    }

    /// The length of the string or the regular expression that `rest` starts with.
    fn literal(self, rest: &str, last: Option<&Token>) -> Option<usize> {
        match (self, rest.as_bytes()) {
            (Self::Python, [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..]) => quoted(rest, 3, true),
            (Self::Go, [b'`', ..]) => Some(rest[1..].find('`')? + 2),
            (Self::Script, [b'`', ..]) => template(rest, 0),
            (Self::Script, [b'/', ..]) => {
                let is_value = last.is_some_and(|last| match last.kind {
                    Kind::Word => !["return", "case", "typeof"].contains(&last.text),
                    Kind::Operator => ["<", "++", "--"].contains(&last.text),
                    kind => kind != Kind::Open,
                });
                if is_value { None } else { regular_expression(rest) }
            }
            (Self::Rust, [b'r', b'"' | b'#', ..] | [b'b', b'r', b'"' | b'#', ..]) => {
                let marked = rest.trim_start_matches(['b', 'r']);
                let text = marked.trim_start_matches('#');
                let closer = format!("\"{}", &marked[..marked.len() - text.len()]);
                Some(rest.len() - text.len() + 1 + text.strip_prefix('"')?.find(&closer)? + closer.len())
            }
            // A lifetime has no second quote.
            (Self::Rust, [b'\'', next, ..]) if *next != b'\\' && rest.chars().nth(2) != Some('\'') => None,
            (_, [b'"' | b'\'', ..]) => quoted(rest, 1, self == Self::Rust),
            _ => None,
        }
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// The length of a string that opens with `marks` quotation marks.
fn quoted(rest: &str, marks: usize, spans_lines: bool) -> Option<usize> {
    let (bytes, mut at) = (rest.as_bytes(), marks);
    loop {
        match bytes.get(at)? {
            b'\\' => at += 2,
            b'\n' if !spans_lines => return None,
            _ if bytes[at..].starts_with(&bytes[..marks]) => return Some(at + marks),
            _ => at += 1,
        }
    }
}

fn template(rest: &str, nesting: usize) -> Option<usize> {
    let (bytes, mut at, mut braces) = (rest.as_bytes(), 1, 0);
    loop {
        at += match bytes.get(at)? {
            b'\\' => 2,
            b'`' if braces == 0 => return Some(at + 1),
            b'`' if nesting < MAX_NESTING => template(&rest[at..], nesting + 1)?,
            b'"' | b'\'' if braces > 0 => quoted(&rest[at..], 1, false).unwrap_or(1),
            b'{' if braces > 0 || bytes[at - 1] == b'$' => {
                braces += 1;
                1
            }
            b'}' if braces > 0 => {
                braces -= 1;
                1
            }
            _ => 1,
        };
    }
}

fn regular_expression(rest: &str) -> Option<usize> {
    let (bytes, mut at, mut in_class) = (rest.as_bytes(), 1, false);
    loop {
        match bytes.get(at)? {
            b'\\' => at += 1,
            b'\n' => return None,
            b'/' if !in_class => return Some(at + 1),
            mark @ (b'[' | b']') => in_class = *mark == b'[',
            _ => {}
        }
        at += 1;
    }
}
