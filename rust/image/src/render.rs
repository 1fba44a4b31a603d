//! From encoded bytes to upright RGB pixels, decoding no more than the crop needs.

use fast_image_resize::Resizer;
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use recio_jpeg::{Decoder, Jpeg, Region, Scale};

use crate::general::{self, from_exif};
use crate::inspect::baseline_jpeg;
use crate::resize::{Window, resize};
use crate::{BadImage, Output, memory};

/// How much a resize must still shrink after DCT scaling, for the scaling to leave no trace.
const SHRINK_AFTER_SCALING: usize = 2;
/// A pixel is held in at most four RGB buffers, some with room to grow.
const BYTES_PER_PIXEL: usize = 16;

/// The working memory for decoding. Keep one a thread.
pub struct Renderer {
    pub decoder: Decoder,
    resizer: Resizer,
    resized: Vec<u8>,
    scratch: Vec<u8>,
}

enum Source<'a> {
    Jpeg(Box<Jpeg<'a>>),
    Decoded(RgbImage),
}

/// An image as it is stored, and how to turn it upright.
struct Stored<'a> {
    source: Source<'a>,
    size: [usize; 2],
    orientation: Orientation,
}

impl<'a> Stored<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self, BadImage> {
        if let Some(jpeg) = baseline_jpeg(bytes)? {
            return Ok(Self {
                size: [jpeg.width(), jpeg.height()],
                orientation: from_exif(jpeg.exif()),
                source: Source::Jpeg(Box::new(jpeg)),
            });
        }
        let (image, orientation) = general::decode(bytes)?;
        Ok(Self {
            size: [image.width() as usize, image.height() as usize],
            orientation,
            source: Source::Decoded(image),
        })
    }

    /// Swaps a width and a height if turning upright does.
    fn turn(&self, [width, height]: [usize; 2]) -> [usize; 2] {
        if self.orientation.to_exif() >= 5 {
            [height, width]
        } else {
            [width, height]
        }
    }

    /// The left and top, and the width and height, that an upright rectangle has as stored.
    fn locate(&self, upright: Region) -> ([usize; 2], [usize; 2]) {
        let mut corner = self.turn([upright.left, upright.top]);
        let size = self.turn([upright.width, upright.height]);
        let exif = self.orientation.to_exif();
        let is_reversed = [matches!(exif, 2 | 3 | 7 | 8), matches!(exif, 3 | 4 | 6 | 7)];
        for axis in [0, 1].into_iter().filter(|&axis| is_reversed[axis]) {
            corner[axis] = self.size[axis] - corner[axis] - size[axis];
        }
        (corner, size)
    }
}

fn upright(pixels: Vec<u8>, [width, height]: [usize; 2], orientation: Orientation) -> Vec<u8> {
    let image = RgbImage::from_raw(width as u32, height as u32, pixels).unwrap_or_default();
    let mut image = DynamicImage::from(image);
    image.apply_orientation(orientation);
    image.into_bytes()
}

impl Default for Renderer {
    fn default() -> Self {
        Self {
            decoder: Decoder::new(),
            resizer: Resizer::new(),
            resized: Vec::new(),
            scratch: Vec::new(),
        }
    }
}

impl Renderer {
    /// The whole image, and its width and height.
    pub fn whole(&mut self, bytes: &[u8]) -> Result<(Vec<u8>, [usize; 2]), BadImage> {
        let stored = Stored::open(bytes)?;
        let size = stored.turn(stored.size);
        let _held = memory::reserve(BYTES_PER_PIXEL * size[0] * size[1])?;
        let pixels = match stored.source {
            Source::Decoded(image) => image.into_raw(),
            Source::Jpeg(jpeg) => {
                let region = Region::whole(&jpeg, Scale::Full);
                self.decoder
                    .decode(&jpeg, None, Scale::Full, region)?
                    .to_vec()
            }
        };
        Ok((upright(pixels, stored.size, stored.orientation), size))
    }

    /// Writes the crop that `choose` picks, given the upright width and height, and returns it.
    pub(crate) fn crop(
        &mut self,
        (bytes, entry_points): (&[u8], &[u8]),
        choose: impl FnOnce([usize; 2]) -> Region,
        mirror: bool,
        output: &Output,
        out: &mut [u8],
    ) -> Result<Region, BadImage> {
        let stored = Stored::open(bytes)?;
        let crop = choose(stored.turn(stored.size));
        let (corner, size) = stored.locate(crop);
        let target = stored.turn(output.size);
        let scale = match stored.source {
            Source::Jpeg(_) => smallest_scale(size, target),
            Source::Decoded(_) => Scale::Full,
        };
        let pixels = scale.apply(size[0]) * scale.apply(size[1]) + target[0] * target[1];
        let _held = memory::reserve(BYTES_PER_PIXEL * pixels)?;
        let cut_out;
        let window = match &stored.source {
            Source::Jpeg(jpeg) => {
                decode_window(&mut self.decoder, jpeg, entry_points, (corner, size), scale)?
            }
            Source::Decoded(image) => {
                // Copied, since the filter would reach outside the crop in the whole image.
                let rows = image
                    .chunks_exact(3 * stored.size[0])
                    .skip(corner[1])
                    .take(size[1]);
                cut_out =
                    Vec::from_iter(rows.map(|row| &row[3 * corner[0]..][..3 * size[0]])).concat();
                Window {
                    pixels: &cut_out,
                    size,
                    crop: [0, 0, size[0], size[1]].map(|n| n as f64),
                }
            }
        };
        let mut pixels = window.pixels;
        if window.size != target {
            resize(&mut self.resizer, &window, target, &mut self.resized)
                .map_err(BadImage::broken)?;
            pixels = &self.resized;
        }
        let turned;
        if stored.orientation != Orientation::NoTransforms {
            turned = upright(pixels.to_vec(), target, stored.orientation);
            pixels = &turned;
        }
        output.write(pixels, mirror, out, &mut self.scratch);
        Ok(crop)
    }
}

fn smallest_scale(size: [usize; 2], target: [usize; 2]) -> Scale {
    let shrink = (size[0] / target[0]).min(size[1] / target[1]);
    let is_allowed = |scale: &Scale| scale.divisor() * SHRINK_AFTER_SCALING <= shrink;
    Scale::ALL
        .into_iter()
        .rfind(is_allowed)
        .unwrap_or(Scale::Full)
}

fn decode_window<'a>(
    decoder: &'a mut Decoder,
    jpeg: &Jpeg<'_>,
    entry_points: &[u8],
    (corner, size): ([usize; 2], [usize; 2]),
    scale: Scale,
) -> Result<Window<'a>, BadImage> {
    let divisor = scale.divisor();
    let [left, top] = corner.map(|n| n / divisor);
    let width = scale.apply(corner[0] + size[0]) - left;
    let height = scale.apply(corner[1] + size[1]) - top;
    let region = Region {
        left,
        top,
        width,
        height,
    };
    let entry_points = Some(entry_points).filter(|points| !points.is_empty());
    let crop = [corner[0] % divisor, corner[1] % divisor, size[0], size[1]];
    Ok(Window {
        pixels: decoder.decode(jpeg, entry_points, scale, region)?,
        size: [width, height],
        crop: crop.map(|n| n as f64 / divisor as f64),
    })
}
