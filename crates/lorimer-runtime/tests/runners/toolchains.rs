//! What a command harness can and cannot see.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use lorimer_core::rollout::Exit;
use lorimer_testkit::Act;

use crate::project::{Draft, Project, assert_has};

const CLIENTS: &str = r#"
import anthropic, openai
def ask(text): return [{"role": "user", "content": text}]
o, a = openai.OpenAI(), anthropic.Anthropic()
print(o.chat.completions.create(model="any", messages=ask("1")).choices[0].message.content)
chunks = o.chat.completions.create(model="any", messages=ask("2"), stream=True)
print("".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices))
print(o.responses.create(model="any", input="3").output_text)
with o.responses.stream(model="any", input="4") as stream:
    print("".join(event.delta for event in stream if event.type == "response.output_text.delta"))
print(a.messages.create(model="any", max_tokens=99, messages=ask("5")).content[0].text)
with a.messages.stream(model="any", max_tokens=99, messages=ask("6")) as stream:
    print("".join(stream.text_stream))
"#;

fn command(words: &[&str]) -> String {
    format!("runner = \"command\"\ncommand = {words:?}\n")
}

#[tokio::test]
#[ignore = "needs Python packages"]
async fn the_official_clients_work_from_a_project_venv_inside_the_sandbox() {
    let venv = lorimer_testkit::python_env();
    let toml = command(&[".venv/bin/python", "agent.py"]);
    let draft = Draft::new(&[("harness/harness.toml", &toml), ("harness/agent.py", CLIENTS)]);
    symlink(venv, draft.root.join(".venv")).unwrap();
    let project = draft.open("", |seen| Act::text(format!("reply {}", seen.last_user()))).unwrap();

    let execution = project.run(&project.own(), "q").await;
    assert_eq!(
        execution.output, "reply 1\nreply 2\nreply 3\nreply 4\nreply 5\nreply 6",
        "{:?}",
        execution.cause
    );
    assert_eq!(execution.spend.calls, 6);
    assert!(project.server.seen().iter().all(|seen| seen.model == "scripted-main"));

    for python in [".venv/bin/python", "python3"] {
        let toml = command(&[python, "-u", "-m", "renamed"]);
        let code = "import importlib.util as u; print(bool(u.find_spec('anthropic')))";
        let execution =
            project.run(&project.candidate(&[("harness.toml", &toml), ("renamed.py", code)]), "q").await;
        assert_eq!(execution.output, "True", "{:?}", execution.cause);
    }
}

#[tokio::test]
async fn node_finds_the_projects_packages_and_runs_the_candidates_code() {
    let toml = command(&["node", "agent.js"]);
    for place in ["", "harness/"] {
        let package = format!("{place}node_modules/greet/index.js");
        let files = [
            ("harness/harness.toml", &*toml),
            ("harness/agent.js", "console.log('the original')"),
            ("package.json", r#"{"type": "module"}"#),
            (&package, "module.exports = 'hello'"),
        ];
        for project in Project::in_each_sandbox("", &files) {
            let code = "import word from 'greet/index.js'; console.log(word)";
            let execution =
                project.run(&project.candidate(&[("harness.toml", &toml), ("agent.js", code)]), "q").await;
            assert_eq!(execution.output, "hello", "{:?}", execution.cause);
        }
    }
}

#[tokio::test]
async fn an_executable_script_is_run_by_its_own_first_line() {
    let script = "#!/usr/bin/env python3\nimport sys; print(open(sys.argv[1]).read())";
    let toml = command(&["./agent.py", "prompt.txt"]);
    let draft = Draft::new(&[
        ("harness/harness.toml", &toml),
        ("harness/agent.py", script),
        ("harness/prompt.txt", "old"),
    ]);
    fs::set_permissions(draft.root.join("harness/agent.py"), fs::Permissions::from_mode(0o755)).unwrap();
    let project = draft.open("", |_| Act::text("")).unwrap();
    let candidate = project.prepare(&project.own().harness.with("prompt.txt", "new")).unwrap();
    assert_eq!(project.run(&candidate, "q").await.output, "new");
}

#[tokio::test]
#[ignore = "slow"]
async fn a_candidates_command_opens_nothing_and_private_files_stay_hidden() {
    let settings = "[grader]\nkind = \"command\"\ncommand = [\"sh\", \"open/grade.sh\"]\nread = [\"keys\"]\n\
                    [sandbox]\nread = [\"open\", \"keys/a.txt\"]\n";
    let files = [
        ("open/notes.txt", "shared"),
        ("open/grade.sh", "# canary"),
        ("keys/a.txt", "canary"),
        ("answers.py", "print('canary')"),
        (".env", "canary"),
    ];
    for project in Project::in_each_sandbox(settings, &files) {
        let path = |name: &str| project.root.join(name).to_string_lossy().into_owned();
        let run = async |words: &[&str]| {
            project.run(&project.candidate(&[("harness.toml", &command(words))]), "q").await
        };

        assert_eq!(run(&["cat", &path("open/notes.txt")]).await.output, "shared");
        for name in ["open/grade.sh", "keys/a.txt", "answers.py", ".env", "lorimer.toml"] {
            assert_eq!(run(&["cat", &path(name)]).await.output, "", "{name}");
        }
        assert_eq!(run(&["python3", &path("answers.py")]).await.exit, Exit::Error);

        // Resolving a command runs its interpreter, which for a candidate's must never happen.
        fs::write(path("python3"), format!("#!/bin/sh\ntouch {}\n", path("ran"))).unwrap();
        fs::set_permissions(path("python3"), fs::Permissions::from_mode(0o755)).unwrap();
        assert_has(&run(&[&path("python3"), "-c", "pass"]).await.cause.unwrap(), "exited with status 12");
        assert!(!project.root.join("ran").exists());
    }
}
