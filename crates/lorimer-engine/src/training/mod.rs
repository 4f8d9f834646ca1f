//! What training needs of the engine: the trainer's process, checkpoints, and the rollouts to learn from.

mod buffer;
mod checkpoints;
pub mod environment;
mod model;
mod records;
mod trainer;

pub use self::buffer::{Behaviour, Held, exchanges, paid_for};
pub use self::model::{Server, TRIALS_FOR_EACH_VERSION, Trainable, trained_patcher};
pub use self::records::*;
pub use self::trainer::{Exchange, Lesson, Sample, Sampling, Trainer, Tuning};
