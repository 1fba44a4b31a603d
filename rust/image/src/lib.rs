//! Checks, decodes and batches the images in RecordIO files.

mod general;
mod inspect;

pub use inspect::{BadImage, Inspection, inspect};
