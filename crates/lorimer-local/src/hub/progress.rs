//! Download progress on standard error: a bar on a terminal, and a line for each tenth elsewhere.

use std::io::{IsTerminal, Write, stderr};

use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};

/// Smaller files arrive too fast to be worth a word.
const QUIET_BYTES: u64 = 10_000_000;

/// How a download's progress is shown.
pub enum Progress {
    Quiet,
    Bar(ProgressBar),
    Lines { label: String, size: u64, tenths: Option<u64> },
}

impl Progress {
    pub fn new(label: String, size: Option<u64>) -> Self {
        let Some(size) = size.filter(|&size| size >= QUIET_BYTES) else { return Self::Quiet };
        if !stderr().is_terminal() {
            return Self::Lines { label, size, tenths: None };
        }
        let template = "Downloading {msg}\n{wide_bar} {decimal_bytes} of {decimal_total_bytes}, {eta} left";
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        Self::Bar(
            ProgressBar::new(size)
                .with_style(style)
                .with_message(label)
                .with_finish(ProgressFinish::AndClear),
        )
    }

    pub fn reach(&mut self, bytes: u64) {
        match self {
            Self::Quiet => {}
            Self::Bar(bar) => bar.set_position(bytes),
            Self::Lines { label, size, tenths } => {
                let now = bytes * 10 / *size;
                if tenths.replace(now) != Some(now) {
                    say(&format!("Downloading {label}: {}% of {}", now * 10, DecimalBytes(*size)));
                }
            }
        }
    }
}

pub fn say(line: &str) {
    // A closed standard error must not end a download.
    let _ = writeln!(stderr(), "{line}");
}
