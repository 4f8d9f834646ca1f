//! Reads a prompt of several sections for deleted passages, and for the signs of a bad merge.

/// What a sound prompt holds. The default asks for nothing.
#[derive(Default)]
pub struct Layout {
    /// In log-odds.
    pub fault_cost: f64,
    pub once: Vec<String>,
    pub never: Vec<String>,
    /// Each passage's label, and the effect of deleting it.
    pub passages: Vec<(String, f64)>,
}

impl Layout {
    /// In log-odds. Each of the `repeated_rules` is a fault too.
    pub fn effect(&self, text: &str, repeated_rules: usize) -> f64 {
        let count = |words: &str| text.matches(words).count();
        let faults = repeated_rules
            + self.once.iter().filter(|words| count(words) != 1).count()
            + self.never.iter().filter(|words| count(words) > 0).count()
            + self.passages.iter().filter(|(label, _)| count(label) > 1).count();
        self.deleted(text).map(|index| self.passages[index].1).sum::<f64>() - self.fault_cost * faults as f64
    }

    /// The numbers of the passages that `text` lacks.
    pub fn deleted(&self, text: &str) -> impl Iterator<Item = usize> {
        (0..self.passages.len()).filter(move |&index| !text.contains(&self.passages[index].0))
    }
}
