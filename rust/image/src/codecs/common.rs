//! The limits on an image, and decoding within them through the `image` crate.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use recio_jpeg::MAX_PIXELS;

use crate::error::BadImage;
use crate::memory::{self, Claim};
use crate::orientation::Orientation;

/// As in OpenCV. Resizing takes tens of bytes for each pixel of a side.
const MAX_SIDE: usize = 1 << 20;
/// Room for the longest row, and for a colour profile once it is inflated.
const HEADER_BYTES: usize = 16 << 20;

/// The pixels as stored, and how to turn them upright.
pub type Decoded = (RgbImage, Orientation);

/// `hidden_bytes` is memory that the decoder takes whatever the image's size is.
pub fn with_image_crate(
    bytes: &[u8],
    format: ImageFormat,
    hidden_bytes: usize,
    claim: &mut Claim,
) -> Result<RgbImage, BadImage> {
    let limits = |most: usize| {
        let mut limits = Limits::default();
        limits.max_alloc = Some(most as u64);
        limits
    };
    let for_headers = HEADER_BYTES + 3 * bytes.len();
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits(for_headers));
    memory::set_aside(for_headers).ok_or(BadImage::NoMemory(for_headers))?;
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    let pixels = count_pixels(width as usize, height as usize)?;
    // A TIFF is held twice and an animated WebP three times. Then come RGB, and its planes.
    let copies = if format == ImageFormat::Png { 1 } else { 3 };
    claim.add(copies * decoder.total_bytes() as usize + 6 * pixels + hidden_bytes)?;
    decoder.set_limits(limits(for_headers + 3 * decoder.total_bytes() as usize))?;
    Ok(DynamicImage::from_decoder(decoder)?.into_rgb8())
}

/// Refuses a size past the limits.
pub fn count_pixels(width: usize, height: usize) -> Result<usize, BadImage> {
    let problem = match width.saturating_mul(height) {
        0 => "is empty",
        pixels if pixels > MAX_PIXELS => "is over the limit of 2^28 pixels",
        _ if width.max(height) > MAX_SIDE => "is over the limit of 2^20 pixels a side",
        pixels => return Ok(pixels),
    };
    Err(BadImage::Broken(format!(
        "the image, of {width}x{height}, {problem}"
    )))
}
