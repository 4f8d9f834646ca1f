//! The commands on today's reasoning models, as the strict scripted provider plays them.

mod checking;
mod litellm;
mod methods;
mod reports;
