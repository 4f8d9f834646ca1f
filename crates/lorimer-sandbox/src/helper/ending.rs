//! Shared between the code that ends a tree of processes and the code that rules on their system calls.

use std::sync::atomic::AtomicBool;

/// Set once the tree is being ended.
pub(super) static ENDING: AtomicBool = AtomicBool::new(false);
