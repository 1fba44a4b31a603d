//! Every image that the fast JPEG path does not take.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, RgbImage};
use zune_jpeg::JpegDecoder;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;

use crate::inspect::{BadImage, cut_short, from_exif};

const MAX_PIXELS: usize = 1 << 28;

/// The pixels as stored, and how to turn them upright.
pub fn decode(bytes: &[u8]) -> Result<(DynamicImage, Orientation), BadImage> {
    let format = image::guess_format(bytes).map_err(|_| BadImage::Unknown)?;
    if format == ImageFormat::Jpeg {
        return decode_jpeg(bytes);
    }
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MAX_PIXELS as u64);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    check_size(width as usize, height as usize)?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

fn check_size(width: usize, height: usize) -> Result<(), BadImage> {
    if (1..=MAX_PIXELS).contains(&width.saturating_mul(height)) {
        return Ok(());
    }
    Err(BadImage::broken(format!(
        "it has {width}x{height} pixels, and the limit is 2^28"
    )))
}

/// Not through `image`, which has the decoder fill a truncated JPEG with grey.
fn decode_jpeg(bytes: &[u8]) -> Result<(DynamicImage, Orientation), BadImage> {
    let info = recio_jpeg::inspect(bytes)?;
    check_size(info.width, info.height)?;
    if !info.complete && !info.has_every_scan {
        return Err(cut_short("JPEG"));
    }
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(info.width)
        .set_max_height(info.height)
        .jpeg_set_out_colorspace(ColorSpace::RGB);
    let decode =
        |jpeg: &[u8]| match JpegDecoder::new_with_options(ZCursor::new(jpeg), options).decode() {
            Err(DecodeErrors::ExhaustedData) => Err(cut_short("JPEG")),
            outcome => outcome.map_err(BadImage::broken),
        };
    let tidy = recio_jpeg::tidy(bytes)?;
    let pixels = decode(&tidy)?;
    if !info.complete {
        // The decoder pads a progressive scan silently. If the scan is whole, no padding matters.
        let (scans, end) = tidy.split_at(tidy.len() - 2);
        for padding in [0x00, 0x55, 0xfe] {
            if decode(&[scans, &[padding; 64], end].concat()).ok().as_ref() != Some(&pixels) {
                return Err(cut_short("JPEG"));
            }
        }
    }
    let image = RgbImage::from_raw(info.width as u32, info.height as u32, pixels);
    let image = image.ok_or_else(|| BadImage::broken("its headers disagree on its size"))?;
    Ok((image.into(), from_exif(info.exif)))
}
