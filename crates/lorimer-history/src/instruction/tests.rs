use super::*;

fn edited(path: &str, before: &str, after: &str) -> Edited {
    let added: Vec<&str> = after.lines().filter(|line| !before.lines().any(|old| old == *line)).collect();
    Edited { path: path.into(), before: before.into(), after: after.into(), added: added.join("\n") }
}

/// A commit that changes one Python module, and adds a file of tests.
pub(super) fn text(before: &str, after: &str, tests: &str) -> Text {
    Text { code: vec![edited("lib.py", before, after)], tests: vec![edited("test_lib.py", "", tests)] }
}

pub(super) fn commit(subject: &str) -> Commit {
    Commit { hash: "1a2b3c4d5e".into(), parents: Vec::new(), date: String::new(), message: subject.into() }
}

fn instruction(subject: &str, text: &Text, output: &str) -> Instruction {
    Instruction::new(&commit(subject), text, output, Path::new("/project"))
}

#[test]
fn a_goal_says_what_and_never_how() {
    let secrets = Secrets::of(&text("", "retry_count = read_limit()", "read_limit()"));
    let cases = [
        ("feat(cli)!: let read_limit take a default (fixes #41)", Some("Let read_limit take a default.")),
        ("[core] Keep long names whole, by not splitting them", Some("Keep long names whole.")),
        ("Fix a hang when using a proxy", Some("Fix a hang when using a proxy.")),
        ("Fix a hang caused by the lock", Some("Fix a hang.")),
        ("Sort the rows by date", Some("Sort the rows by date.")),
        ("Use a set for the names", None),
        ("Add missing lock around the cache", None),
        ("Stop when retry_count is spent", None),
        ("Stop when tries >= limit", None),
        ("Fix what 1a2b3c4d broke", None),
        ("Give the message to self.fail()", None),
        ("wip", None),
    ];
    for (subject, expected) in cases {
        assert_eq!(goal(subject, &secrets).as_deref(), expected, "{subject}");
    }
}

#[test]
fn a_subject_that_is_its_one_line_fix_is_not_the_goal() {
    let tests = "def test_padded_name():\n    assert key(' a') == 'a'\n";
    let text = text("def key(name):\n    return name\n", "def key(name):\n    return name.strip()\n", tests);
    let cases = [
        ("Strip the name in key", false),
        ("Stripping names fixes lookups", false),
        ("Give the bare name instead of the whole", false),
        ("Find a name that has spaces around it", true),
    ];
    for (subject, is_kept) in cases {
        let told = instruction(subject, &text, "");
        assert_eq!((told.goal.is_some(), told.says_enough()), (is_kept, true), "{subject}");
    }
}

#[test]
fn a_name_in_a_comment_a_keyword_and_a_tests_own_variable_are_no_part_of_the_interface() {
    let fix = "def split_route(path):\n    \"\"\"Splits it.\n\n    type of the result is a list\n    \"\"\"\n    \
               less_env = path\nclass _Writer:\n    def flush(self): pass\ndef add(path, strict=False): pass\n";
    let tests = "def test_gaps(less_env):\n    \"\"\"Uses split_route.\"\"\"\n    # split_route() drops the gaps of a path\n    \
                 for of in less_env: add('a split_route', strict=True).flush()\n";
    let output = "    # split_route() drops the gaps of a path\nE   TypeError: strict";
    let told = instruction("wip", &text("def add(path): pass\n", fix, tests), output).render().unwrap();
    assert!(told.contains("so:\n\n- `add(path, strict=False)`, in `lib.py`\n\n"), "{told}");
    assert!(!told.contains("split_route") && told.contains("TypeError"), "{told}");

    let fix =
        "export default class extends Base {}\nfunction constraint(a) {}\nexport function toRoute(a) {}\n";
    let tests =
        "/* constraint() */ class A extends B {}\nit('has a constraint', () => toRoute(x.constraint))\n";
    let text = Text { code: vec![edited("a.ts", "", fix)], tests: vec![edited("a.test.ts", "", tests)] };
    let told = instruction("wip", &text, "").render().unwrap();
    assert!(
        told.contains("so:\n\n- `toRoute(a)`, in `a.ts`\n\n") && !told.contains("constraint()"),
        "{told}"
    );
}

#[test]
fn colours_are_kept_only_where_they_are_what_differs() {
    let told = instruction("wip", &text("", "", ""), "\x1b[31mfailed\x1b[0m\nE   - \x1b[32mHello\n");
    assert_eq!(told.failure, "```text\nfailed\nE   - \\x1b[32mHello\n```");
}

#[test]
fn a_new_default_or_type_is_not_shown() {
    let text =
        text("def get(url: str, wait=5): pass", "def get(url: str | Path, wait=30): pass", "get(Path())");
    assert!(instruction("wip", &text, "").interface.declared.is_empty());
}

#[test]
fn an_exact_text_is_given_or_the_task_is_dropped() {
    let fix = "def check(n):\n    raise ValueError(f'bad width {n}: must be even')\n";
    let told =
        |tests: &str| instruction("Refuse an odd width", &text("def check(n): pass\n", fix, tests), "");
    for expected in ["bad width 3: must be even", "width 3: must be", "must be even"] {
        let told = told(&format!("def test_odd(): assert error(check, 3) == '{expected}'"));
        assert!(told.says_enough() && told.interface.wording == [expected], "{expected}");
    }
    assert!(
        !told(&format!("def test_odd(): assert error(check, 3) == 'bad width {}'", "3".repeat(400)))
            .says_enough()
    );
}

#[test]
fn a_snapshot_is_shown_whole_or_the_task_is_dropped() {
    let mut text = text("a = 1", "a = 2", "");
    let diff =
        |lines: usize| (0..lines).map(|n| format!("- if (s[{n}] === 1) return $0\n")).collect::<String>();
    let inline = |lines| format!("Error: Snapshot `tree 1` mismatched\n{}", diff(lines));
    assert!(instruction("Match a root wildcard", &text, &inline(3)).says_enough());
    assert!(!instruction("Match a root wildcard", &text, &inline(300)).says_enough());

    text.tests.push(edited("test/.snapshot/jit.mjs", "let s", "let s\nif (s[0] === 1) return $0"));
    assert!(instruction("Match a root wildcard", &text, &inline(1)).says_enough());
    assert!(!instruction("Match a root wildcard", &text, "E   assert False").says_enough());
}
