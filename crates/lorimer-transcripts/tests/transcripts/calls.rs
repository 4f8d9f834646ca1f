use lorimer_core::atif::{Call, Source, Step};
use lorimer_transcripts::calls::{command, files_read, searches, skill_given, skills};
use serde_json::{Value, json};

fn call(name: &str, arguments: Value) -> Call {
    Call { function_name: name.into(), arguments: arguments.as_object().unwrap().clone(), ..Call::default() }
}

fn bash(line: &str) -> Call {
    call("Bash", json!({"command": line}))
}

#[test]
fn a_command_is_the_same_from_every_cli() {
    for (name, arguments) in [
        ("Bash", json!({"command": "rg 'a b'"})),
        ("exec_command", json!({"cmd": "rg 'a b'"})),
        ("shell", json!({"command": ["/bin/zsh", "-lc", "rg 'a b'"]})),
        ("shell", json!({"command": ["rg", "a b"]})),
    ] {
        assert_eq!(command(&call(name, arguments)).unwrap(), "rg 'a b'");
    }
    assert_eq!(command(&call("Skill", json!({"command": "tally"}))), None);
}

#[test]
fn reads_are_told_from_writes_and_filters() {
    assert_eq!(files_read(&call("read", json!({"filePath": "/a"}))), ["/a"]);
    assert_eq!(
        files_read(&bash("cd x && sed -n '1,9p' \"a b\" 2>&1 | head -n 5; A=1 cat c d >e")),
        ["a b", "c", "d"]
    );
    for line in ["sed -i s/a/b/ c", "cat > a <<EOF\ncat b\nEOF", "ls # cat a", "echo 'cat a'"] {
        assert_eq!(files_read(&bash(line)), [""; 0], "{line}");
    }
}

#[test]
fn searches_are_told_from_filters() {
    assert_eq!(searches(&call("Grep", json!({"pattern": "a"}))), ["a"]);
    let line = "rg -n -g '*.rs' \"fn a\\(\" | grep -v b; git grep c; find . -name '*.toml'; grep -rn d; rg --files src";
    assert_eq!(searches(&bash(line)), ["fn a\\(", "c", "*.toml", "d"]);
    assert_eq!(searches(&bash("cd x && rg a")), ["a"]);
    assert_eq!(searches(&bash("cd x && pytest | grep FAILED")), [""; 0]);
}

#[test]
fn a_skill_is_opened_by_a_tool_a_read_or_the_user() {
    let opening = [
        call("Skill", json!({"skill": "tally"})),
        call("skill", json!({"name": "tally"})),
        bash("cat .agents/skills/tally/SKILL.md"),
    ];
    opening.iter().for_each(|call| assert_eq!(skills(call), ["tally"]));
    for text in
        ["Base directory for this skill: /a/skills/tally\n\nCount.", "<skill>\n<name>tally</name>\n</skill>"]
    {
        assert_eq!(skill_given(&Step::new(Source::System, text)), Some("tally"));
    }
}
