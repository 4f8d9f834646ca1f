use lorimer_core::answer::{self, Number, NumberError};
use proptest::prelude::*;

fn value(reply: &str) -> Result<f64, NumberError> {
    Number::of_reply(reply).map(|number| number.value)
}

#[test]
fn a_number_is_read_as_people_write_it() {
    for (reply, expected) in [
        ("3 eggs, so 18.", 18.0),
        ("She pays $1,234.50.", 1234.5),
        ("1,234,567", 1_234_567.0),
        ("₹1,23,456", 123_456.0),
        ("1\u{202f}234 €", 1234.0),
        ("1,200km", 1200.0),
        (r"\boxed{1{,}250}", 1250.0),
        (r"$10,\!000$", 10_000.0),
        (r"\(1\,250\)", 1250.0),
        ("a loss: -$5", -5.0),
        ("$-5", -5.0),
        ("x=−7", -7.0),
        ("Answer - 4", 4.0),
        ("item-4", 4.0),
        ("**.5**", 0.5),
        ("-.5", -0.5),
        ("so...5", 5.0),
        ("done.5", 5.0),
        ("about 3/4", 0.75),
        (r"-\frac{1}{4}", -0.25),
        (r"\dfrac12", 0.5),
        ("2 1/2", 2.5),
        ("-2½", -2.5),
        (r"2\frac{1}{2}", 2.5),
        ("2.5e-3", 0.0025),
        (r"3 \times 10^{3}", 3000.0),
        ("3×10⁻²", 0.03),
        ("2^{10}", 1024.0),
        ("1.5 million", 1_500_000.0),
        ("$2.5M", 2_500_000.0),
        ("300K", 300.0),
        ("3万", 30_000.0),
        ("42 m^2", 42.0),
        ("42 m²", 42.0),
        (r"42\,\text{m}^{-2}", 42.0),
        (r"45^\circ", 45.0),
        ("7 tonnes of CO2", 7.0),
        ("USD100", 100.0),
        ("$18/day", 18.0),
        ("9 * 2 = 18", 18.0),
        ("12eggs", 12.0),
        ("45%", 45.0),
        ("(42)", 42.0),
        ("答案是1,200元", 1200.0),
        ("答案是－３", -3.0),
    ] {
        assert_eq!(value(reply), Ok(expected), "{reply}");
    }
}

#[test]
fn a_piece_of_something_larger_is_never_taken_for_a_number() {
    for reply in [
        "1,2,3",
        "12,3456",
        "3,5",
        "1.2.3",
        "pages 10-14",
        "at 3:45",
        "2026-12-31",
        "12/31/2026",
        "2x3",
        "x + 1",
        r"So 5 becomes \sqrt{2}",
        r"\boxed{2\pi}",
        r"\boxed{2x+1} after 3 steps",
        r"\frac{\pi}{2}",
        r"\frac{1}{x}",
        "2^n",
        "Answer: 3 or 4",
        "Answer: x = 3 or x = 4",
        "**Answer: 2 hours 30 minutes**",
        r"The solutions are $\boxed{-3}$ and $\boxed{3}$.",
    ] {
        assert_eq!(value(reply), Err(NumberError::Compound), "{reply}");
    }
    assert_eq!(value("none"), Err(NumberError::Missing));
}

#[test]
fn a_marked_number_beats_the_last_one() {
    for reply in [
        r"So she has \boxed{42} pears after 3 days.",
        r"\boxed{x = 42} in 3 steps",
        "<answer>42</answer> Checked 2 times.",
        "**Answer:** $42 (3 × 14 = 42, on day 7)",
        "Answer: 2+40 = 42 (of 90)",
        "The answer is 42, as 6 rows hold 7.",
        "Answer: 41\nNo: the answer is 42. That took 2 tries.",
        "The answer is 42. If the answer is 41, then 1 is lost.",
        "She has **42** pears after 3 days.",
        "6 * 7\n#### 42 (in 3 days)",
        "<think>Answer: 7</think>42",
        "## Final Answer\n\n**$42**\n\nShe sells **9** eggs.",
        "**Answer:** She pays **$42** for the 16 glasses.",
        "**$42**\n\nShe sells each for $2.",
        "40 + 2 = **42**\n\nShall I solve part 2?",
        r#"{"answer": 42, "confidence": 0.95}"#,
        "**Answer: 42**\n\nIf you include the endpoints, the answer is 44.",
        "The answer is 42 cents.\n\nThe intuitive answer is 10 cents.",
        "**Respuesta: 42 dólares**\n\nVende 9 huevos.",
        r"\boxed{\sqrt{1764} \approx 42}",
        "Answer: 84/2 or 42",
        "It has 42 rooms [1].",
        // These marks head the working.
        "To find the answer: 40 adults plus 2 children makes 42.",
        "Answer: She has 6 rows.\nEach holds 7, so 42.",
        "Answer:\n1. Count the rows.\n2. Multiply, for 42.",
        "The answer is that 6 rows make 42.",
        "**3.** So she has 42.",
    ] {
        assert_eq!(value(reply), Ok(42.0), "{reply}");
    }
}

