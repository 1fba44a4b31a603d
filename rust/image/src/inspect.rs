//! Finds out whether a file is a whole image, as cheaply as its format allows.

use std::fmt::{self, Display};

use image::metadata::Orientation;
use image::{ImageError, ImageFormat};
use recio_jpeg::{Decoder, Jpeg};

use crate::general;

#[derive(Debug)]
pub enum BadImage {
    /// Not in any format that recio decodes.
    Unknown,
    /// A rare variant of a format, such as a TIFF with a palette.
    Unsupported(String),
    Broken(String),
}

impl BadImage {
    pub(crate) fn broken(cause: impl Display) -> Self {
        Self::Broken(format!(
            "the image cannot be decoded: {}",
            cause.to_string().trim()
        ))
    }
}

impl Display for BadImage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("not a JPEG, PNG, WebP, BMP, TIFF, GIF or PNM image"),
            Self::Unsupported(cause) => write!(f, "{cause}. `recio pack` converts such images"),
            Self::Broken(cause) => f.write_str(cause),
        }
    }
}

impl From<recio_jpeg::Error> for BadImage {
    fn from(error: recio_jpeg::Error) -> Self {
        Self::Broken(error.to_string())
    }
}

impl From<ImageError> for BadImage {
    fn from(error: ImageError) -> Self {
        match error {
            ImageError::Unsupported(_) => Self::Unsupported(error.to_string()),
            _ => Self::broken(error),
        }
    }
}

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
            let info = recio_jpeg::inspect(bytes)?;
            // Without its end marker, only a full pass tells whether a JPEG is whole.
            if thorough || !info.complete {
                match Jpeg::parse(bytes) {
                    Ok(jpeg) => entry_points = decoder.entry_points(&jpeg)?,
                    Err(recio_jpeg::Error::Unsupported(_)) => drop(general::decode(bytes)?),
                    Err(damage) => return Err(damage.into()),
                }
            }
            from_exif(info.exif)
        }
        ImageFormat::Png => from_exif(png_exif(bytes)?),
        _ => general::decode(bytes)?.1,
    };
    Ok(Inspection {
        format: format.extensions_str()[0],
        orientation: orientation.to_exif(),
        entry_points,
    })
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

pub(crate) fn cut_short(format: &str) -> BadImage {
    BadImage::Broken(format!("the {format} is cut short"))
}

pub(crate) fn from_exif(exif: Option<&[u8]>) -> Orientation {
    exif.and_then(Orientation::from_exif_chunk)
        .unwrap_or(Orientation::NoTransforms)
}

/// Checks every chunk up to the last, which is far quicker than inflating the pixels.
fn png_exif(bytes: &[u8]) -> Result<Option<&[u8]>, BadImage> {
    const SIGNATURE_LEN: usize = 8;
    let (mut rest, mut exif) = (&bytes[SIGNATURE_LEN..], None);
    loop {
        let mut next_chunk = || {
            let (len, after) = rest.split_first_chunk()?;
            let (chunk, after) = after.split_at_checked(4 + u32::from_be_bytes(*len) as usize)?;
            let stored;
            (stored, rest) = after.split_first_chunk()?;
            Some((chunk, u32::from_be_bytes(*stored)))
        };
        let (chunk, stored) = next_chunk().ok_or_else(|| cut_short("PNG"))?;
        match chunk.split_at(4) {
            (b"IEND", _) => return Ok(exif),
            (b"eXIf", body) => exif = Some(body),
            // Decoders shrug off damage to optional chunks, whose names start in lower case.
            (name, _)
                if name[0].is_ascii_uppercase() && recio_format::checksum(chunk) != stored =>
            {
                return Err(BadImage::Broken("the PNG fails its own checksum".into()));
            }
            _ => {}
        }
    }
}
