//! Numbers as people and models write them. Each is read whole, or not at all.

use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::marked::{Mark, Style, marks};
use super::markup::without_markup;
use crate::chat::without_thinking;

/// The difference, as a share of the target, that is put down to binary floating point.
const ROUNDING: f64 = 1e-12;
const CURRENCY_CODES: [&str; 7] = ["USD", "EUR", "GBP", "JPY", "CNY", "INR", "Rs"];

/// What joins the two numbers of a range, or of one quantity such as `2 hours 30 minutes`.
const BETWEEN_PARTS: [&str; 10] =
    ["-", "to", "h", "hour", "hours", "minute", "minutes", "feet", "ft", "dollars"];

static NUMBER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?<sign>-)? (?<currency>\p{Sc}\x20?)?
        (?: (?<integer> [0-9]{1,3} (?:,[0-9]{2})* (?:,[0-9]{3})+ | [0-9]{1,3} (?:\x20[0-9]{3})+ (?-u:\b) | [0-9]+ )
            (?: (?:\x20 (?<numerator>[0-9]+) )? / (?<denominator>[0-9]+)
              | (?<decimals>\.[0-9]+)?
                (?: (?: [eE] | \x20?[×x*·]\x20?10 (?:\^|\*\*) ) (?<exponent>[-+]?[0-9]+) | \^ (?<power>-?[0-9]+) )? )
          | (?<point>\.[0-9]+) )
        (?<scale> (?: \x20? (?i:hundred|thousand|million|billion|trillion) | k | bn | [KMB] ) (?-u:\b) | [千万萬亿億] )?";
    Regex::new(pattern).ok()
});

/// A number as it was written, with its exact value where it is whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Number {
    pub value: f64,
    /// The sign and digits of a whole number, which may have more of them than a float holds.
    whole: Option<String>,
    /// Without currency, grouping or markup.
    plain: String,
}

/// Each reads on from "the target" or "the output".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("is not a number")]
    Missing,
    #[error("holds more than one number")]
    Several,
    #[error("gives an expression, a range, a date or a list in place of one number")]
    Compound,
    #[error("is in brackets, which in accounts make a number negative")]
    Bracketed,
}

/// A number in a text. It has no reading if it is a piece of something larger, such as `2√3` or `10-14`.
struct Occurrence {
    start: usize,
    end: usize,
    reading: Result<Number, NumberError>,
}

impl Number {
    /// The marked answer, or else the last number.
    pub fn of_reply(reply: &str) -> Result<Self, NumberError> {
        let reply = without_thinking(reply);
        let last = || occurrences(&without_markup(reply)).pop().map(|last| last.reading);
        let marked = marks(reply).iter().find_map(|mark| marked(reply, mark));
        marked.or_else(last).unwrap_or(Err(NumberError::Missing))
    }

    /// A target holds one number, or marks one.
    pub fn of_target(target: &str) -> Result<Self, NumberError> {
        let mark = marks(target).into_iter().find(|mark| mark.style != Style::Bold);
        let plain = without_markup(mark.map_or(target, |mark| mark.text));
        let is_bracketed = |number: &Occurrence| {
            plain[..number.start].trim_end().ends_with('(') && plain[number.end..].contains(')')
        };
        match &occurrences(&plain)[..] {
            [] => Err(NumberError::Missing),
            [Occurrence { reading: Ok(number), .. }] if !number.value.is_finite() => {
                Err(NumberError::Missing)
            }
            [only] if only.reading.is_ok() && is_bracketed(only) => Err(NumberError::Bracketed),
            [only] => only.reading.clone(),
            _ => Err(NumberError::Several),
        }
    }

    /// The number that `text` is, with nothing beside it.
    pub(super) fn alone(text: &str) -> Option<Self> {
        let plain = without_markup(text.trim());
        occurrences(&plain).pop().filter(|it| it.start == 0 && it.end == plain.len())?.reading.ok()
    }

