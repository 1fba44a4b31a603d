//! Checks a PNG's chunks, which is far quicker than inflating its pixels.

use image::{ImageFormat, RgbImage};

use super::common::{count_pixels, with_image_crate};
use crate::error::BadImage;
use crate::memory::Claim;

const SIGNATURE_LEN: usize = 8;
/// The most bytes that one byte of a deflate stream can stand for.
const MAX_INFLATION: usize = 1032;

pub(super) fn decode(bytes: &[u8], claim: &mut Claim) -> Result<RgbImage, BadImage> {
    // The chunks often tell the cause better than the decoder does.
    with_image_crate(bytes, ImageFormat::Png, 0, claim)
        .map_err(|cause| check(bytes).err().unwrap_or(cause))
}

/// Each whole chunk's name and body, and its stored checksum.
fn chunks(bytes: &[u8]) -> impl Iterator<Item = (&[u8], u32)> {
    let mut rest = &bytes[SIGNATURE_LEN..];
    std::iter::from_fn(move || {
        let (len, after) = rest.split_first_chunk()?;
        let (chunk, after) = after.split_at_checked(4 + u32::from_be_bytes(*len) as usize)?;
        let stored;
        (stored, rest) = after.split_first_chunk()?;
        Some((chunk, u32::from_be_bytes(*stored)))
    })
}

/// It may come after the pixels.
pub fn exif(bytes: &[u8]) -> Option<&[u8]> {
    let mut chunks = chunks(bytes).take_while(|(chunk, _)| !chunk.starts_with(b"IEND"));
    chunks.find_map(|(chunk, _)| chunk.strip_prefix(b"eXIf"))
}

pub fn check(bytes: &[u8]) -> Result<(), BadImage> {
    let (mut chunks, mut least_bytes, mut deflated) = (chunks(bytes), None, 0);
    loop {
        let (chunk, stored) = chunks.next().ok_or_else(|| BadImage::truncated("PNG"))?;
        match chunk.split_at(4) {
            (b"IEND", _) => break,
            // Decoders shrug off damage to optional chunks, whose names start in lower case.
            (name, _) if name[0].is_ascii_uppercase() && crc32fast::hash(chunk) != stored => {
                return Err(BadImage::Broken("the PNG fails its own checksum".into()));
            }
            (b"IHDR", &[w0, w1, w2, w3, h0, h1, h2, h3, depth, ..]) => {
                let sides = [[w0, w1, w2, w3], [h0, h1, h2, h3]];
                let [width, height] = sides.map(|side| u32::from_be_bytes(side) as usize);
                least_bytes = Some(count_pixels(width, height)? / 8 * usize::from(depth));
            }
            (b"IDAT", body) => deflated += body.len(),
            _ => {}
        }
    }
    match least_bytes {
        Some(least) if least / MAX_INFLATION < deflated => Ok(()),
        _ => Err(BadImage::truncated("PNG")),
    }
}
