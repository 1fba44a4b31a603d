//! Every image that the fast JPEG path does not take, through other crates' decoders.
//!
//! Each format's module checks what its decoder would take on trust.

mod bmp;
mod common;
pub mod jpeg;
mod libwebp;
mod lzw;
pub mod mask;
pub mod png;
mod rows;
mod strips;
mod tiff;
mod webp;

use common::{Decoded, with_image_crate};
use image::ImageFormat;
pub use rows::Encoded;

use crate::error::BadImage;
use crate::memory::Claim;
use crate::orientation::Orientation;

/// `None` unless a part of the image can be decoded alone. [`decode`] takes or refuses the others.
pub fn open(bytes: &[u8]) -> Result<Option<Encoded<'_>>, BadImage> {
    BadImage::catching(|| {
        Ok(match image::guess_format(bytes) {
            Ok(ImageFormat::Bmp) => bmp::open(bytes),
            Ok(ImageFormat::Tiff) => tiff::open(bytes),
            Ok(ImageFormat::WebP) => webp::open(bytes),
            _ => None,
        })
    })
}

pub fn decode(bytes: &[u8], claim: &mut Claim) -> Result<Decoded, BadImage> {
    if let Some(encoded) = open(bytes)? {
        let orientation = encoded.orientation;
        return Ok((encoded.into_rgb(claim)?, orientation));
    }
    let format = image::guess_format(bytes).map_err(|_| BadImage::Unknown)?;
    BadImage::catching(|| {
        let (image, exif) = match format {
            ImageFormat::Jpeg => return jpeg::decode(bytes, claim),
            ImageFormat::Tiff => (tiff::decode(bytes, claim)?, Some(bytes)),
            ImageFormat::WebP => (webp::decode(bytes, claim)?, webp::exif(bytes)),
            ImageFormat::Png => (png::decode(bytes, claim)?, png::exif(bytes)),
            _ => (with_image_crate(bytes, format, 0, claim)?, None),
        };
        Ok((image, Orientation::from_exif(exif)))
    })
}