    /// Every number in `text` that can be read.
    pub fn all(text: &str) -> impl Iterator<Item = Self> {
        occurrences(&without_markup(text)).into_iter().filter_map(|it| it.reading.ok())
    }

    pub fn agrees_with(&self, target: &Self, tolerance: f64) -> bool {
        match (&target.whole, &self.whole) {
            (Some(target), Some(answer)) if tolerance == 0.0 => target == answer,
            _ => (target.value - self.value).abs() <= tolerance + (ROUNDING * target.value.abs()).min(1e-6),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plain)
    }
}

/// `None` if the mark is not followed by a number, as when it heads the working.
fn marked(reply: &str, mark: &Mark<'_>) -> Option<Result<Number, NumberError>> {
    static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let words = "about|approximately|around|roughly|exactly|therefore|indeed|usd|eur|gbp";
        Regex::new(&format!(r#"(?i)\A(?:[\s(\["'$_≈~]|{words})*\z"#)).ok()
    });
    let plain = without_markup(mark.text);
    let text = after_equations(&plain);
    // The value of an expression may follow it.
    let is_expression = |text: &str| occurrences(text).iter().any(|it| it.reading.is_err());
    let text = text.split_once('≈').filter(|(left, _)| is_expression(left)).map_or(text, |(_, right)| right);
    let found = occurrences(text);
    let first = found.first()?;
    if mark.style == Style::Enclosed {
        return Some(if found.len() == 1 { first.reading.clone() } else { Err(NumberError::Compound) });
    }
    let after = &text[first.end..];
    let opens_a_list = text[first.start..].starts_with("1. ") && !reply.trim_end().ends_with(mark.text);
    let has_rest = found.get(1).is_some_and(|next| {
        let gap = &text[first.end..next.start];
        let value = |number: &Occurrence| number.reading.as_ref().map(|it| it.value).ok();
        (gap.starts_with(" or ") && value(first) != value(next)) || BETWEEN_PARTS.contains(&gap.trim())
    });
    let leads = LEAD_IN.as_ref()?.is_match(&text[..first.start]) && !opens_a_list && !after.starts_with(':');
    leads.then(|| if has_rest { Err(NumberError::Compound) } else { first.reading.clone() })
}

/// The result of `x = 2 + 5 = 7`. An equation that comes after words or in brackets only explains an answer.
fn after_equations(mut text: &str) -> &str {
    let has_word =
        |side: &str| side.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_alphabetic));
    while let Some((left, right)) = text.split_once('=')
        && !has_word(left)
        && !left.contains(", ")
        && left.matches('(').count() == left.matches(')').count()
    {
        text = right;
    }
    text
}

fn occurrences(text: &str) -> Vec<Occurrence> {
    let mut found: Vec<Occurrence> = Vec::new();
    let mut previous_end = None;
    for parts in NUMBER.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let (start, end) = (parts.get_match().start(), parts.get_match().end());
        let is_joined = previous_end.replace(end).is_some_and(|previous| is_joiner(&text[previous..start]));
        if let Some(previous) = found.last_mut().filter(|it| is_joined && is_joiner(&text[it.end..start])) {
            previous.reading = Err(NumberError::Compound);
        }
        let (before, after) = (&text[..start], &text[end..]);
        let cites = before.strip_suffix('[').is_some_and(|rest| {
            rest.trim_end_matches(' ').ends_with(|c: char| c.is_alphanumeric() || ".]".contains(c))
        });
        let is_footnote = cites && after.starts_with(']') && end - start <= 2 && !found.is_empty();
        if is_joined || is_operand(before, after) {
            found.push(Occurrence { start, end, reading: Err(NumberError::Compound) });
        } else if !is_in_a_name(before, &parts[0]) && !is_footnote {
            found.push(Occurrence { start, end, reading: read(before, &parts).ok_or(NumberError::Compound) });
        }
    }
    found
}

/// Whether two numbers with only `gap` between them are one thing, such as a time, a date or a sum.
fn is_joiner(gap: &str) -> bool {
    ["", ",", ":"].contains(&gap)
        || ["+", "*", "**", "×", "x", "·", "/", "÷"].contains(&gap.trim_matches(' '))
}