#[test]
fn a_target_is_read_rightly_or_refused() {
    for (target, expected) in [
        ("2 * 617 = <<2*617=1234>>1234\n#### 1,234", Ok(1234.0)),
        (r"6 rows of 7 make $\boxed{42}$.", Ok(42.0)),
        ("$ 12.50 each", Ok(12.5)),
        ("1.5 million", Ok(1_500_000.0)),
        ("(1,234)", Err(NumberError::Bracketed)),
        ("($1,234.00)", Err(NumberError::Bracketed)),
        ("3,5", Err(NumberError::Several)),
        (r"\sqrt{2}", Err(NumberError::Compound)),
        ("twelve", Err(NumberError::Missing)),
        ("", Err(NumberError::Missing)),
        ("1/0", Err(NumberError::Missing)),
        ("1e999", Err(NumberError::Missing)),
    ] {
        assert_eq!(Number::of_target(target).map(|number| number.value), expected, "{target}");
    }
}

#[test]
fn numbers_agree_by_value_and_print_plainly() {
    let agree = |target, reply, tolerance| {
        Number::of_reply(reply).unwrap().agrees_with(&Number::of_target(target).unwrap(), tolerance)
    };
    assert!(agree("18", "18.00", 0.0) && agree("7", "007", 0.0) && agree("0", "-0", 0.0));
    assert!(agree("0.3", "0.30000000000000004", 0.0) && agree("1.1", "1.2", 0.1));
    assert!(!agree("9007199254740993", "9007199254740992.0", 0.0));
    assert!(!agree("5", "-5", 0.0) && !agree("1.1", "1.21", 0.1));
    for (reply, plain) in [
        ("3 of 4 cost $1,250.50.", "1250.50"),
        (r"\boxed{1{,}250}", "1250"),
        ("It is -$5", "-5"),
        (r"\frac{1}{3}", "1/3"),
        ("2 1/2", "2.5"),
        (r"3 \times 10^{3}", "3000"),
    ] {
        assert_eq!(Number::of_reply(reply).unwrap().to_string(), plain);
    }
}

#[test]
fn contains_matches_whole_words_in_any_script() {
    for (reply, target, expected) in [
        ("It is Paris.", "paris ", true),
        ("Go to **Gate** 4.", "gate 4", true),
        ("Go to gate 42.", "gate 4", false),
        (r"\boxed{\text{New York}}", "new\u{a0}york", true),
        ("_Paris_", "Paris", true),
        ("It’s Cafe\u{301} Noir", "it's café", true),
        ("unsafe", "safe", false),
        ("unsafe, or safe", "safe", true),
        ("card_arrival", "card", false),
        ("abc", "a.c", false),
        ("ab", "a*b", false),
        ("I can't", "can", false),
        ("5.5, -5 or 1,500", "5", false),
        ("It costs $5.", "5", true),
        ("It is 1,000 metres.", "1000", true),
        ("**Answer: Canberra**\n\nMany think that it is Sydney.", "Sydney", false),
        ("It is **Canberra**, not Sydney.", "Sydney", false),
        ("Answer: do these:\n1. Restart it.", "restart", true),
        ("**Yes.** There is no rule against it.", "no", false),
        ("No, it is not.", "no", true),
        ("**B) Mitochondria**\n\nC and D are unrelated.", "C", false),
        ("The best choice is (B). Option A confuses them.", "A", false),
        ("Answer: A or C", "A", false),
        ("<think>Oslo, perhaps?</think>Bergen", "Oslo", false),
        ("It could be Oslo.\nAnswer: Bergen", "Oslo", false),
        ("Q: why? Answer: no", "Q: why? Answer: no", true),
        ("首都是北京。", "北京", true),
        ("用Python写的", "python", true),
        ("这不安全", "安全", false),
        ("ペンギンです", "ペン", false),
        ("서울입니다", "서울", true),
        ("คำตอบคือกรุงเทพครับ", "กรุงเทพ", true),
        ("небезопасно", "безопасно", false),
        ("कमला", "कमल", false),
        ("The answer is B", "A", false),
        ("A good choice is a plain B", "A", false),
        ("A is right", "A", true),
        ("I pick A because it fits", "A", true),
        ("(a)", "A", true),
        ("C++", "C", false),
        ("Option D fails the second rule, so the correct answer is C.", "D", false),
        ("Option D fails the second rule, so the correct answer is C.", "C", true),
    ] {
        assert_eq!(answer::contains(reply, target, false), expected, "{target} in {reply}");
    }
    assert!(!answer::contains("It is Paris.", "paris", true) && !answer::contains("b", "B", true));
}

