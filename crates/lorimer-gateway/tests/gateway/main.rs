//! The gateway against a scripted model over HTTP.
#![allow(clippy::unwrap_used)]

mod caching;
mod cap;
mod clients;
mod crossing;
mod embeddings;
mod endings;
mod keys;
mod places;
mod providers;
mod proxy;
mod quirks;
mod reasoning;
mod replay;
mod retries;
mod rig;
mod sdk_types;
mod setup;
mod turns;
