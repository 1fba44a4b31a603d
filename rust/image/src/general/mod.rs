//! Every image that the fast JPEG path does not take, through other crates' decoders.
//!
//! Each format's module checks what its decoder would take on trust.

pub mod jpeg;
pub mod png;
mod tiff;
mod webp;

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use recio_jpeg::MAX_PIXELS;

use crate::{BadImage, memory};

/// As in OpenCV. Resizing takes tens of bytes for each pixel of a side.
const MAX_SIDE: usize = 1 << 20;
/// Room for the longest row, and for a colour profile once it is inflated.
const HEADER_BYTES: usize = 16 << 20;

/// The pixels as stored, and how to turn them upright.
type Decoded = (RgbImage, Orientation);

pub fn decode(bytes: &[u8]) -> Result<Decoded, BadImage> {
    let format = image::guess_format(bytes).map_err(|_| BadImage::Unknown)?;
    BadImage::catching(|| match format {
        ImageFormat::Jpeg => jpeg::decode(bytes),
        ImageFormat::Tiff => tiff::decode(bytes),
        ImageFormat::WebP => webp::decode(bytes),
        // The chunks often tell the cause better than the decoder does.
        ImageFormat::Png => with_image_crate(bytes, format, 0)
            .map_err(|cause| png::check(bytes).err().unwrap_or(cause)),
        _ => with_image_crate(bytes, format, 0),
    })
}

/// `hidden_bytes` is memory that the decoder takes whatever the image's size is.
fn with_image_crate(
    bytes: &[u8],
    format: ImageFormat,
    hidden_bytes: usize,
) -> Result<Decoded, BadImage> {
    let limits = |most: usize| {
        let mut limits = Limits::default();
        limits.max_alloc = Some(most as u64);
        limits
    };
    let for_headers = HEADER_BYTES + 3 * bytes.len();
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    reader.limits(limits(for_headers));
    let mut decoder = memory::reserve(for_headers).and_then(|_held| Ok(reader.into_decoder()?))?;
    let (width, height) = decoder.dimensions();
    let pixels = count_pixels(width as usize, height as usize)?;
    // The worst are a TIFF, which is held twice, and an animated WebP.
    let most = for_headers + 3 * decoder.total_bytes() as usize;
    let _held = memory::reserve(most + 5 * pixels + hidden_bytes)?;
    decoder.set_limits(limits(most))?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let image = DynamicImage::from_decoder(decoder)?;
    Ok((image.into_rgb8(), orientation))
}

/// Refuses a size past the limits.
fn count_pixels(width: usize, height: usize) -> Result<usize, BadImage> {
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

pub fn from_exif(exif: Option<&[u8]>) -> Orientation {
    exif.and_then(Orientation::from_exif_chunk)
        .unwrap_or(Orientation::NoTransforms)
}
