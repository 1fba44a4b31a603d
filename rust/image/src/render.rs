//! From encoded bytes to upright pixels, decoding no more than is needed.

use image::RgbImage;
use recio_jpeg::{Decoder, Jpeg, Region, Scale};

use crate::codecs::{self, jpeg::parse_own};
use crate::error::BadImage;
use crate::memory::{Claim, SMALL};
use crate::ops::frame::{Frame, Placement};
use crate::orientation::Orientation;
use crate::output::{Layout, Levels, Output, PixelType};
use crate::planes::{Canvas, Planes, grow};

/// How much a resize must still shrink after DCT scaling, for the scaling to leave no trace.
const SHRINK_AFTER_SCALING: usize = 2;
/// A pixel of a JPEG is held as components, and in up to three RGB buffers.
const BYTES_PER_PIXEL: usize = 12;

enum Pixels<'a> {
    Jpeg(Box<Jpeg<'a>>),
    Encoded(codecs::Encoded<'a>),
    Decoded(RgbImage),
}

/// An image whose size is known. It is still encoded if a part of it can be decoded alone.
pub struct Stored<'a> {
    pixels: Pixels<'a>,
    size: [usize; 2],
    orientation: Orientation,
    claim: Claim,
}

impl<'a> Stored<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, BadImage> {
        let mut claim = Claim::default();
        if let Some(encoded) = codecs::open(bytes)? {
            return Ok(Self {
                size: encoded.size,
                orientation: encoded.orientation,
                pixels: Pixels::Encoded(encoded),
                claim,
            });
        }
        let (size, orientation, pixels) = match parse_own(bytes)? {
            Some(jpeg) => (
                [jpeg.width(), jpeg.height()],
                Orientation::from_exif(jpeg.exif()),
                Pixels::Jpeg(Box::new(jpeg)),
            ),
            None => {
                let (image, orientation) = codecs::decode(bytes, &mut claim)?;
                (
                    [image.width(), image.height()].map(|side| side as usize),
                    orientation,
                    Pixels::Decoded(image),
                )
            }
        };
        Ok(Self {
            pixels,
            size,
            orientation,
            claim,
        })
    }

    pub fn orientation(&self) -> Orientation {
        self.orientation
    }

    /// The upright width and height.
    pub fn size(&self) -> [usize; 2] {
        self.orientation.swap(self.size)
    }
}

/// The working memory for decoding and changing images. Keep one a thread.
pub struct Renderer {
    pub decoder: Decoder,
    pub canvas: Canvas,
    /// The part of the image that was decoded, upright.
    source: Planes,
    placement: Placement,
    claim: Claim,
}

impl Default for Renderer {
    fn default() -> Self {
        Self {
            decoder: Decoder::new(),
            canvas: Canvas::default(),
            source: Planes::default(),
            placement: Placement::WHOLE,
            claim: Claim::default(),
        }
    }
}

impl Renderer {
    /// The whole image as upright RGB pixels, and its width and height.
    pub fn whole(&mut self, bytes: &[u8]) -> Result<(Vec<u8>, [usize; 2]), BadImage> {
        let mut stored = Stored::open(bytes)?;
        let (size, mut out) = (stored.size(), Vec::new());
        let pixels = match stored.pixels {
            Pixels::Decoded(image) => image.into_raw(),
            Pixels::Encoded(encoded) => encoded.into_rgb(&mut stored.claim)?.into_raw(),
            Pixels::Jpeg(jpeg) => {
                let bytes = BYTES_PER_PIXEL * size[0] * size[1];
                stored.claim.add(bytes)?;
                let region = Region::whole(&jpeg, Scale::Full);
                let pixels = self
                    .decoder
                    .decode(&jpeg, None, Scale::Full, region)?
                    .to_vec();
                if bytes > 16 * SMALL {
                    self.decoder = Decoder::new();
                }
                pixels
            }
        };
        if stored.orientation == Orientation::UPRIGHT {
            return Ok((pixels, size));
        }
        grow(&mut out, pixels.len())?;
        stored.orientation.turn(&pixels, stored.size, &mut out);
        Ok((out, size))
    }

    /// A JPEG as it is stored, with the three channels of each pixel side by side.
    pub fn as_stored(&mut self, jpeg: &Jpeg<'_>, is_bgr: bool) -> Result<Vec<u8>, BadImage> {
        let (size, region) = (
            [jpeg.width(), jpeg.height()],
            Region::whole(jpeg, Scale::Full),
        );
        self.source.reset(size, 3)?;
        let mut planes = self.source.rgb_mut();
        if is_bgr {
            planes.reverse();
        }
        self.decoder
            .decode_channels(jpeg, None, Scale::Full, region, planes)?;
        let output = Output {
            size,
            channels: 3,
            dtype: PixelType::Uint8,
            layout: Layout::Interleaved,
        };
        let mut pixels = vec![0; output.bytes()];
        output.write(&self.source, Levels::UNCHANGED, &mut pixels);
        Ok(pixels)
    }

