//! Checks, decodes and batches the images in RecordIO files.

mod crop;
mod error;
mod general;
mod inspect;
mod memory;
mod output;
mod pipeline;
mod random;
mod render;
mod resize;
mod sample;
pub mod sampler;

pub use crop::Crop;
pub use error::BadImage;
pub use inspect::{Inspection, format_of, inspect};
pub use output::{Layout, Output, PixelType};
pub use pipeline::{Pipeline, RawBuffer};
pub use render::Renderer;
pub use sample::{Label, Recipe, Sample};
