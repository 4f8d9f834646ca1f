//! Starting programs, talking to them, and telling their failures from the sandbox's.

use std::sync::Arc;

use lorimer_sandbox::{Choice, Exit, Mount, SandboxError, open, run};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::conformance;
use crate::rig::{Rig, output, this_test_again, words, write};

conformance!(all:
    exits_and_signals_are_told_apart,
    a_program_that_cannot_start_exits_127,
    large_input_flows_through,
    nothing_is_inherited,
    a_child_can_be_talked_to,
    many_run_at_once_on_one_thread,
);
conformance!(@ a_sandbox_that_cannot_start_is_an_error: bubblewrap);

async fn exits_and_signals_are_told_apart(rig: Rig) {
    for code in [0, 1, 127, 137] {
        assert_eq!(rig.sh(&format!("exit {code}")).await.exit, Exit::Code(code));
    }
    assert_eq!(rig.sh("kill -9 $$").await.exit, Exit::Signal(9));
}

async fn a_program_that_cannot_start_exits_127(rig: Rig) {
    rig.write("work/broken", "#!/no/such/interpreter\n");
    let too_long = "x".repeat(1 << 20);
    for argv in
        [&["no-such-program"][..], &["./broken"], &["."], &[], &["echo", "a\0b"], &["echo", &too_long]]
    {
        let finished = rig.run(argv).await;
        assert_eq!(finished.exit, Exit::Code(127));
        assert!(finished.stderr.starts_with(b"sandbox: cannot start `"), "{finished:?}");
    }
}

async fn a_sandbox_that_cannot_start_is_an_error(mut rig: Rig) {
    // No mount point can be made inside a read-only folder.
    rig.policy.read.push(Mount::aliased(rig.write("file", ""), "/usr/no/such/place"));
    let argv = words(&["true"]);
    let ran = run(&*rig.sandbox, &rig.policy, &argv, b"").await.map(drop);
    for result in [ran, rig.sandbox.spawn(&rig.policy, &argv).map(drop)] {
        assert!(
            matches!(&result, Err(SandboxError::Failed(reason)) if reason.contains("/usr/no")),
            "{result:?}"
        );
    }
}

async fn large_input_flows_through(rig: Rig) {
    let input = b"0123456789".repeat(300_000);
    let echoed = run(&*rig.sandbox, &rig.policy, &words(&["cat"]), &input).await.unwrap();
    assert!(output(echoed).as_bytes() == input);
    let ignored = run(&*rig.sandbox, &rig.policy, &words(&["true"]), &input).await.unwrap();
    assert_eq!(ignored.exit, Exit::Code(0));
}

async fn nothing_is_inherited(mut rig: Rig) {
    rig.policy.env = vec![("LANG".into(), "C".into())];
    let variables = output(rig.run(&["env"]).await);
    let names: Vec<_> = variables.lines().map(|line| line.split('=').next().unwrap()).collect();
    assert_eq!(names, ["HOME", "LANG", "PATH", "TMPDIR"]);
    assert!(variables.contains("LANG=C\n"));
    // The fourth is the one that `ls` lists the folder with.
    assert_eq!(output(rig.run(&["ls", "/proc/self/fd"]).await), "0\n1\n2\n3\n");
}

async fn a_child_can_be_talked_to(rig: Rig) {
    let argv = words(&["sh", "-c", "while read line; do echo got $line; done"]);
    let mut process = rig.sandbox.spawn(&rig.policy, &argv).unwrap();
    let mut stdin = process.take_stdin().unwrap();
    let mut lines = BufReader::new(process.take_stdout().unwrap()).lines();
    for number in 0..3 {
        stdin.write_all(format!("{number}\n").as_bytes()).await.unwrap();
        assert_eq!(lines.next_line().await.unwrap(), Some(format!("got {number}")));
    }
    drop(stdin);
    assert_eq!((process.wait().await, process.wait().await), (Exit::Code(0), Exit::Code(0)));
    assert_eq!(lines.next_line().await.unwrap(), None);
}

async fn many_run_at_once_on_one_thread(rig: Rig) {
    // None ends until all have started.
    let script = "touch $0; until set -- *; test $# = 32; do sleep 0.2; done; echo $0";
    let rig = Arc::new(rig);
    let start = |number: u32| {
        let rig = rig.clone();
        tokio::spawn(async move { rig.run(&["sh", "-c", script, &number.to_string()]).await })
    };
    for (number, task) in (0..32).map(start).collect::<Vec<_>>().into_iter().enumerate() {
        assert_eq!(output(task.await.unwrap()), format!("{number}\n"));
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn auto_passes_over_a_broken_bubblewrap() {
    if std::env::var_os("BWRAP_IS_BROKEN").is_none() {
        let folder = tempfile::tempdir().unwrap();
        write(&folder.path().join("bwrap"), "#!/bin/sh\necho no user namespaces >&2; exit 1\n");
        let status = this_test_again().env("BWRAP_IS_BROKEN", "1").env("PATH", folder.path()).status();
        return assert!(status.unwrap().success());
    }
    let message = open(Choice::Bubblewrap).err().unwrap().to_string();
    for part in ["no user namespaces", "apt install bubblewrap", "--no-sandbox"] {
        assert!(message.contains(part), "{message}");
    }
    let expected = open(Choice::Landlock).ok().map(|_| "landlock");
    assert_eq!(open(Choice::Auto).ok().map(|sandbox| sandbox.name()), expected);
}
