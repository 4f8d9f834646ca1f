//! The store of methods' own records.

#![allow(clippy::unwrap_used)]

use lorimer_archive::{Archive, ArchiveError, Collection, RunId};

const WORDS: Collection<String> = Collection::new("word");
const OTHERS: Collection<String> = Collection::new("other");
const RUN: RunId = RunId::PROJECT;

fn with(records: &[(&str, &str)]) -> (tempfile::TempDir, Archive) {
    let folder = tempfile::tempdir().unwrap();
    let archive = Archive::open(folder.path()).unwrap();
    for (key, word) in records {
        archive.transact(|it| it.put(&WORDS, RUN, key, &word.to_string())).unwrap();
    }
    (folder, archive)
}

#[test]
fn a_record_that_is_replaced_keeps_its_place_and_kinds_are_apart() {
    let (_folder, archive) = with(&[("b", "first"), ("a", "second"), ("b", "changed")]);
    assert_eq!(WORDS.all(&archive, RUN).unwrap(), ["changed", "second"]);
    assert_eq!(WORDS.page(&archive, RUN, 1, 5).unwrap(), ["second"]);
    assert_eq!(OTHERS.count(&archive, RUN).unwrap(), 0);
    assert!(!archive.transact(|it| it.add(&WORDS, RUN, "a", &"ignored".to_owned())).unwrap());
    assert_eq!(WORDS.get(&archive, RUN, "a").unwrap().unwrap(), "second");
}

#[test]
fn a_step_that_fails_saves_none_of_its_records() {
    let (_folder, archive) = with(&[]);
    let failed = archive.transact::<()>(|it| {
        it.put(&WORDS, RUN, "a", &"lost".to_owned())?;
        Err(ArchiveError::Fault("halfway".into()))
    });
    assert!(failed.is_err());
    assert_eq!(WORDS.count(&archive, RUN).unwrap(), 0);
}

#[test]
fn a_prefix_is_plain_text_and_truncating_goes_by_age() {
    let (_folder, archive) = with(&[("9", "nine"), ("10", "ten"), ("11", "eleven")]);
    assert_eq!(WORDS.with_key_prefix(&archive, RUN, "1").unwrap(), ["ten", "eleven"]);
    assert!(WORDS.with_key_prefix(&archive, RUN, "%").unwrap().is_empty());
    archive.transact(|it| it.truncate(&WORDS, RUN, 12).and(it.truncate(&WORDS, RUN, 10))).unwrap();
    assert_eq!(WORDS.all(&archive, RUN).unwrap(), ["nine"]);
}

#[test]
fn a_mark_hides_later_records_even_after_the_newest_is_removed() {
    let (_folder, archive) = with(&[("a", "old"), ("b", "removed")]);
    let mark = archive.records_mark().unwrap();
    archive
        .transact(|it| it.remove(&WORDS, RUN, "b").and(it.put(&WORDS, RUN, "c", &"new".to_owned())))
        .unwrap();
    assert_eq!(WORDS.as_of(&archive, [RUN; 2], mark).unwrap(), ["old"]);
}
