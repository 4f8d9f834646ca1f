//! The built-in runner, against scripted models over HTTP and in the real sandbox.
#![allow(clippy::unwrap_used)]

mod answers;
mod builtins;
mod catalog;
mod composition;
mod control;
mod examples;
mod extensions;
mod hooks;
mod mcp;
mod reasoning;
mod rig;
mod rollout;
mod scripts;
mod tools;

lorimer_sandbox::init_for_tests!();
