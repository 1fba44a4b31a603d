//! Finds out whether a file is a whole image, as cheaply as its format allows.

use image::ImageFormat;
use recio_jpeg::{Decoder, Jpeg};

use crate::BadImage;
use crate::general::{self, from_exif};

pub struct Inspection {
    /// The format's usual extension, such as `jpg`.
    pub format: &'static str,
    /// The EXIF orientation: 1 for an upright image.
    pub orientation: u8,
    pub entry_points: Vec<u8>,
}

/// With `thorough`, a baseline JPEG's whole scan is checked, which yields its entry points.
pub fn inspect(
    bytes: &[u8],
    decoder: &mut Decoder,
    thorough: bool,
) -> Result<Inspection, BadImage> {
    let format = readable_format(bytes).ok_or(BadImage::Unknown)?;
    let mut entry_points = Vec::new();
    let orientation = match format {
        ImageFormat::Jpeg => {
            let info = general::jpeg::check(bytes)?;
            // Without its end marker, only a full pass tells whether a JPEG is whole.
            if thorough || !info.complete {
                match baseline_jpeg(bytes)? {
                    Some(jpeg) => entry_points = decoder.entry_points(&jpeg)?,
                    None => drop(general::decode(bytes)?),
                }
            }
            from_exif(info.exif)
        }
        ImageFormat::Png => from_exif(general::png::check(bytes)?),
        _ => general::decode(bytes)?.1,
    };
    Ok(Inspection {
        format: format.extensions_str()[0],
        orientation: orientation.to_exif(),
        entry_points,
    })
}

/// `None` for any image that needs another decoder.
pub(crate) fn baseline_jpeg(bytes: &[u8]) -> Result<Option<Jpeg<'_>>, BadImage> {
    match bytes.starts_with(&[0xff, 0xd8]).then(|| Jpeg::parse(bytes)) {
        None | Some(Err(recio_jpeg::Error::Unsupported(_))) => Ok(None),
        Some(parsed) => Ok(Some(parsed?)),
    }
}

fn readable_format(bytes: &[u8]) -> Option<ImageFormat> {
    image::guess_format(bytes)
        .ok()
        .filter(|format| *format == ImageFormat::Jpeg || format.reading_enabled())
}

/// The usual extension of the format whose signature starts `bytes`.
pub fn format_of(bytes: &[u8]) -> Option<&'static str> {
    Some(readable_format(bytes)?.extensions_str()[0])
}
