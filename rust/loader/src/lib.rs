//! Orders, augments and batches the images in RecordIO files.

mod amount;
mod columns;
mod draft;
mod error;
mod job;
mod pipeline;
mod plan;
mod random;
pub mod sampler;
mod steps;
mod stored_targets;
mod targets;
mod track;

pub use columns::{Columns, Label};
pub use draft::{Foreign, Pixels};
pub use error::Error;
pub use job::{Recipe, decoding};
pub use pipeline::{Job, Pipeline, RawBuffer};
pub use plan::{Plan, View, Viewed};
pub use targets::{Kind, Targets};
