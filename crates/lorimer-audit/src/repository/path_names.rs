//! Tells a path of the repository from other things that have a slash or a dot.

use super::mentions::Written;
use crate::tree;

const EXTENSIONS: &str = "md mdx mdc rst adoc txt ts tsx mts cts js jsx mjs cjs vue svelte astro py pyi ipynb rs go rb php \
    java kt kts scala swift c h cc cpp hpp cs fs ex exs erl hs ml lua dart zig nix sh bash zsh ps1 bat sql prisma proto \
    graphql json jsonc yaml yml toml ini cfg xml gradle tf html css scss";
const DATA: &str = "json jsonc yaml yml txt xml html";
/// What builds, installs and runs leave behind.
const GENERATED: &str = "node_modules dist build target out obj coverage tmp temp logs venv .venv .git .next .nuxt .cache \
    .lorimer __pycache__ site-packages generated __generated__ gen vendor output outputs artifacts worktrees .worktrees";
/// Words that people put in a path that they make up.
const INVENTED: &str =
    "foo bar baz qux xxx xx xyz abc 1 2 123 my your some something example name yyyy nnn nnnn x y n whatever";

/// A relative path, without a slash at either end.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct PathName {
    pub path: String,
    /// It ends in a slash.
    pub is_folder: bool,
    /// It ends in an extension that source files have.
    pub is_file: bool,
    /// It starts with a slash, as a route does too.
    pub is_rooted: bool,
}

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

impl PathName {
    /// `None` for a pattern, a placeholder, an address, a generated file, or what is no path at all.
    pub fn of(text: &str, written: Written) -> Option<Self> {
        if text.contains("://") || text.starts_with("mailto:") {
            return None;
        }
        // A path may go on to a line, a symbol or an anchor.
        let text = text.split(['#', ':']).next()?;
        let path = text.trim_start_matches("./").trim_matches('/');
        let parts = || path.split('/').filter(|part| *part != "..");
        let is_file = tree::name(path).rsplit_once('.').is_some_and(|(stem, extension)| {
            !stem.is_empty() && extension == extension.to_lowercase() && is_among(extension, EXTENSIONS)
        });
        let is_plain = |part: &str| {
            let stem = part.split('.').next().unwrap_or_default();
            let is_shouted =
                stem.len() > 1 && !stem.contains(char::is_lowercase) && stem.contains(char::is_uppercase);
            let is_camel = ["My", "Your", "my", "your", "New", "Xxx", "Foo"].iter().any(|start| {
                stem.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase))
            });
            !part.is_empty()
                && part.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
                && !part.contains("..")
                && !part.ends_with(['.', '-'])
                && !part.starts_with('-')
                && !is_among(part, GENERATED)
                && !(part.contains('.') && is_among(stem, "script file filename program"))
                && !stem.split(['-', '_']).any(|word| is_among(word, INVENTED))
                && !(is_camel || stem.ends_with("Name") || (is_shouted && !part.ends_with(".md")))
        };
        let first = path.split('/').next()?;
        // `example.com/page` is an address, and `Node.js/TypeScript` is two names.
        let is_dotted = path.contains('/') && first.trim_start_matches('.').contains('.');
        let is_personal =
            path.contains(".local.") || tree::name(path).starts_with(".env") || path.ends_with("override.md");
        let is_path = parts().count() > 0 && parts().all(is_plain) && !is_dotted && !path.contains("path/to");
        let is_whole = written != Written::Prose || is_file;
        (is_path && is_whole && !is_personal).then(|| Self {
            path: path.to_owned(),
            is_folder: text.ends_with('/'),
            is_file,
            is_rooted: text.starts_with('/'),
        })
    }

    pub fn has_folder(&self) -> bool {
        self.path.contains('/')
    }

    /// Whether it is a file that people write, and not one that a program might.
    pub fn is_source(&self) -> bool {
        self.is_file && !self.path.rsplit('.').next().is_some_and(|extension| is_among(extension, DATA))
    }

    /// The paths that it may stand for: an import leaves out a module's extension, or gives the compiled one.
    pub fn spellings(&self) -> Vec<String> {
        let compiled = [(".js", ".ts"), (".js", ".tsx"), (".mjs", ".mts"), (".jsx", ".tsx")];
        let is_import = self.path.starts_with("..");
        let sources =
            compiled.iter().filter_map(|(js, ts)| Some(format!("{}{ts}", self.path.strip_suffix(js)?)));
        let modules = EXTENSIONS.split_whitespace().map(|extension| format!("{}.{extension}", self.path));
        let others =
            sources.filter(|_| is_import || !self.has_folder()).chain(modules.filter(|_| !self.is_file));
        [self.path.clone()].into_iter().chain(others).collect()
    }
}
