//! Finds out whether a file is an intact image, as cheaply as its format allows.

use image::ImageFormat;
use recio_jpeg::Decoder;

use crate::codecs;
use crate::error::BadImage;
use crate::memory::Claim;
use crate::orientation::Orientation;
use crate::render::Stored;

pub struct Inspection {
    /// The format's usual extension, such as `jpg`.
    pub format: &'static str,
    /// The EXIF orientation: 1 for an upright image.
    pub orientation: u8,
    pub entry_points: Vec<u8>,
}

/// With `thorough`, all of a JPEG's data is checked, which yields its entry points.
pub fn inspect(
    bytes: &[u8],
    decoder: &mut Decoder,
    thorough: bool,
) -> Result<Inspection, BadImage> {
    let format = readable_format(bytes).ok_or(BadImage::Unknown)?;
    let mut entry_points = Vec::new();
    let orientation = match format {
        ImageFormat::Jpeg => {
            let info = codecs::jpeg::check(bytes)?;
            // Without its end marker, only a full pass tells whether a JPEG is complete.
            if thorough || !info.complete {
                match codecs::jpeg::parse_own(bytes)? {
                    Some(jpeg) => entry_points = decoder.entry_points(&jpeg)?,
                    None => drop(codecs::decode(bytes, &mut Claim::default())?),
                }
            }
            Orientation::from_exif(info.exif)
        }
        ImageFormat::Png => {
            codecs::png::check(bytes)?;
            Orientation::from_exif(codecs::png::exif(bytes))
        }
        _ => codecs::decode(bytes, &mut Claim::default())?.1,
    };
    Ok(Inspection {
        format: format.extensions_str()[0],
        orientation: orientation.number(),
        entry_points,
    })
}

/// The orientation and the stored size of an image that is readable, and not stored upright.
pub fn turn_of(bytes: &[u8]) -> Option<(Orientation, [usize; 2])> {
    // Opening a PNG would decode it.
    if readable_format(bytes)? == ImageFormat::Png {
        codecs::png::exif(bytes)?;
    }
    let image = BadImage::catching(|| Stored::open(bytes)).ok()?;
    let turn = image.orientation();
    (turn != Orientation::UPRIGHT).then(|| (turn, turn.swap(image.size())))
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
