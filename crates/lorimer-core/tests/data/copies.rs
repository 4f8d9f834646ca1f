use lorimer_core::Digest;
use lorimer_core::data::Copies;

fn are_copies(one: &str, other: &str) -> bool {
    let found = |a, b| !Copies::of([(a, Digest::default())]).find(b, Digest::default()).is_empty();
    assert_eq!(found(one, other), found(other, one), "{one:?} and {other:?}");
    found(one, other)
}

#[test]
fn case_spacing_and_punctuation_make_no_new_row() {
    for (one, other) in [
        ("Where is my card", "where  is my card?!"),
        ("I can't log in", "“I can’t log in…” 🙁"),
        ("我的卡在哪里", "我的卡在哪里？"),
        ("Order 12 is late", "Order １２ is late."),
        ("hello, world", "hello world"),
    ] {
        assert!(are_copies(one, other), "{other}");
    }
}

#[test]
fn a_greeting_a_sign_off_or_a_slip_makes_a_near_copy() {
    let row = "my new card has not arrived after two weeks of waiting";
    for other in [
        format!("Hi there, {row}"),
        format!("Hello! {row}. Thanks, Ana"),
        row.replace("arrived", "arived"),
        row.replace("waiting", "waitnig"),
    ] {
        assert!(are_copies(row, &other), "{other}");
    }
}

#[test]
fn rows_that_differ_in_a_number_a_name_or_a_sign_are_not_copies() {
    let long = "please move all that is left in the savings account of ";
    for (one, other) in [
        ("Daniel", "Daniela"),
        ("maria", "mario"),
        ("Ana", "Bo"),
        ("12", "13"),
        ("us", "us 2"),
        ("", "Ana"),
        ("1.5", "15"),
    ] {
        assert!(!are_copies(&format!("{long}{one}"), &format!("{long}{other}")), "{other}");
    }
    for (one, other) in [("2 + 3", "2 - 3"), ("a != b", "a = b"), ("( True )", "True"), ("?", "!")] {
        assert!(!are_copies(one, other), "{other}");
    }
    let copies = Copies::of([("Fix the tests", Digest::of(["one repository"]))]);
    assert!(copies.find("Fix the tests", Digest::of(["another"])).is_empty());
}
