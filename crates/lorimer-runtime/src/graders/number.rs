//! `number`: the output's number against the target's.

use lorimer_core::answer::{Number, NumberError};
use lorimer_core::rollout::Grade;

use super::{fail, pass, quote};

pub(super) fn grade(target: &Number, output: &str, tolerance: f64) -> Grade {
    let within = if tolerance > 0.0 { format!(" (within {tolerance})") } else { String::new() };
    let fault = match Number::of_reply(output) {
        Ok(answer) if answer.agrees_with(target, tolerance) => return pass(),
        Ok(answer) => format!("the answer was read as {}", quote(&answer.to_string())),
        Err(NumberError::Missing) => format!("the output holds no number: {}", quote(output)),
        Err(error) => format!("the output {error}: {}", quote(output)),
    };
    let hint = if Number::all(output).any(|number| number.agrees_with(target, tolerance)) {
        " The expected number is there too, but what counts is the marked answer, or else the last number."
    } else {
        ""
    };
    fail(format!("Expected {target}{within}, but {fault}.{hint}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn feedback_says_what_was_read() {
        let feedback = |output| grade(&Number::of_target("18").unwrap(), output, 0.0).feedback;
        assert_eq!(feedback(r"\boxed{18} for 9 eggs"), "Correct.");
        assert!(feedback("$18 for 9 eggs").contains("read as \"9\". The expected number is there too"));
        assert!(feedback("16-18").contains("a range"));
        assert!(feedback("many").ends_with("holds no number: \"many\"."));
    }
}
