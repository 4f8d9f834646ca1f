//! Hashes of every run of words in a text, each in constant time, by Rabin and Karp's rolling hash.

/// Any odd number with well-mixed bits.
const BASE: u64 = 0x9e37_79b9_7f4a_7c15;

/// A text's words, in lower case. From Thai on, scripts may have no spaces, so there each character is a word.
#[derive(Default)]
pub(super) struct Words {
    /// The hash of the first `n` words, for each `n` from 0.
    starts: Vec<u64>,
    /// How many words there are up to the end of each line.
    line_ends: Vec<usize>,
    /// The hash of the letters of the word that is being read.
    word: Option<u64>,
}

impl Words {
    pub fn of(text: &str) -> Self {
        let mut words = Self::default();
        words.read(text);
        words
    }

    /// Takes another text in place of the last.
    pub fn read(&mut self, text: &str) {
        self.starts.clear();
        self.starts.push(0);
        self.line_ends.clear();
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c.is_ascii_alphanumeric() {
                self.add(c.to_ascii_lowercase());
            } else if c.is_ascii() {
                self.end_word();
                match c {
                    '\n' => self.line_ends.push(self.count()),
                    // A tool's output often holds text as JSON wrote it.
                    '\\' if chars.as_str().starts_with(['n', 't', 'N', 'T']) => _ = chars.next(),
                    _ => {}
                }
            } else {
                for c in c.to_lowercase().map(|c| if c == 'ς' { 'σ' } else { c }) {
                    if c.is_alphanumeric() {
                        self.add(c);
                    }
                    if !c.is_alphanumeric() || c >= '\u{e00}' {
                        self.end_word();
                    }
                }
            }
        }
        self.end_word();
        self.line_ends.push(self.count());
    }

    fn add(&mut self, c: char) {
        self.word = Some((self.word.unwrap_or(BASE) ^ u64::from(c)).wrapping_mul(BASE));
    }

    fn end_word(&mut self) {
        if let Some(word) = self.word.take() {
            let before = self.starts[self.count()];
            self.starts.push(before.wrapping_mul(BASE).wrapping_add(word ^ (word >> 29)));
        }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// The hash of each run of `length` words.
    pub fn runs(&self, length: usize) -> impl Iterator<Item = u64> + '_ {
        let (shift, ends) = (power(length), self.starts.get(length..).unwrap_or_default());
        self.starts.iter().zip(ends).map(move |(start, end)| end.wrapping_sub(start.wrapping_mul(shift)))
    }

    /// The hash of each line that has a word.
    pub fn lines(&self) -> impl Iterator<Item = u64> + '_ {
        let bounds =
            [&0].into_iter().chain(&self.line_ends).zip(&self.line_ends).filter(|(from, to)| from < to);
        bounds.map(|(&from, &to)| {
            self.starts[to].wrapping_sub(self.starts[from].wrapping_mul(power(to - from)))
        })
    }

    /// The hash of all the words, if there are any.
    pub fn whole(&self) -> Option<u64> {
        (self.count() > 0).then(|| self.starts[self.count()])
    }
}

fn power(exponent: usize) -> u64 {
    BASE.wrapping_pow(exponent as u32)
}
