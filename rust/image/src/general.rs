//! Every image that the fast JPEG path does not take.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageReader, Limits};

use crate::BadImage;

pub const MAX_PIXELS: u64 = 1 << 28;

/// The pixels as stored, and how to turn them upright.
pub fn decode(bytes: &[u8]) -> Result<(DynamicImage, Orientation), BadImage> {
    let format = image::guess_format(bytes).map_err(|_| BadImage::Unknown)?;
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    if !(1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height))) {
        let cause = format!("it has {width}x{height} pixels, and the limit is 2^28");
        return Err(BadImage::Broken(cause));
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}
