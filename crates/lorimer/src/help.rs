//! The list of commands in `lorimer --help`, grouped by what they are for.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Every day", &["audit", "init", "check", "optimize", "view", "apply"]),
    ("Try a harness", &["demo", "run", "eval", "serve"]),
    ("Improve it by one method", &["search", "evolve", "refine", "prune", "playbook", "adapt", "train"]),
    ("Look into runs", &["runs", "show", "diff", "frontier", "transfer", "library"]),
    ("Move data in and out", &["export", "import"]),
    ("Set up other tools", &["worker", "teach", "schema", "completions"]),
];

/// The same command, with its subcommands listed under headings, which clap has no way to do.
pub fn with_groups(command: Command) -> Command {
    let heading = *command.get_styles().get_header();
    let name_style = *command.get_styles().get_literal();
    let width = command.get_subcommands().map(|it| it.get_name().len()).max().unwrap_or(0);
    let mut list = String::new();
    for (title, names) in GROUPS {
        let _ = writeln!(list, "{heading}{title}:{heading:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) = (subcommand.get_name(), subcommand.get_about().cloned().unwrap_or_default());
            let _ = writeln!(list, "  {name_style}{name:width$}{name_style:#}  {about}");
        }
        list.push('\n');
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_in_one_group() {
        let mut grouped: Vec<&str> =
            super::GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        let command = crate::Cli::command();
        let mut all: Vec<&str> = command.get_subcommands().map(|it| it.get_name()).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}
