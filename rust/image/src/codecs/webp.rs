//! A still WebP goes to libwebp, and an animation to the `image` crate.

use image::{ImageFormat, RgbImage};
use recio_jpeg::Region;

use super::common::with_image_crate;
use super::libwebp;
use super::rows::{Encoded, Rows, TakeRow};
use crate::error::BadImage;
use crate::memory::{Claim, set_aside};
use crate::orientation::Orientation;
use crate::planes::Pixel;

const RIFF_HEADER_LEN: usize = 12;
const FRAME_HEADER_LEN: usize = 16;
/// Colours are interpolated, so a pixel depends on others that are this near.
const REACH: usize = 2;

struct Still<'a> {
    riff: &'a [u8],
    size: [usize; 2],
}

pub(super) fn open(bytes: &[u8]) -> Option<Encoded<'_>> {
    let riff = without_trailer(bytes)?;
    let size = libwebp::size_of_still(riff)?;
    chunks(riff.get(RIFF_HEADER_LEN..)?).try_for_each(|chunk| chunk.map(drop))?;
    let orientation = Orientation::from_exif(exif(riff));
    Encoded::new(size, orientation, Pixel::Rgb, Still { riff, size })
}

pub(super) fn exif(bytes: &[u8]) -> Option<&[u8]> {
    let mut chunks = chunks(without_trailer(bytes)?.get(RIFF_HEADER_LEN..)?).flatten();
    chunks.find_map(|(name, body)| (name == b"EXIF").then_some(body))
}

impl Rows for Still<'_> {
    /// The RGB pixels, a lossless image's own four bytes a pixel, and alpha.
    fn memory(&self) -> usize {
        8 * self.size[0] * self.size[1]
    }

    fn read(&mut self, region: Region, take: TakeRow<'_>) -> Result<(), BadImage> {
        let [across, down] = [0, 1].map(|axis| {
            let wanted = region.along(axis);
            wanted.start.saturating_sub(REACH) & !1..self.size[axis].min(wanted.end + REACH)
        });
        let wider = Region {
            left: across.start,
            top: down.start,
            width: across.len(),
            height: down.len(),
        };
        let pixels = libwebp::decode(self.riff, wider).map_err(|error| match error {
            // libwebp also says so of a damaged alpha channel.
            BadImage::NoMemory(_) if set_aside(self.memory()).is_some() => libwebp::damaged(),
            error => error,
        })?;
        let rows = pixels.chunks_exact(3 * wider.width);
        for row in rows.skip(region.top - wider.top).take(region.height) {
            take(&row[3 * (region.left - wider.left)..][..3 * region.width]);
        }
        Ok(())
    }
}

/// This decoder allocates what a chunk or a lossy frame declares, before it checks either.
pub(super) fn decode(bytes: &[u8], claim: &mut Claim) -> Result<RgbImage, BadImage> {
    let truncated = || BadImage::truncated("WebP");
    let riff = without_trailer(bytes).ok_or_else(truncated)?;
    let pixels = riff
        .get(RIFF_HEADER_LEN..)
        .and_then(|chunks| largest_frame(chunks, true));
    with_image_crate(
        riff,
        ImageFormat::WebP,
        2 * pixels.ok_or_else(truncated)?,
        claim,
    )
}

fn without_trailer(bytes: &[u8]) -> Option<&[u8]> {
    Some(&bytes[..bytes.len().min(8 + body_len(bytes)?)])
}

fn body_len(chunk: &[u8]) -> Option<usize> {
    Some(u32::from_le_bytes(*chunk.get(4..)?.first_chunk()?) as usize)
}

/// The name and the body of each chunk. `None` for one that reaches past the end.
fn chunks(mut rest: &[u8]) -> impl Iterator<Item = Option<(&[u8], &[u8])>> {
    std::iter::from_fn(move || {
        let len = body_len(rest)?;
        let chunk = rest[8..].get(..len).map(|body| (&rest[..4], body));
        rest = rest.get(8 + len + len % 2..).unwrap_or_default();
        Some(chunk)
    })
}

/// The pixels of the largest lossy frame. `None` if a chunk reaches past the end.
fn largest_frame(bytes: &[u8], may_nest: bool) -> Option<usize> {
    chunks(bytes).try_fold(0, |largest, chunk| {
        let pixels = match chunk? {
            (b"VP8 ", &[_, _, _, _, _, _, w0, w1, h0, h1, ..]) => {
                let side = |bytes| usize::from(u16::from_le_bytes(bytes) & 0x3fff);
                side([w0, w1]) * side([h0, h1])
            }
            (b"ANMF", body) if may_nest => largest_frame(body.get(FRAME_HEADER_LEN..)?, false)?,
            _ => 0,
        };
        Some(pixels.max(largest))
    })
}
