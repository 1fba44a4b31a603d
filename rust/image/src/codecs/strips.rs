//! The usual TIFF: 8-bit pixels in strips of rows, each of which decodes on its own.

use std::io::Cursor;

use recio_jpeg::Region;
use tiff::ColorType;
use tiff::decoder::{ChunkType, Decoder};
use tiff::tags::{CompressionMethod, PhotometricInterpretation as Colors, Tag};

use super::lzw::Lzw;
use super::rows::{Encoded, Rows, TakeRow, columns};
use crate::error::BadImage;
use crate::orientation::Orientation;
use crate::planes::Pixel;

struct Strips<'a> {
    tiff: Decoder<Cursor<&'a [u8]>>,
    stored: Vec<&'a [u8]>,
    compression: CompressionMethod,
    /// Whether each pixel is stored as its difference from the one on its left.
    is_predicted: bool,
    pixel: Pixel,
    row_len: usize,
    rows_per_strip: usize,
    height: usize,
}

/// The caller has checked that the tags fit in the file.
pub(super) fn open(bytes: &[u8]) -> Option<Encoded<'_>> {
    let mut tiff = Decoder::new(Cursor::new(bytes)).ok()?;
    let mut tag = |tag, default: u16| Some(tiff.find_tag_unsigned(tag).ok()?.unwrap_or(default));
    let colors = Colors::from_u16(tag(Tag::PhotometricInterpretation, u16::MAX)?)?;
    let compression = CompressionMethod::from_u16(tag(Tag::Compression, 1)?)?;
    let (samples, predictor) = (tag(Tag::SamplesPerPixel, 1)?, tag(Tag::Predictor, 1)?);
    let is_interleaved = tag(Tag::PlanarConfiguration, 1)? == 1;
    let pixel = match (colors, tiff.colortype().ok()?, samples) {
        (Colors::BlackIsZero, ColorType::Gray(8), 1) => Pixel::Grey,
        (Colors::RGB, ColorType::RGB(8), 3) => Pixel::Rgb,
        (Colors::RGB, ColorType::RGBA(8), 4) => Pixel::Rgba,
        _ => return None,
    };
    let formats = tiff.find_tag_unsigned_vec::<u16>(Tag::SampleFormat).ok()?;
    let is_unsigned = formats.iter().flatten().all(|&format| format == 1);
    let is_in_strips = tiff.get_chunk_type() == ChunkType::Strip;
    let is_supported = match compression {
        CompressionMethod::None | CompressionMethod::PackBits => predictor == 1,
        CompressionMethod::LZW | CompressionMethod::Deflate => matches!(predictor, 1 | 2),
        _ => false,
    };
    if !(is_interleaved && is_unsigned && is_in_strips && is_supported) {
        return None;
    }
    let [starts, lens] = [Tag::StripOffsets, Tag::StripByteCounts]
        .map(|tag| tiff.find_tag_unsigned_vec::<usize>(tag).ok().flatten());
    let ranges = starts?.into_iter().zip(lens?);
    let stored = ranges.map(|(start, len)| bytes.get(start..)?.get(..len));
    let size = <[u32; 2]>::from(tiff.dimensions().ok()?).map(|side| side as usize);
    let strips = Strips {
        stored: stored.collect::<Option<_>>()?,
        compression,
        is_predicted: predictor == 2,
        pixel,
        row_len: size[0] * pixel.bytes(),
        rows_per_strip: size[1].min(tiff.chunk_dimensions().1 as usize),
        height: size[1],
        tiff,
    };
    let is_complete = strips.is_complete();
    Encoded::new(size, Orientation::from_exif(Some(bytes)), pixel, strips).filter(|_| is_complete)
}

impl Strips<'_> {
    fn decoded_len(&self, strip: usize) -> usize {
        let rows_left = self.height - strip * self.rows_per_strip;
        self.row_len
            .saturating_mul(self.rows_per_strip.min(rows_left))
    }

    fn is_complete(&self) -> bool {
        let is_whole = |strip: usize| self.stored[strip].len() >= self.decoded_len(strip);
        self.rows_per_strip > 0
            && self.stored.len() == self.height.div_ceil(self.rows_per_strip)
            && (self.compression != CompressionMethod::None || (0..self.stored.len()).all(is_whole))
    }
}

impl Rows for Strips<'_> {
    fn memory(&self) -> usize {
        self.decoded_len(0)
    }

    fn read(&mut self, region: Region, take: TakeRow<'_>) -> Result<(), BadImage> {
        let (rows, mut buffer, mut lzw) = (region.along(1), Vec::new(), None);
        for strip in rows.start / self.rows_per_strip..rows.end.div_ceil(self.rows_per_strip) {
            let top = strip * self.rows_per_strip;
            let wanted = rows.start.saturating_sub(top) * self.row_len
                ..self.decoded_len(strip).min((rows.end - top) * self.row_len);
            let pixels = match self.compression {
                CompressionMethod::None => self.stored[strip],
                CompressionMethod::LZW => {
                    let lzw = lzw.get_or_insert_with(Lzw::new);
                    let pixels = lzw.expand(self.stored[strip], wanted.end)?;
                    if self.is_predicted {
                        let rows = pixels[wanted.clone()].chunks_exact_mut(self.row_len);
                        rows.for_each(|row| add_up(row, self.pixel));
                    }
                    pixels
                }
                _ => {
                    buffer.resize(self.decoded_len(strip), 0);
                    self.tiff.read_chunk_bytes(strip as u32, &mut buffer)?;
                    &buffer
                }
            };
            for row in pixels[wanted].chunks_exact(self.row_len) {
                take(columns(row, region, self.pixel));
            }
        }
        Ok(())
    }
}

/// Turns a row of differences into pixels.
fn add_up(row: &mut [u8], pixel: Pixel) {
    fn add<const N: usize>(row: &mut [u8]) {
        let mut sums = [0_u8; N];
        for pixel in row.as_chunks_mut::<N>().0 {
            for (sum, level) in sums.iter_mut().zip(pixel) {
                *sum = sum.wrapping_add(*level);
                *level = *sum;
            }
        }
    }
    match pixel.bytes() {
        1 => add::<1>(row),
        3 => add::<3>(row),
        _ => add::<4>(row),
    }
}