    /// Decodes, once, what any of the `frames` needs. Call [`Self::release`] when they are drawn.
    pub fn decode(
        &mut self,
        stored: Stored<'_>,
        entry_points: &[u8],
        frames: &[Frame],
    ) -> Result<(), BadImage> {
        let Stored {
            pixels,
            size,
            orientation,
            claim,
        } = stored;
        self.claim = claim;
        let shrink = frames.iter().map(Frame::shrink).min().unwrap_or(1);
        let is_allowed = |scale: &Scale| {
            matches!(pixels, Pixels::Jpeg(_)) && scale.divisor() * SHRINK_AFTER_SCALING <= shrink
        };
        let scale = Scale::ALL
            .into_iter()
            .rfind(is_allowed)
            .unwrap_or(Scale::Full);
        let needed = orientation.swap([0, 1].map(|axis| {
            let all = frames.iter().map(|frame| frame.needed(axis));
            all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
                .unwrap_or(0..1)
        }));
        // For each stored axis, the scaled pixels to decode, and where they start once upright.
        let (divisor, mirrors) = (scale.divisor(), orientation.mirrors());
        let [(across, left), (down, top)] = [0, 1].map(|axis| {
            let (len, part) = (size[axis], &needed[axis]);
            let part = if mirrors[axis] {
                len - part.end..len - part.start
            } else {
                part.clone()
            };
            let scaled = part.start / divisor..scale.apply(part.end);
            let origin = match mirrors[axis] {
                true => len as isize - (scaled.end * divisor) as isize,
                false => (scaled.start * divisor) as isize,
            };
            (scaled, origin)
        });
        self.placement = Placement {
            origin: orientation.swap([left, top]),
            divisor,
        };
        let region = Region {
            left: across.start,
            top: down.start,
            width: across.len(),
            height: down.len(),
        };
        let (part, out) = ([region.width, region.height], &mut self.source);
        match pixels {
            Pixels::Jpeg(jpeg) => {
                self.claim.add(BYTES_PER_PIXEL * part[0] * part[1])?;
                out.reset(part, 3)?;
                let entry_points = Some(entry_points).filter(|points| !points.is_empty());
                self.decoder
                    .decode_channels(&jpeg, entry_points, scale, region, out.rgb_mut())?;
            }
            Pixels::Encoded(encoded) => encoded.decode(region, &mut self.claim, out)?,
            Pixels::Decoded(image) => {
                let corner = 3 * (region.top * size[0] + region.left);
                out.load_rgb(&image.as_raw()[corner..], 3 * size[0], part)?;
            }
        }
        self.turn_upright(orientation)
    }

    fn turn_upright(&mut self, orientation: Orientation) -> Result<(), BadImage> {
        if orientation == Orientation::UPRIGHT {
            return Ok(());
        }
        let mut mirrored = Frame::whole(self.source.size());
        (0..2)
            .filter(|&axis| orientation.mirrors()[axis])
            .for_each(|axis| mirrored.mirror(axis));
        self.canvas
            .draw(&self.source, Placement::WHOLE, &mirrored)?;
        if orientation.transposes() {
            self.canvas.transpose()?;
        }
        std::mem::swap(&mut self.source, &mut self.canvas.image);
        Ok(())
    }

    /// Puts one of the frames that were decoded for on the canvas.
    pub fn draw(&mut self, frame: &Frame) -> Result<(), BadImage> {
        self.canvas.draw(&self.source, self.placement, frame)
    }

    /// As [`Self::draw`], but it may use up the decoded pixels, which saves a copy.
    pub fn draw_last(&mut self, frame: &Frame) -> Result<(), BadImage> {
        let is_unchanged = |axis| {
            let grid = frame.grid(axis, self.placement);
            grid.step == 1.0 && !grid.is_mirrored
        };
        if frame.size() != self.source.size() || !(0..2).all(is_unchanged) {
            return self.draw(frame);
        }
        std::mem::swap(&mut self.source, &mut self.canvas.image);
        Ok(())
    }

    /// Gives up the last image's share of the budget, and its memory if that is large.
    pub fn release(&mut self) {
        if self.source.bytes.len() + self.canvas.held_bytes() > 4 * SMALL {
            *self = Self::default();
        }
        self.leave_budget();
    }

    /// Gives up the share but keeps the pixels, before a wait for code that may need a share too.
    pub fn leave_budget(&mut self) {
        self.claim = Claim::default();
    }
}
