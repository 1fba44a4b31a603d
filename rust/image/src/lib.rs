//! Decodes images, and changes their pixels as Pillow and torchvision do.

#![deny(unsafe_code)]

mod codecs;
mod directory;
mod error;
mod inspect;
pub mod memory;
mod ops;
mod orientation;
mod output;
mod planes;
mod render;
mod vectors;

pub use codecs::mask::decode_mask;
pub use error::BadImage;
pub use inspect::{Inspection, format_of, inspect, turn_of};
pub use ops::blur::gaussian_kernel;
pub use ops::frame::Frame;
pub use ops::lookup::Table;
pub use ops::mask::{Ids, Mask};
pub use ops::pad::Border;
pub use ops::warp::Warp;
pub use ops::weights::Filter;
pub use orientation::Orientation;
pub use output::{Layout, Levels, Output, PixelType};
pub use planes::{Canvas, Flavor, Planes};
pub use recio_jpeg::Region;
pub use render::{Renderer, Stored};
