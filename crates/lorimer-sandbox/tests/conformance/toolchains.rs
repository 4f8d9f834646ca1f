//! The user's commands run with their own interpreter and packages, and see no more than that.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lorimer_sandbox::toolchain;

use crate::conformance;
use crate::rig::{Rig, output, this_test_again, words, write};

conformance!(@ python_sees_its_script_alone: bubblewrap landlock);
conformance!(@ a_venv_works: bubblewrap landlock);
conformance!(needing uv_run_uses_the_projects_venv:
    bubblewrap #[ignore = "needs bubblewrap, Python packages"],
    landlock #[ignore = "needs Python packages"],
);
conformance!(needing node_finds_its_modules:
    bubblewrap #[ignore = "needs bubblewrap, npm"],
    landlock #[ignore = "needs npm"],
);
conformance!(@ a_shell_script_gets_the_users_python: bubblewrap landlock);
conformance!(@ a_shim_gives_way_to_the_real_program: bubblewrap landlock);
conformance!(@ user_site_packages_are_found: bubblewrap landlock);

fn outside(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Makes `project/.venv`, with a module named `package` installed.
fn venv(rig: &Rig) -> PathBuf {
    let venv = rig.root.join("project/.venv");
    outside(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&venv));
    let lib = fs::read_dir(venv.join("lib")).unwrap().next().unwrap().unwrap().path();
    write(&lib.join("site-packages/package.py"), "name = 'installed'");
    venv
}

async fn python_sees_its_script_alone(rig: Rig) {
    rig.write("project/answers.jsonl", "secret");
    let code =
        "import json, sys\ntry: open(sys.path[0] + '/answers.jsonl')\nexcept OSError: print(sys.argv[1:])";
    rig.write("project/grade.py", code);
    let finished = rig.command(&["python3", "-W", "ignore", "grade.py", "answers.jsonl"]).await;
    assert_eq!(output(finished), "['answers.jsonl']\n");
}

async fn a_venv_works(mut rig: Rig) {
    let venv = venv(&rig);
    rig.policy.hide.push(rig.root.join("project"));
    let code = "import package, sqlite3, ssl; print(package.name)";
    rig.write("project/agent.py", code);
    rig.write("project/.venv/bin/tool", &format!("#!{}/bin/python\n{code}", venv.display()));
    for argv in [
        &[".venv/bin/python", "agent.py"][..],
        &[".venv/bin/tool"],
        &["env", "A=b", ".venv/bin/python", "agent.py"],
    ] {
        assert_eq!(output(rig.command(argv).await), "installed\n");
    }
}

async fn uv_run_uses_the_projects_venv(rig: Rig) {
    if std::env::var_os("IN_CHILD").is_none() {
        let with_uv =
            format!("{}:{}/../../.venv/bin", std::env::var("PATH").unwrap(), env!("CARGO_MANIFEST_DIR"));
        return assert!(
            this_test_again().env("IN_CHILD", "1").env("PATH", with_uv).status().unwrap().success()
        );
    }
    rig.write("project/pyproject.toml", "[project]\nname = 'agent'\nversion = '1'\n");
    rig.write("project/agent.py", "import package; print(package.name)");
    let error = toolchain(&words(&["uv", "run", "agent.py"]), &rig.root.join("project")).unwrap_err();
    assert!(error.to_string().contains("run `uv sync`"), "{error}");
    venv(&rig);
    for argv in [&["uv", "run", "agent.py"][..], &["uv", "run", "--frozen", "python", "agent.py"]] {
        assert_eq!(output(rig.command(argv).await), "installed\n");
    }
    assert_eq!(fs::read_dir(rig.root.join("project")).unwrap().count(), 3);
}

