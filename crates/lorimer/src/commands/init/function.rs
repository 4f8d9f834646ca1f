//! `init --function` and `--grader`: makes a project of Python functions where they lie, by writing adapters for them.

mod fields;
mod grader;
mod links;
mod lockfile;
mod source;

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::config::Config;
use lorimer_core::data::Quotes;
use lorimer_core::harness::SPEC_FILE;
use lorimer_core::task::Task;
use lorimer_core::{InputError, decode};
use lorimer_engine::Project;
use lorimer_runtime::ADAPTER_FILE;
use toml::Value;

pub use self::grader::Grader;
use self::links::Planned;
use self::source::{Function, Needs};

const ADAPTER: &str = include_str!("function/adapter.py.txt");
/// With `--code`, the folder of the project that holds the adapter and links to the code.
const LINKED_HARNESS: &str = "harness";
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
    /// A kind of grader, such as contains, or your own Python function, such as scoring:score [default: guessed]
    #[arg(long, value_name = "KIND|MODULE:NAME", requires = "file")]
    grader: Option<String>,
    /// The top folder of those functions' code, if that is not the project's. The project links to it
    #[arg(long, value_name = "FOLDER")]
    code: Option<PathBuf>,
}

/// The user's own functions, found.
pub struct Functions {
    /// The project's folder.
    root: PathBuf,
    /// The top folder of their code.
    code: PathBuf,
    agent: Option<Function>,
    pub grader: Option<Grader>,
}

/// All that `init` is to write for an agent function. Making it changes no file.
pub struct Adapter {
    /// How `lorimer.toml` begins.
    pub settings: String,
    pub warnings: Vec<String>,
    /// Ends a sentence such as "Wrote lorimer.toml and".
    pub summary: String,
    files: Planned,
    /// The function's own file, in the harness.
    source: String,
}

impl Args {
    pub fn find(&self, root: &Path) -> Result<Functions, InputError> {
        let real = |code: &PathBuf| code.canonicalize().map_err(|error| InputError::unreadable(code, &error));
        let code = self.code.as_ref().map(real).transpose()?.unwrap_or(root.to_owned());
        let agent = self.function.as_ref().map(|name| Function::find(name, &code)).transpose()?;
        let grader = self.grader.as_ref().map(|name| Grader::find(name, &code, root)).transpose()?;
        Ok(Functions { root: root.to_owned(), code, agent, grader })
    }
}

impl Functions {
    /// `tasks` is the file or folder of tasks, which must stay out of the harness. `fields` are the parameters that
    /// columns fill.
    pub fn adapter(&self, tasks: Option<&Path>, fields: &[String]) -> Result<Option<Adapter>, InputError> {
        let Some(function) = &self.agent else { return Ok(None) };
        let (code, is_linked) = (&self.code, self.code != self.root);
        let kept_out = Vec::from_iter(tasks.into_iter().chain(is_linked.then_some(&*self.root)));
        let needs = Needs::of(function, code, &kept_out);
        self.grader.iter().try_for_each(|grader| grader.check_apart(function, &needs, code))?;

        let folder = if is_linked { self.root.join(LINKED_HARNESS) } else { self.root.clone() };
        let has_package = needs.imports_package || lockfile::lists_package(code);
        let spec = format!("runner = \"command\"\ncommand = [\"python3\", \"{ADAPTER_FILE}\"]\n");
        let linked = needs.paths.iter().filter(|_| is_linked);
        let files = Planned::new(
            vec![
                (folder.join(ADAPTER_FILE), adapter(function, &needs, fields, has_package)),
                (folder.join(SPEC_FILE), spec),
            ],
            linked.map(|path| (folder.join(path), code.join(path))).collect(),
        )?;

        let own = [ADAPTER_FILE, SPEC_FILE].map(str::to_owned);
        let (comment, harness) = match is_linked {
            true => ("The harness is links to your code, which `apply` writes through.", LINKED_HARNESS),
            false => ("The harness is your code where it lies.", "."),
        };
        let mut settings = format!(
            "# {comment} Patterns are as in .gitignore.\nharness = \"{harness}\"\ninclude = {}\n\
             # No editor changes these, so that what a search finds is in your own code.\npinned = {}\n",
            patterns(needs.paths.iter().chain(&own)),
            patterns(&own)
        );
        let mut warnings = needs.warnings;
        if !is_linked {
            match lockfile::setup(code, &mut warnings) {
                Some(table) => settings += &table,
                None => warnings.push(
                    "there is no [setup], so the agent gets the packages of the `python3` on PATH".into(),
                ),
            }
        }
        settings += OUTSIDE;
        let summary = format!(
            "the adapter {ADAPTER_FILE}, with its {SPEC_FILE}. Editors may change {}.",
            Vec::from_iter(needs.paths).join(", ")
        );
        let source =
            function.file.strip_prefix(code).unwrap_or(&function.file).to_string_lossy().into_owned();
        Ok(Some(Adapter { settings, warnings, summary, files, source }))
    }
}

impl Adapter {
    pub fn write(&self) -> Result<(), InputError> {
        self.files.write()
    }

    /// Fails if the function's own file would be left out of the harness, or if any file holds most of the test split.
    pub fn check(&self, config: &Config, test: &[Task]) -> Result<(), InputError> {
        let (harness, warnings) = Project::read_without_copies(config, &config.harness_folder(), test)?;
        let (quotes, many) = (Quotes::of(test), (test.len() / 2 + 1).max(3));
        let problem = match harness.files().contains_key(&self.source) {
            true => (harness.files().iter())
                .find(|(_, file)| quotes.find(&file.bytes, true, many).len() == many)
                .map(|(name, _)| format!("{name} holds test tasks with their answers")),
            false => warnings.into_iter().find(|warning| warning.starts_with(&self.source)),
        };
        let remedy = "Editors read the agent's module or package. Move the tasks, and any secret, out of it.";
        problem.map_or(Ok(()), |problem| Err(InputError::new(problem, remedy)))
    }
}

fn adapter(function: &Function, needs: &Needs, fields: &[String], has_package: bool) -> String {
    let quoted = |text: &String| serde_json::json!(text).to_string();
    let values = [
        ("@BASE@", quoted(&function.base)),
        ("@LINKED@", needs.linked.iter().map(quoted).collect::<Vec<_>>().join(", ")),
        ("@FIELDS@", fields.iter().map(quoted).collect::<Vec<_>>().join(", ")),
        ("@DEPENDS@", if has_package { "True" } else { "False" }.to_owned()),
    ];
    values.iter().fold(function.fill(ADAPTER, "agent"), |text, (mark, value)| text.replace(mark, value))
}

fn patterns<'a>(paths: impl IntoIterator<Item = &'a String>) -> Value {
    paths.into_iter().map(|path| format!("/{path}")).collect::<Vec<_>>().into()
}

fn read(path: &Path) -> String {
    decode::lossy(&fs::read(path).unwrap_or_default())
}
