//! The text of a PDF, in the order in which it is drawn.

use std::collections::HashMap;

use lopdf::content::Content;
use lopdf::{Dictionary, Document, Encoding, LoadOptions, Object};

use super::Page;
use super::package::damaged;

const LARGEST_STREAM: usize = 16 << 20;
/// Forms may draw each other, so their depth and their number on a page are bounded.
const DEEPEST_FORM: usize = 4;
const MAX_FORMS: usize = 1000;
/// As a share of the font's size. A narrower gap is kerning.
const WORD_GAP: f32 = 0.15;

pub(super) fn read(bytes: &[u8], page: &mut Page) -> Result<(), String> {
    let options = LoadOptions::with_max_decompressed_size(LARGEST_STREAM);
    let document = Document::load_mem_with_options(bytes, options).map_err(damaged)?;
    if document.is_encrypted() {
        return Err("it needs a password".to_owned());
    }
    let pages = document.get_pages();
    if pages.is_empty() {
        return Err("it has no pages".to_owned());
    }
    for (number, id) in &pages {
        if page.cut {
            break;
        }
        page.mark(&format!("Page {number} of {}", pages.len()));
        let (own, inherited) = document.get_page_resources(*id).unwrap_or_default();
        let inherited = inherited.iter().filter_map(|id| document.get_dictionary(*id).ok());
        let resources: Vec<_> = own.into_iter().chain(inherited).collect();
        let start = page.text.len();
        match document.get_page_content_with_limit(*id, LARGEST_STREAM) {
            Ok(content) => {
                Pen { document: &document, page, forms: 0, line: None }.draw(&content, &resources, 0);
                if page.text[start..].trim().is_empty() {
                    page.mark("No text: it may be a picture");
                }
            }
            Err(_) => page.mark("This page is damaged or too large"),
        }
    }
    Ok(())
}

struct Pen<'a, 'p> {
    document: &'a Document,
    page: &'p mut Page,
    forms: usize,
    /// The height at which text was last shown.
    line: Option<f32>,
}

impl<'a> Pen<'a, '_> {
    fn draw(&mut self, content: &[u8], resources: &[&'a Dictionary], depth: usize) {
        let document = self.document;
        let named = |kind: &[u8], name: &Object| {
            let mut lists = resources.iter().filter_map(|it| document.get_dict_in_dict(it, kind).ok());
            lists.find_map(|list| list.get_deref(name.as_name().ok()?, document).ok())
        };
        let mut fonts: HashMap<Vec<u8>, Option<Font>> = HashMap::new();
        let (mut font, mut size, mut scale) = (Vec::new(), 1.0_f32, 1.0_f32);
        // Where the line starts, whether that has just moved, and where the last text ended.
        let (mut x, mut y, mut moved, mut end) = (0.0_f32, 0.0_f32, false, 0.0_f32);
        for operation in Content::decode_iter(content).map_while(Result::ok) {
            let number = |place: usize| operation.operands.get(place).map_or(0.0, as_number);
            match (operation.operator.as_str(), operation.operands.as_slice()) {
                _ if self.page.cut => return,
                ("Tf", [name, ..]) => {
                    (font, size) = (name.as_name().unwrap_or_default().to_vec(), number(1));
                    fonts.entry(font.clone()).or_insert_with(|| Font::new(document, named(b"Font", name)?));
                }
                ("BT", _) => (x, y, scale, moved) = (0.0, 0.0, 1.0, true),
                ("Tm", _) => (x, y, scale, moved) = (number(4), number(5), number(0).hypot(number(1)), true),
                ("Td" | "TD", _) => (x, y, moved) = (x + scale * number(0), y + scale * number(1), true),
                ("T*", _) => self.page.separate('\n'),
                // Tables are often drawn a cell at a time, each in a frame of its own.
                ("cm", _) => self.page.separate(if number(5) == 0.0 { ' ' } else { '\n' }),
                (operator @ ("Tj" | "TJ" | "'" | "\""), [.., shown]) => {
                    let Some(Some(font)) = fonts.get(&font) else { continue };
                    let (text, em) = (decode(shown, &font.encoding), (size * scale).abs());
                    let start = if moved { x } else { end };
                    let new_line = self.line.replace(y).is_some_and(|line| (line - y).abs() > 0.5);
                    if new_line || !operator.starts_with('T') {
                        self.page.separate('\n');
                    } else if !(-em..=em * WORD_GAP).contains(&(start - end)) && !text.starts_with(' ') {
                        self.page.separate(' ');
                    }
                    self.page.push(&text);
                    // With no widths, a lone letter may be part of a word, and more than one ends it.
                    let guess = if text.chars().count() == 1 { 0.9 } else { 0.0 };
                    (moved, end) = (false, start + em * font.width(shown).unwrap_or(guess));
                }
                ("Do", [name]) => {
                    if let Some(Object::Stream(form)) = named(b"XObject", name) {
                        self.draw_form(form, resources, depth);
                    }
                }
                _ => {}
            }
        }
    }

    fn draw_form(&mut self, form: &'a lopdf::Stream, outer: &[&'a Dictionary], depth: usize) {
        if form.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image") {
            return self.page.mark("picture");
        }
        self.forms += 1;
        if depth < DEEPEST_FORM
            && self.forms <= MAX_FORMS
            && let Ok(content) = form.get_plain_content_with_limit(LARGEST_STREAM)
        {
            let own = self.document.get_dict_in_dict(&form.dict, b"Resources").ok();
            self.draw(&content, &own.into_iter().chain(outer.iter().copied()).collect::<Vec<_>>(), depth + 1);
        }
    }
}

struct Font<'a> {
    encoding: Encoding<'a>,
    /// Of each code from `first` on, in thousandths of its size. Only a font with one-byte codes lists them.
    widths: &'a [Object],
    first: usize,
}

impl<'a> Font<'a> {
    fn new(document: &'a Document, font: &'a Object) -> Option<Self> {
        let font = font.as_dict().ok()?;
        let widths = font.get_deref(b"Widths", document).and_then(Object::as_array);
        Some(Self {
            encoding: font.get_font_encoding_with_limit(document, LARGEST_STREAM).ok()?,
            widths: widths.map_or(&[][..], Vec::as_slice),
            first: font.get(b"FirstChar").map_or(0.0, as_number) as usize,
        })
    }

    /// As a share of its size.
    fn width(&self, shown: &Object) -> Option<f32> {
        let of_code = |code: &u8| self.widths.get(usize::from(*code).checked_sub(self.first)?);
        match shown {
            Object::String(codes, _) => {
                codes.iter().map(|code| Some(as_number(of_code(code)?) / 1000.0)).sum()
            }
            Object::Array(pieces) => pieces.iter().map(|piece| self.width(piece)).sum(),
            gap => Some(-as_number(gap) / 1000.0),
        }
    }
}

fn as_number(object: &Object) -> f32 {
    object.as_float().unwrap_or(0.0)
}

fn decode(shown: &Object, encoding: &Encoding) -> String {
    match shown {
        Object::String(bytes, _) => encoding.bytes_to_string(bytes).unwrap_or_else(|_| "\u{fffd}".to_owned()),
        Object::Array(pieces) => pieces.iter().map(|piece| decode(piece, encoding)).collect(),
        gap if as_number(gap) < -1000.0 * WORD_GAP => " ".to_owned(),
        _ => String::new(),
    }
}