async fn node_finds_its_modules(rig: Rig) {
    rig.write("node_modules/above/index.js", "module.exports = 'above'");
    rig.write("project/node_modules/beside/index.js", "module.exports = 'beside'");
    rig.write("project/package.json", r#"{"type": "module"}"#);
    rig.write("project/a.js", "import a from 'above'; import b from 'beside'; console.log(a, b)");
    assert_eq!(output(rig.command(&["node", "a.js"]).await), "above beside\n");
}

async fn a_shell_script_gets_the_users_python(rig: Rig) {
    let script =
        rig.write("project/run.sh", "#!/usr/bin/env bash\npython3 -c 'import sys; print(sys.version)'\n");
    let expected = outside(Command::new("bash").arg(script));
    assert_eq!(output(rig.command(&["./run.sh"]).await), expected);
    assert_eq!(output(rig.command(&["bash", "-eo", "pipefail", "run.sh"]).await), expected);
}

async fn a_shim_gives_way_to_the_real_program(rig: Rig) {
    rig.write(".asdf/installs/1/share/greeting", "hello");
    let real = rig.write(".asdf/installs/1/bin/tool", "#!/bin/sh\ncat ${0%/bin/tool}/share/greeting\n");
    rig.write(
        ".asdf/bin/asdf",
        &format!("#!/bin/sh\ntest \"$*\" = 'which tool' && echo {}\n", real.display()),
    );
    rig.write(".asdf/shims/tool", "#!/bin/sh\nexit 1\n");
    assert_eq!(output(rig.command(&["../.asdf/shims/tool"]).await), "hello");
}

async fn user_site_packages_are_found(rig: Rig) {
    if std::env::var_os("IN_CHILD").is_some() {
        return assert_eq!(output(rig.python("import mine; print(mine.name)").await), "mine\n");
    }
    let base = rig.root.join(".local");
    let question = "import site; site.ENABLE_USER_SITE and print(site.getusersitepackages())";
    let site = outside(Command::new("python3").args(["-c", question]).env("PYTHONUSERBASE", &base));
    // An active venv has no user site.
    if !site.is_empty() {
        write(&Path::new(site.trim()).join("mine.py"), "name = 'mine'");
        assert!(
            this_test_again().env("IN_CHILD", "1").env("PYTHONUSERBASE", base).status().unwrap().success()
        );
    }
}

#[test]
fn a_program_in_a_shared_folder_is_granted_alone() {
    let Some(home) = std::env::var_os("FAKE_HOME").map(PathBuf::from) else {
        let home = tempfile::tempdir().unwrap();
        let status = this_test_again().env("HOME", home.path()).env("FAKE_HOME", home.path()).status();
        return assert!(status.unwrap().success());
    };
    for prefix in ["", ".local", "project", "project/tools"] {
        write(&home.join(prefix).join("share/secret"), "");
        write(&home.join("project/answers"), "");
        let program = write(&home.join(prefix).join("bin/x"), "");
        let tools =
            toolchain(&words(&[program.to_str().unwrap(), "answers"]), &home.join("project")).unwrap();
        assert_eq!(tools.read, [program]);
    }
    let script = write(&home.join("graders/bin/grade"), "#!/bin/sh\n");
    let tools = toolchain(&words(&["../graders/bin/grade"]), &home.join("project")).unwrap();
    assert_eq!(tools.read.iter().filter(|path| path.starts_with(&home)).collect::<Vec<_>>(), [&script]);
}

#[test]
fn mistakes_in_a_command_name_their_remedy() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plain.sh"), "").unwrap();
    write(&folder.path().join("orphan"), "#!/no/such/shell\n");
    write(&folder.path().join("loop"), "#!./loop\n");
    let cases: [(&[&str], &str); 8] = [
        (&[], "the command is empty"),
        (&["no-such-program"], "is not on PATH; install it"),
        (&["plain.sh"], "write `./plain.sh`"),
        (&["./plain.sh"], "chmod +x"),
        (&["./missing"], "there is no file"),
        (&["sh", "missing.sh"], "missing.sh; check the path"),
        (&["./orphan"], "its `#!` line fails: there is no file /no/such/shell"),
        (&["./loop"], "form a loop"),
    ];
    for (argv, expected) in cases {
        let message = toolchain(&words(argv), folder.path()).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
