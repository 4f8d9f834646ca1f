use lorimer_core::harness::{EditSet, File, Harness, Weave};
use proptest::prelude::*;

/// A weave of one file, in which each text is an edit of the first. They are numbered from 1.
fn siblings(path: &str, baseline: &str, texts: &[&str]) -> Weave {
    let baseline = Harness::from_texts([(path, baseline)]);
    let mut weave = Weave::new(baseline.clone());
    for (number, text) in (1..).zip(texts) {
        weave.add(number, &EditSet::new(), &baseline.with(path, text));
    }
    weave
}

fn set(edits: &[usize]) -> EditSet {
    edits.iter().copied().collect()
}

fn both(path: &str, baseline: &str, texts: [&str; 2]) -> Option<String> {
    let (weave, edits) = (siblings(path, baseline, &texts), set(&[1, 2]));
    weave
        .constraints(&edits)
        .forbidden
        .is_empty()
        .then(|| String::from_utf8(weave.harness(&edits).files()[path].bytes.to_vec()).unwrap())
}

#[test]
fn additions_at_one_place_follow_each_other() {
    let long = "You answer the questions that customers of a small bank send to its help desk";
    for (baseline, texts, expected) in [
        ("Answer.\n", ["Answer.\nA.\n", "Answer.\nB.\n"], "Answer.\nA.\nB.\n"),
        ("Answer.", ["Answer.\nA.", "Answer.\nB."], "Answer.\nA.\nB.\n"),
        ("Answer.\r\n", ["Answer.\r\nA.\r\n", "Answer.\r\nB.\r\n"], "Answer.\r\nA.\r\nB.\r\n"),
        ("Answer.\n", ["Answer. A.\n", "Answer. B.\n"], "Answer. A. B.\n"),
        (
            "Never:\n- lie\n",
            ["Never:\n- lie\n- guess\n", "Never:\n- lie\n- swear\n"],
            "Never:\n- lie\n- guess\n- swear\n",
        ),
        (long, [&format!("{long}\nA.\n"), &format!("{long}\nB.\n")], &format!("{long}\nA.\nB.\n")),
    ] {
        assert_eq!(both("system.md", baseline, texts).as_deref(), Some(expected));
    }
}

#[test]
fn changes_to_different_passages_combine_and_to_the_same_one_do_not() {
    let baseline = "# Tone\nBe kind.\nBe brief.\n";
    let [warm, stern, long] =
        ["# Tone\nBe warm.\nBe brief.\n", "# Tone\nBe stern.\nBe brief.\n", "# Tone\nBe kind.\nBe full.\n"];
    assert_eq!(both("system.md", baseline, [warm, long]).unwrap(), "# Tone\nBe warm.\nBe full.\n");
    assert_eq!(both("system.md", baseline, [warm, stern]), None);
    assert_eq!(both("system.md", baseline, [warm, "# Tone\nBe brief.\n"]), None);
    assert_eq!(both("system.md", "A.\n", ["A.\nB.\n", "A.\nB.\n"]), None, "the same edit twice");
}

#[test]
fn a_key_goes_before_the_tables_that_other_edits_add() {
    let table = "[[processors]]\nuse = 'step_by_step'\n";
    let baseline = Harness::from_texts([("system.md", "Answer.\n")]);
    let mut weave = Weave::new(baseline.clone());
    weave.add(1, &set(&[]), &baseline.with("harness.toml", table));
    weave.add(2, &set(&[]), &baseline.with("harness.toml", "tools = ['shell']\n"));
    assert_eq!(
        weave.harness(&set(&[1, 2])).text("harness.toml").unwrap(),
        format!("tools = ['shell']\n{table}")
    );
    assert_eq!(weave.harness(&set(&[])), baseline);
}

