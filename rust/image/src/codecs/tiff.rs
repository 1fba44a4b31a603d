//! The TIFF decoder allocates what a tag declares before it reads it, and refuses palettes.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use tiff::ColorType;
use tiff::decoder::Decoder;
use tiff::tags::{CompressionMethod as Method, PhotometricInterpretation as Colors, Tag};

use super::common::{count_pixels, with_image_crate};
use super::rows::Encoded;
use super::strips;
use crate::directory;
use crate::error::BadImage;
use crate::memory::Claim;

/// Later tags are metadata, which the decoder never reads.
const LAST_LAYOUT_TAG: u16 = 532;
/// The most bytes that one byte of LZW, Deflate or PackBits can stand for.
const MAX_EXPANSION: usize = 4096;

pub(super) fn open(bytes: &[u8]) -> Option<Encoded<'_>> {
    check(bytes).ok()?;
    strips::open(bytes)
}

pub(super) fn decode(bytes: &[u8], claim: &mut Claim) -> Result<RgbImage, BadImage> {
    check(bytes)?;
    let decoded = match directory::find(bytes, Tag::PhotometricInterpretation) {
        Some((colors, mark)) if colors == Colors::RGBPalette.to_u16().into() => {
            decode_with_palette(bytes, mark, claim)
        }
        _ => with_image_crate(bytes, ImageFormat::Tiff, 0, claim),
    };
    let has_tiles = directory::find(bytes, Tag::TileLength).is_some();
    decoded.map_err(|error| match error {
        // The decoder fails on some sound files of this kind.
        BadImage::Broken(_) if has_tiles && tag(bytes, Tag::BitsPerSample) < 8 => {
            BadImage::Unsupported("a TIFF with tiles of under 8 bits, which may be damaged".into())
        }
        error => error,
    })
}

/// 1 if it is absent, which is the default of each tag that matters here.
fn tag(bytes: &[u8], tag: Tag) -> usize {
    directory::find(bytes, tag).map_or(1, |(value, _)| value)
}

/// Refuses tags and pixels that the file cannot hold, and what the decoder would get wrong.
fn check(bytes: &[u8]) -> Result<(), BadImage> {
    let fits = |entry: directory::Entry| {
        entry.count <= bytes.len() || entry.tag.to_u16() > LAST_LAYOUT_TAG
    };
    if !directory::entries(bytes).is_some_and(|mut all| all.all(|entry| entry.is_some_and(fits))) {
        return Err(BadImage::truncated("TIFF"));
    }
    let pixels = count_pixels(tag(bytes, Tag::ImageWidth), tag(bytes, Tag::ImageLength))?;
    let expansion_is_bounded = matches!(
        Method::from_u16(tag(bytes, Tag::Compression) as u16),
        Some(Method::None | Method::LZW | Method::Deflate | Method::OldDeflate | Method::PackBits)
    );
    let least_bytes = pixels / 8 * tag(bytes, Tag::BitsPerSample);
    if expansion_is_bounded && least_bytes / MAX_EXPANSION > bytes.len() {
        return Err(BadImage::truncated("TIFF"));
    }
    let has_partial_tiles =
        !tag(bytes, Tag::ImageLength).is_multiple_of(tag(bytes, Tag::TileLength));
    let is_planar =
        tag(bytes, Tag::PlanarConfiguration) == 2 && tag(bytes, Tag::SamplesPerPixel) > 1;
    let kind = match tag(bytes, Tag::FillOrder) {
        2 => "the lowest bit of each byte first",
        _ if is_planar && has_partial_tiles => "separate tiles for each colour",
        _ => return Ok(()),
    };
    Err(BadImage::Unsupported(format!("a TIFF with {kind}")))
}

/// Has the indices decoded as grey levels. `mark` is where the byte is that declares the palette.
fn decode_with_palette(bytes: &[u8], mark: usize, claim: &mut Claim) -> Result<RgbImage, BadImage> {
    let mut grey = claim.add(bytes.len()).map(|()| bytes.to_vec())?;
    grey[mark] = Colors::BlackIsZero.to_u16() as u8;
    let mut decoder = Decoder::new(Cursor::new(grey))?;
    let ColorType::Gray(bits @ (1 | 2 | 4 | 8)) = decoder.colortype()? else {
        return Err(BadImage::Unsupported("a rare kind of TIFF palette".into()));
    };
    let (bits, (width, height)) = (usize::from(bits), decoder.dimensions()?);
    claim.add(7 * count_pixels(width as usize, height as usize)?)?;
    let palette = decoder.get_tag_u16_vec(Tag::ColorMap)?;
    if palette.len() != 3 << bits {
        return Err(BadImage::broken("its palette has the wrong length"));
    }
    // As in libtiff, since some programs write 8-bit colours.
    let shift = 8 * u16::from(palette.iter().any(|&level| level > 255));
    let row_bytes = (width as usize * bits).div_ceil(8);
    let mut indices = vec![0; row_bytes * height as usize];
    decoder.read_image_bytes(&mut indices)?;
    Ok(RgbImage::from_fn(width, height, |x, y| {
        let bit = x as usize * bits;
        let byte = indices[y as usize * row_bytes + bit / 8];
        let index = usize::from(byte << (bit % 8) >> (8 - bits));
        Rgb([0, 1, 2].map(|channel| (palette[(channel << bits) + index] >> shift) as u8))
    }))
}
