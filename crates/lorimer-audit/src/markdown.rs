//! An agent file as passages, each with the code spans and links in it.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A paragraph, list item, table row, heading or code block.
#[derive(Debug)]
pub(crate) struct Passage {
    pub form: Form,
    /// Bytes of the file's text, without the marks that begin a list item or a heading.
    pub range: Range<usize>,
    /// The headings above it, the outermost first.
    pub headings: Vec<String>,
    /// The passage that introduces it: its parent item, or the paragraph before its list, table or code block.
    pub lead_in: Option<usize>,
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    Heading(usize),
    Paragraph,
    /// `depth` is 1 in a list that is inside no other.
    Item {
        is_step: bool,
        depth: usize,
    },
    Row,
    Code {
        language: String,
    },
}

/// A code span, or a link.
#[derive(Debug)]
pub(crate) struct Span {
    /// The code, or where the link leads.
    pub text: String,
    pub range: Range<usize>,
    pub is_link: bool,
}

/// The passages of `text`, in order. Front matter and HTML, comments included, are in none.
pub(crate) fn passages(text: &str) -> Vec<Passage> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let start = front_matter_bytes(text);
    let mut reader = Reader::default();
    for (event, range) in Parser::new_ext(&text[start..], options).into_offset_iter() {
        reader.take(event, start + range.start..start + range.end, text);
    }
    reader.passages
}

fn front_matter_bytes(text: &str) -> usize {
    let mut lines = text.split_inclusive('\n');
    let is_rule = |line: &str| line.trim_end() == "---";
    let closing = lines.next().filter(|first| is_rule(first)).and_then(|_| lines.position(is_rule));
    closing.map_or(0, |place| text.split_inclusive('\n').take(place + 2).map(str::len).sum())
}

#[derive(Default)]
struct Reader {
    passages: Vec<Passage>,
    /// Whether the last passage can still grow.
    is_open: bool,
    /// The form of the block that has begun, if it is no paragraph or item.
    block: Option<Form>,
    headings: Vec<(usize, String)>,
    /// For each open list: whether it is numbered, and what introduces it.
    lists: Vec<(bool, Option<usize>)>,
    paragraph: Option<usize>,
    /// Text that is struck out names what is no longer so.
    is_struck: bool,
}

impl Reader {
    fn take(&mut self, event: Event, range: Range<usize>, text: &str) {
        match event {
            Event::Code(code) => self.add_span(Span { text: code.to_string(), range, is_link: false }),
            Event::Start(Tag::Link { dest_url, .. }) => {
                self.add_span(Span { text: dest_url.to_string(), range, is_link: true });
            }
            Event::Start(Tag::Strikethrough) => self.is_struck = true,
            Event::End(TagEnd::Strikethrough) => self.is_struck = false,
            Event::Text(_)
            | Event::InlineHtml(_)
            | Event::Start(Tag::Emphasis | Tag::Strong | Tag::Image { .. }) => {
                self.grow(range);
            }
            Event::Start(Tag::TableCell)
            | Event::End(
                TagEnd::TableCell | TagEnd::Emphasis | TagEnd::Strong | TagEnd::Link | TagEnd::Image,
            ) => {}
            Event::Start(tag) => self.begin(tag),
            Event::End(tag) => self.end(tag, text),
            _ => {}
        }
    }

    fn begin(&mut self, tag: Tag) {
        self.is_open = false;
        self.block = match tag {
            Tag::Heading { level, .. } => {
                self.headings.retain(|(above, _)| *above < level as usize);
                self.paragraph = None;
                Some(Form::Heading(level as usize))
            }
            Tag::TableHead | Tag::TableRow => Some(Form::Row),
            Tag::CodeBlock(CodeBlockKind::Fenced(about)) => Some(Form::Code {
                language: about.split([' ', ',']).next().unwrap_or_default().to_lowercase(),
            }),
            Tag::CodeBlock(CodeBlockKind::Indented) => Some(Form::Code { language: String::new() }),
            Tag::List(first) => {
                let parent = self.passages.len().checked_sub(1).filter(|_| !self.lists.is_empty());
                self.lists.push((first.is_some(), parent.or(self.paragraph)));
                None
            }
            _ => None,
        };
    }

    fn end(&mut self, tag: TagEnd, text: &str) {
        match (tag, self.passages.last().filter(|_| self.is_open)) {
            (TagEnd::Heading(level), Some(heading)) => {
                self.headings.push((level as usize, text[heading.range.clone()].to_owned()));
            }
            (TagEnd::List(_), _) => drop(self.lists.pop()),
            _ => {}
        }
        (self.is_open, self.block) = (false, None);
    }

    fn add_span(&mut self, span: Span) {
        self.grow(span.range.clone());
        if let Some(passage) = self.passages.last_mut().filter(|_| !self.is_struck) {
            passage.spans.push(span);
        }
    }

    fn grow(&mut self, range: Range<usize>) {
        if let Some(passage) = self.passages.last_mut().filter(|_| self.is_open) {
            passage.range.end = passage.range.end.max(range.end);
            return;
        }
        let (form, lead_in) = match (self.block.clone(), self.lists.last()) {
            (Some(form), Some(_)) => (form, self.passages.len().checked_sub(1)),
            (Some(form), None) => (form, self.paragraph),
            (None, Some(&(is_step, lead_in))) => (Form::Item { is_step, depth: self.lists.len() }, lead_in),
            (None, None) => (Form::Paragraph, None),
        };
        if form == Form::Paragraph {
            self.paragraph = Some(self.passages.len());
        }
        let headings = self.headings.iter().map(|(_, heading)| heading.clone()).collect();
        self.passages.push(Passage { form, range, headings, lead_in, spans: Vec::new() });
        self.is_open = true;
    }
}

impl Passage {
    /// Its text within `range`, with each code span and link as `_`.
    pub fn prose(&self, text: &str, range: Range<usize>) -> String {
        let (mut prose, mut done) = (String::new(), range.start.max(self.range.start));
        let end = range.end.min(self.range.end);
        for span in &self.spans {
            if span.range.start >= done && span.range.end <= end {
                prose.extend([&text[done..span.range.start], "_"]);
                done = span.range.end;
            }
        }
        prose + text.get(done..end).unwrap_or_default()
    }

    pub fn is_code(&self) -> bool {
        matches!(self.form, Form::Code { .. })
    }
}
