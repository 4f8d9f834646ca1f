//! Scripts that an editor wrote. Its tools make plain files, and an agent is told to run a script by its path.

use super::{File, Harness};

const INTERPRETERS: [(&str, &str); 4] =
    [(".py", "python3"), (".sh", "bash"), (".js", "node"), (".mjs", "node")];

/// The program that runs a script of this name.
pub fn interpreter(path: &str) -> Option<&'static str> {
    INTERPRETERS.iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, program)| *program)
}

impl File {
    /// Whether a shell can run it by its path alone.
    pub fn is_runnable(&self) -> bool {
        self.executable && self.bytes.starts_with(b"#!")
    }
}

impl Harness {
    /// A copy in which each script that `own` lacks can be run by its path. The user's own files keep their modes.
    pub fn with_runnable_scripts(&self, own: &Self) -> Self {
        let runnable = |(path, file): (&String, &File)| {
            let mut parts = path.rsplit('/');
            let is_module = parts.next().is_some_and(|name| name.starts_with(['_', '.']));
            let is_script = parts.next() == Some("scripts") && !is_module;
            let bytes = match interpreter(path) {
                _ if own.files.contains_key(path) => None,
                _ if file.bytes.starts_with(b"#!") => Some(file.bytes.clone()),
                Some(program) if is_script => {
                    Some([format!("#!/usr/bin/env {program}\n").as_bytes(), &file.bytes].concat().into())
                }
                _ => None,
            };
            (path.clone(), bytes.map_or_else(|| file.clone(), |bytes| File { bytes, executable: true }))
        };
        Self::new(self.files.iter().map(runnable).collect())
    }
}
