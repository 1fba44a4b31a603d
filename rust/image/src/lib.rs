//! Checks, decodes and batches the images in RecordIO files.

mod crop;
mod general;
mod inspect;
mod output;
mod pipeline;
mod random;
mod render;
mod sample;
pub mod sampler;

pub use crop::{Crop, Rect};
pub use inspect::{BadImage, Inspection, format_of, inspect};
pub use output::{Layout, Output, PixelType};
pub use pipeline::{Batch, Pipeline, RawBuffer};
pub use render::Renderer;
pub use sample::{Label, Recipe, Sample};
