//! What every back end must do. Each check runs once for each of them.
//!
//! Every file, listener and process that a check tries to reach is one that the check made itself.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

mod files;
mod limits;
mod network;
mod processes;
mod programs;
mod rig;
mod toolchains;

lorimer_sandbox::init_for_tests!();

/// Makes tests named `CHECK::BACKEND` of each `async fn CHECK(Rig)`.
macro_rules! conformance {
    (confined: $($check:ident),+ $(,)?) => {
        $(conformance!(@ $check: bubblewrap landlock oldest_landlock);)+
    };
    (all: $($check:ident),+ $(,)?) => {
        $(conformance!(@ $check: bubblewrap landlock oldest_landlock none);)+
    };
    // A check of the second tier gives each back end its reason.
    (needing $check:ident: $($backend:ident #[$ignore:meta]),+ $(,)?) => {
        mod $check {
            $(crate::conformance!(test $check, $backend, #[$ignore]);)+
        }
    };
    (@ $check:ident: $($backend:ident)+) => {
        mod $check {
            $(crate::conformance!(test $check, $backend);)+
        }
    };
    (test $check:ident, bubblewrap) => {
        crate::conformance!(test $check, bubblewrap, #[ignore = "needs bubblewrap"]);
    };
    (test $check:ident, $backend:ident $(, #[$attribute:meta])?) => {
        #[tokio::test]
        $(#[$attribute])?
        async fn $backend() {
            super::$check(crate::rig::Rig::new(stringify!($backend))).await;
        }
    };
}
pub(crate) use conformance;
