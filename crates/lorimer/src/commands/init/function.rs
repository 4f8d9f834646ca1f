//! `init --function`: makes a harness of a Python project where it lies, by writing an adapter beside it.

mod lockfile;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::harness::{File, SPEC_FILE};
use lorimer_core::{InputError, decode};
use lorimer_runtime::ADAPTER_FILE;
use toml::Value;

use self::source::{Function, Needs};

const ADAPTER: &str = include_str!("function/adapter.py.txt");
const OUTSIDE: &str = "
# The agent runs in a sandbox that reaches only the model. `lorimer check` names what else it asks for.
# [network]
# hosts = [\"api.example.com\"]
# [services.crm]
# url = \"https://crm.example.com/api\"   # the agent finds a local address in $CRM_URL
# token_env = \"CRM_TOKEN\"               # added outside the sandbox
# mode = \"read_only\"                    # or \"replay\" or \"live\"
";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Your own Python agent: a function from a task's text to its answer, such as my_agent.core:answer or
    /// agent.py:Agent.run
    #[arg(long, value_name = "MODULE:NAME", conflicts_with = "runner")]
    pub function: Option<String>,
}

/// All that `init` is to write for a function. Making it changes no file.
pub struct Adapter {
    /// How `lorimer.toml` begins.
    pub settings: String,
    pub warnings: Vec<String>,
    files: [(PathBuf, String); 2],
    summary: String,
}

impl Args {
    /// `tasks` is the file or folder of tasks, which must stay out of the harness.
    pub fn adapter(&self, root: &Path, tasks: Option<&Path>) -> Result<Option<Adapter>, InputError> {
        let Some(name) = &self.function else { return Ok(None) };
        let function = Function::find(name, root)?;
        let needs = Needs::of(&function, root, tasks);
        let spec = format!("runner = \"command\"\ncommand = [\"python3\", \"{ADAPTER_FILE}\"]\n");
        let files = [(root.join(ADAPTER_FILE), adapter(&function, &needs)), (root.join(SPEC_FILE), spec)];
        for (path, text) in &files {
            if path.symlink_metadata().is_ok() && !fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
                return Err(InputError::new("it already exists", "Move it away, and repeat the command.")
                    .in_file(path));
            }
        }

        let own = [ADAPTER_FILE, SPEC_FILE].map(str::to_owned);
        let mut settings = format!(
            "# The harness is your code where it lies. Patterns are as in .gitignore.\n\
             harness = \".\"\ninclude = {}\n\
             # No editor changes these, so that what a search finds is in your own code.\npinned = {}\n",
            patterns(needs.paths.iter().chain(&own)),
            patterns(&own)
        );
        let mut warnings = needs.warnings;
        match lockfile::setup(root, &mut warnings) {
            Some(table) => settings += &table,
            None => warnings
                .push("there is no [setup], so the agent gets the packages of the `python3` on PATH".into()),
        }
        settings += OUTSIDE;
        let summary = format!(
            "the adapter {ADAPTER_FILE}, with its {SPEC_FILE}. Editors may change {}.",
            Vec::from_iter(needs.paths).join(", ")
        );
        Ok(Some(Adapter { settings, warnings, files, summary }))
    }
}

impl Adapter {
    /// Writes the adapter and `harness.toml`. What it returns ends a sentence such as "Wrote lorimer.toml and".
    pub fn write(&self) -> Result<String, InputError> {
        for (path, text) in &self.files {
            File::new(text).write_to(path).map_err(|error| InputError::unwritable(path, &error))?;
        }
        Ok(self.summary.clone())
    }
}

fn adapter(function: &Function, needs: &Needs) -> String {
    let Function { module, base, name, members, is_class } = function;
    let quoted = |text: &String| serde_json::json!(text).to_string();
    let object = if *is_class && !members.is_empty() { "agent()" } else { "agent" };
    let fields = [
        ("@NAME@", format!("{module}:{name}{members}")),
        ("@MODULE@", module.clone()),
        ("@IMPORTED@", name.clone()),
        ("@CALLED@", format!("{object}{members}")),
        ("@BASE@", quoted(base)),
        ("@LINKED@", needs.linked.iter().map(quoted).collect::<Vec<_>>().join(", ")),
    ];
    fields.iter().fold(ADAPTER.to_owned(), |text, (field, value)| text.replace(field, value))
}

fn patterns<'a>(paths: impl IntoIterator<Item = &'a String>) -> Value {
    paths.into_iter().map(|path| format!("/{path}")).collect::<Vec<_>>().into()
}

fn read(path: &Path) -> String {
    decode::lossy(&fs::read(path).unwrap_or_default())
}