fn is_operand(before: &str, after: &str) -> bool {
    let after_variable = before.trim_end_matches(' ').strip_suffix(['+', '×']).is_some_and(|left| {
        let mut letters = left.trim_end_matches(' ').chars().rev().take(2).take_while(|c| c.is_alphabetic());
        letters.next().is_some() && letters.next().is_none()
    });
    after_variable
        || before.strip_suffix('(').unwrap_or(before).ends_with(['√', '/'])
        || after.trim_start_matches(' ').starts_with(['^', '√', 'π'])
        || after.starts_with(")/(")
}

/// Such as the 2 of `m^2`, `x_2` and `CO2`.
fn is_in_a_name(before: &str, number: &str) -> bool {
    let follows_letter = before.ends_with(|c: char| c.is_ascii_alphabetic())
        && number.starts_with(|c: char| c.is_ascii_digit())
        && !CURRENCY_CODES.iter().any(|code| before.ends_with(code));
    follows_letter
        || before.strip_suffix('(').unwrap_or(before).ends_with('^')
        || before.strip_suffix('_').is_some_and(|name| name.ends_with(char::is_alphanumeric))
}

fn read(before: &str, parts: &Captures<'_>) -> Option<Number> {
    let part = |name: &str| parts.name(name).map_or("", |part| part.as_str());
    // In "item-4" the dash is no sign, and in "so...5" the dot is no decimal point.
    let is_attached = before.ends_with(|c: char| c.is_ascii_alphanumeric() || ")-%.".contains(c));
    let sign = if is_attached { "" } else { part("sign") };
    let point = part("point");
    let point = if is_attached && parts[0].starts_with('.') { &point[1..] } else { point };
    let digits = part("integer").replace([',', ' '], "");
    let decimal = [&digits, part("decimals"), point].concat();

    let exponent: i32 = if part("exponent").is_empty() { 0 } else { part("exponent").parse().ok()? };
    let exponent = exponent.checked_add(scale(part("scale"), !part("currency").is_empty()))?;
    let scaled: f64 = format!("{decimal}e{exponent}").parse().ok()?;
    let [numerator, denominator, power] =
        ["numerator", "denominator", "power"].map(|it| part(it).parse::<f64>().ok());
    let size = match (numerator, denominator, power) {
        (Some(numerator), Some(denominator), _) if numerator < denominator => {
            scaled + numerator / denominator * 10f64.powi(exponent)
        }
        (Some(_), ..) => return None,
        (_, Some(denominator), _) => scaled / denominator,
        (.., Some(power)) => Some(scaled.powf(power)).filter(|_| exponent == 0)?,
        _ => scaled,
    };

    let is_as_written = exponent == 0 && numerator.or(power).is_none();
    let plain = match (is_as_written, denominator) {
        (true, None) => format!("{sign}{decimal}"),
        (true, Some(_)) => format!("{sign}{decimal}/{}", part("denominator")),
        (false, _) => format!("{sign}{size}"),
    };
    let is_whole = is_as_written
        && denominator.is_none()
        && part("decimals").trim_matches(['.', '0']).is_empty()
        && !digits.is_empty()
        && size != 0.0;
    let whole = is_whole.then(|| format!("{sign}{}", digits.trim_start_matches('0')));
    Some(Number { value: if sign.is_empty() { size } else { -size }, whole, plain })
}

/// The power of ten that a word stands for. A capital letter is a unit, unless the number is money.
fn scale(word: &str, is_money: bool) -> i32 {
    if ["K", "M", "B"].contains(&word) && !is_money {
        return 0;
    }
    match word.trim().to_lowercase().as_str() {
        "hundred" => 2,
        "thousand" | "k" | "千" => 3,
        "万" | "萬" => 4,
        "million" | "m" => 6,
        "亿" | "億" => 8,
        "billion" | "bn" | "b" => 9,
        "trillion" => 12,
        _ => 0,
    }
}