#[test]
fn a_label_is_found_however_it_is_written() {
    let labels = "card_arrival card top_up top_up_failed relevant 正面 A C C++ D";
    let labels: Vec<String> = labels.split(' ').map(String::from).collect();
    for (reply, expected) in [
        ("Card Arrival.", Some("card_arrival")),
        ("I think it is a top-up failed case", Some("top_up_failed")),
        ("topup", Some("top_up")),
        ("card_arival", Some("card_arrival")),
        ("Not card.\nAnswer: top_up", Some("top_up")),
        (r"Not card, but \boxed{\text{top\_up}}", Some("top_up")),
        ("c++", Some("C++")),
        ("Use C++ here", Some("C++")),
        ("Option D fails the second rule, so the correct answer is C.", Some("C")),
        ("A close call, but **(D)** it is", Some("D")),
        ("这条评论是正面的", Some("正面")),
        ("It mentions a card, but failed.\n\nCategory: top_up", Some("top_up")),
        ("It mentions a card, but failed.\n\ntop_up", Some("top_up")),
        (r#"{"reason": "No card is named", "category": "top_up"}"#, Some("top_up")),
        ("card\n\nText: more\nLabel: top_up", Some("card")),
        ("It may be card or top_up.", None),
        ("This is not a card problem.", None),
        ("It was relegant to me.", None),
        ("irrelevant", None),
        ("a cart", None),
        ("", None),
    ] {
        assert_eq!(answer::label(reply, &labels), expected, "{reply}");
    }
}

#[test]
fn a_fault_of_form_is_told_from_a_wrong_answer() {
    for (reply, target, expected) in [
        ("Lost card.", "lost_card", true),
        ("**(B)**", "B", true),
        ("Let me see.\nAnswer: Paris", "Paris", true),
        ("$1,250.00", "1250", true),
        (r"6 rows, so \boxed{42}", "42", true),
        ("not lost_card", "lost_card", false),
        ("41 or 42", "42", false),
        ("-5", "5", false),
        ("15", "1.5", false),
        ("C", "C++", false),
        ("A", "A-", false),
        ("", "?", false),
    ] {
        assert_eq!(answer::differs_only_in_form(reply, target), expected, "{reply} for {target}");
    }
}

#[test]
fn answer_lines_and_json_are_found() {
    for (reply, expected) in [
        ("x\n**Answer:** 42.\nThanks", "42"),
        ("Final answer:\n\nParis", "Paris"),
        ("Answer: {\n\"a\": 1}", "{\n\"a\": 1}"),
    ] {
        assert_eq!(answer::answer_line(reply), Some(expected), "{reply}");
    }
    assert_eq!(answer::json("Not {this}, but ```json\n{\"a\": [1]}\n``` [1]"), Some("{\"a\": [1]}"));
    assert_eq!((answer::answer_line("Answer:"), answer::json("[1, 2")), (None, None));
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    #[ignore = "slow"]
    fn a_target_passes_as_its_own_answer(
        target in r"([a-cA-C0-9 .,:*_^{}()$=/½²é北\u{a0}\n-]|Answer:|answer is |\\boxed\{|\\frac|####){1,12}",
    ) {
        prop_assert!(target.trim().is_empty() || answer::contains(&target, &target, true));
        if let (Ok(expected), Ok(given)) = (Number::of_target(&target), Number::of_reply(&target)) {
            prop_assert!(given.agrees_with(&expected, 0.0));
        }
    }
}
