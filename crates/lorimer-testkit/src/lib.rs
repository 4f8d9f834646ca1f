//! A scripted model over real HTTP, for tests and benchmarks.
//!
//! It speaks Chat Completions, Responses, Messages and Gemini, by the path that is asked for. Its wire code
//! shares nothing with the gateway's, so that each checks the other.
//!
//! It is as strict as the provider that it stands for: it rejects what that would before the script is asked, thinks
//! and signs its thinking, and reports what a prompt cache would hold. The model's name says which rules apply.

// Test support, which fails a test by panicking.
#![allow(clippy::expect_used)]

mod act;
mod cache;
mod events;
mod project;
mod prompt;
mod reply;
mod rules;
mod seen;
mod server;

use std::path::{Path, PathBuf};

pub use act::{Act, Ending, Raw, Said};
pub use project::Colours;
pub use seen::Seen;
pub use server::Server;

/// A provider's wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

impl Protocol {
    pub const ALL: [Self; 4] = [Self::Chat, Self::Responses, Self::Messages, Self::Gemini];

    /// A reasoning model of today's that is served in this protocol.
    pub fn current_model(self) -> &'static str {
        match self {
            Self::Chat => "deepseek-v4-pro",
            Self::Responses => "gpt-6.2-sol",
            Self::Messages => "claude-sonnet-5-6",
            Self::Gemini => "gemini-4-neon",
        }
    }
}

/// The variables by which the vendors' SDKs are pointed at a server, which no test may inherit.
pub const SDK_VARIABLES: [&str; 10] = [
    "OPENAI_BASE_URL",
    "OPENAI_API_BASE",
    "OPENAI_ORG_ID",
    "OPENAI_PROJECT_ID",
    "OPENAI_CUSTOM_HEADERS",
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "GOOGLE_GEMINI_BASE_URL",
    "GOOGLE_API_KEY",
];

/// A path in the folder `shared` beside the repository. Mark a test that calls this `#[ignore]`.
pub fn shared(path: impl AsRef<Path>) -> PathBuf {
    needed(&repository().join("../shared").join(path))
}

/// The virtual environment that `scripts/test` makes, with the official `openai` and `anthropic` packages.
pub fn python_env() -> PathBuf {
    needed(&repository().join(".venv"))
}

/// Something that `scripts/test` installs into `.tools`.
pub fn tool(name: &str) -> PathBuf {
    let path = needed(&repository().join(".tools")).join(name);
    needed(&path);
    // A link is not followed, since a program may tell its home by the name that it was called under.
    path
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn needed(path: &Path) -> PathBuf {
    assert!(
        path.exists(),
        "{} is missing. Run scripts/test, which installs it or skips this test.",
        path.display()
    );
    path.canonicalize().expect("the path exists")
}