#[test]
fn a_line_added_inside_code_that_another_edit_replaces_conflicts_with_it() {
    let (baseline, replaced, extended) =
        ("a()\nb()\nc()\nd()\n", "a()\nx()\nd()\n", "a()\nb()\ny()\nc()\nd()\n");
    assert_eq!(both("agent.py", baseline, [replaced, extended]), None);
    assert_eq!(both("agent.py", baseline, [extended, replaced]), None);
    assert_eq!(
        both("agent.py", baseline, [replaced, "a()\nb()\nc()\nd()\ne()\n"]).unwrap(),
        "a()\nx()\nd()\ne()\n"
    );
}

#[test]
fn an_edit_needs_the_one_whose_text_it_changes_and_no_other() {
    let mut weave = siblings("system.md", "Answer the question.\n", &["Answer the question.\nA.\n"]);
    let prompt = |text| Harness::from_texts([("system.md", text)]);
    weave.add(2, &set(&[1]), &prompt("Answer the question.\nA.\nB.\n"));
    weave.add(3, &set(&[1, 2]), &prompt("Answer the question.\nC.\nB.\n"));
    weave.add(4, &set(&[1, 2]), &prompt("Something else.\n"));
    let constraints = weave.constraints(&set(&[1, 2, 3, 4]));
    assert_eq!(weave.harness(&set(&[2])), prompt("Answer the question.\nB.\n"));
    assert_eq!(constraints.with(&set(&[]), 3), Some(set(&[1, 3])));
    assert_eq!(constraints.without(&set(&[1, 2, 3]), 1), set(&[2]));
    assert_eq!(constraints.with(&set(&[1, 2, 3]), 4), Some(set(&[1, 2, 4])));
    assert_eq!([2, 3, 4].map(|edit| weave.is_rewrite(edit)), [false, false, true]);
}

#[test]
fn two_versions_of_a_new_or_binary_file_are_alternatives() {
    let baseline = Harness::from_texts([("system.md", "Answer.\n")]);
    let mut weave = Weave::new(baseline.clone());
    let mut files = baseline.files().clone();
    files.insert("run.sh".into(), File { executable: true, ..File::new("true\n") });
    let with_script = Harness::new(files);
    weave.add(1, &set(&[]), &baseline.with("data.bin", [0, 1]));
    weave.add(2, &set(&[]), &baseline.with("data.bin", [0, 2]));
    weave.add(3, &set(&[]), &with_script);
    assert_eq!(weave.constraints(&set(&[1, 2, 3])).forbidden, [set(&[1, 2])]);
    assert_eq!(weave.harness(&set(&[2, 3])), with_script.with("data.bin", [0, 2]));
}

proptest! {
    #![proptest_config(crate::seeded(128))]

    #[test]
    fn every_candidate_is_written_out_as_it_was_given(
        path in prop::sample::select(&["system.md", "harness.toml", "agent.py"][..]),
        texts in prop::collection::vec(("((|# é|A\\.|A\\. B\\.|- c|\\[t\\]|k = 1|Never:)\n){1,6}", 0..8usize), 2..8),
    ) {
        let harnesses: Vec<Harness> = texts.iter().map(|(text, _)| Harness::from_texts([(path, &**text)])).collect();
        let (mut weave, mut sets) = (Weave::new(harnesses[0].clone()), vec![EditSet::new()]);
        for (number, (_, parent)) in texts.iter().enumerate().skip(1) {
            let parent = sets[parent % number].clone();
            weave.add(number, &parent, &harnesses[number]);
            sets.push(&parent | &set(&[number]));
        }
        for (edits, harness) in sets.iter().zip(&harnesses) {
            prop_assert_eq!(&weave.harness(edits), harness);
        }
    }
}

#[test]
fn a_line_added_inside_what_another_edit_rewrites_follows_it_and_a_sentence_does_not() {
    let (baseline, rewritten) = ("One.\nTwo.\nThree.\n", "New.\n");
    for order in [[0, 1], [1, 0]] {
        let with = |other| both("system.md", baseline, order.map(|it| [rewritten, other][it]));
        assert_eq!(with("One.\nAdded.\nTwo.\nThree.\n").unwrap(), "New.\nAdded.\n");
        assert_eq!(with("One.\nTwo. Added.\nThree.\n"), None);
    }
}
