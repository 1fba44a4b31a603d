//! Writes an image into its place in a batch: normalised, converted and laid out.

use bytemuck::cast_slice_mut;
use fearless_simd::Simd;
use fearless_simd_macros::simd;
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use recio_jpeg::Region;
use recio_vectors::interleave;
use serde::Deserialize;

use crate::planes::Planes;
use crate::vectors::{each, run};

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum PixelType {
    Uint8,
    Float16,
    Bfloat16,
    Float32,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
pub enum Layout {
    #[serde(rename = "NHWC")]
    Interleaved,
    #[serde(rename = "NCHW")]
    Planar,
}

/// A float output is `value * scale + bias`, for each channel.
#[derive(Clone, Copy, Deserialize)]
pub struct Levels {
    pub scale: [f32; 3],
    pub bias: [f32; 3],
}

impl Levels {
    pub const UNCHANGED: Self = Self {
        scale: [1.0; 3],
        bias: [0.0; 3],
    };

    /// Both changes in one.
    pub fn then(self, next: Self) -> Self {
        Self {
            scale: [0, 1, 2].map(|c| self.scale[c] * next.scale[c]),
            bias: [0, 1, 2].map(|c| self.bias[c] * next.scale[c] + next.bias[c]),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
pub struct Output {
    /// The width and the height.
    pub size: [usize; 2],
    pub channels: usize,
    pub dtype: PixelType,
    pub layout: Layout,
}

/// Pixels are converted this many at a time, so that what lies between two passes stays in cache.
const RUN: usize = 512;
/// A multiple of 3 and of every vector's length.
const PATTERN: usize = 96;
/// The floats in a cache line.
const LINE: usize = 16;

/// `out` always has [`Output::bytes`] bytes, aligned for the pixel type.
impl Output {
    fn item_size(&self) -> usize {
        match self.dtype {
            PixelType::Uint8 => 1,
            PixelType::Float16 | PixelType::Bfloat16 => 2,
            PixelType::Float32 => 4,
        }
    }

    pub fn bytes(&self) -> usize {
        self.size[0] * self.size[1] * self.channels * self.item_size()
    }

    fn is_planar(&self) -> bool {
        self.layout == Layout::Planar || self.channels == 1
    }

    pub fn write(&self, image: &Planes, levels: Levels, out: &mut [u8]) {
        let planes = [0, 1, 2].map(|channel| image.pixels(channel.min(image.channels - 1)));
        match self.dtype {
            PixelType::Uint8 if self.is_planar() => {
                let outputs = out.chunks_exact_mut(image.area());
                outputs
                    .zip(planes)
                    .for_each(|(out, plane)| out.copy_from_slice(plane));
            }
            PixelType::Uint8 => run!(interleave_bytes(planes, out)),
            _ => run!(write_floats(self, planes, levels, out)),
        }
    }

    /// As [`Self::write`], for an image of floats whose channels come one after another.
    pub fn write_floats(&self, image: &[f32], levels: Levels, out: &mut [u8]) {
        let area = image.len() / self.channels;
        let planes =
            [0, 1, 2].map(|channel| &image[channel.min(self.channels - 1) * area..][..area]);
        run!(write_floats(self, planes, levels, out));
    }

    /// Overwrites one channel of a rectangle of a float output, a row at a time.
    pub fn paint(
        &self,
        region: Region,
        channel: usize,
        mut fill: impl FnMut(&mut [f32]),
        out: &mut [u8],
    ) {
        let ([width, height], item) = (self.size, self.item_size());
        let mut row = vec![0.0; region.width];
        for y in region.along(1) {
            fill(&mut row);
            let pixel = y * width + region.left;
            if self.is_planar() {
                self.convert(
                    &row,
                    &mut out[(channel * width * height + pixel) * item..][..row.len() * item],
                );
                continue;
            }
            for (value, out) in row
                .chunks(1)
                .zip(out[(3 * pixel + channel) * item..].chunks_mut(3 * item))
            {
                self.convert(value, &mut out[..item]);
            }
        }
    }

    #[inline(always)]
    fn convert(&self, floats: &[f32], out: &mut [u8]) {
        match self.dtype {
            PixelType::Float16 => cast_slice_mut::<_, f16>(out).convert_from_f32_slice(floats),
            PixelType::Bfloat16 => {
                for (out, &value) in cast_slice_mut(out).iter_mut().zip(floats) {
                    *out = bf16::from_f32(value);
                }
            }
            _ => cast_slice_mut(out).copy_from_slice(floats),
        }
    }

    /// `pattern` is the scale and the bias of each value, over and over.
    #[inline(always)]
    fn normalize<T: Copy + Into<f32>>(
        &self,
        values: &[T],
        pattern: &[[f32; PATTERN]; 2],
        out: &mut [u8],
    ) {
        if self.dtype == PixelType::Float32 {
            return scale(values, pattern, cast_slice_mut(out));
        }
        let mut floats = [0.0; 3 * RUN];
        for (values, out) in values.chunks(3 * RUN).zip(out.chunks_mut(2 * 3 * RUN)) {
            scale(values, pattern, &mut floats);
            self.convert(&floats[..values.len()], out);
        }
    }
}

#[inline(always)]
fn scale<T: Copy + Into<f32>>(values: &[T], [scale, bias]: &[[f32; PATTERN]; 2], out: &mut [f32]) {
    let (runs, rest) = values.as_chunks::<PATTERN>();
    let (whole, last) = out.split_at_mut(values.len() - rest.len());
    for (values, out) in runs.iter().zip(whole.as_chunks_mut::<PATTERN>().0) {
        for at in 0..PATTERN {
            out[at] = values[at].into() * scale[at] + bias[at];
        }
    }
    for (at, (&value, out)) in rest.iter().zip(last).enumerate() {
        *out = value.into() * scale[at] + bias[at];
    }
}

/// Writes the planes in turn, a line at a time, so that the waits for their memory overlap.
#[inline(always)]
fn scale_planes<T: Copy + Into<f32>>(planes: [&[T]; 3], levels: Levels, out: &mut [f32]) {
    let area = planes[0].len();
    let (planes, out) = (
        each!(c in [0 1 2] => &planes[c][..area]),
        &mut out[..3 * area],
    );
    for start in (0..area).step_by(LINE) {
        let start = start.min(area - LINE);
        each!(c in [0 1 2] => {
            let mut floats = [0.0; LINE];
            for (float, &value) in floats.iter_mut().zip(&planes[c][start..][..LINE]) {
                *float = value.into() * levels.scale[c] + levels.bias[c];
            }
            out[c * area + start..][..LINE].copy_from_slice(&floats);
        });
    }
}

#[simd]
fn interleave_bytes<S: Simd>(_: S, planes: [&[u8]; 3], out: &mut [u8]) {
    interleave(planes, out);
}

#[simd]
fn write_floats<S: Simd, T: Copy + Default + Into<f32>>(
    _: S,
    output: &Output,
    planes: [&[T]; 3],
    levels: Levels,
    out: &mut [u8],
) {
    let (factors, item) = ([levels.scale, levels.bias], output.item_size());
    let is_usual =
        (output.dtype, output.layout, output.channels) == (PixelType::Float32, Layout::Planar, 3);
    if is_usual && planes[0].len() >= LINE {
        return scale_planes(planes, levels, cast_slice_mut(out));
    }
    if output.is_planar() {
        for (channel, out) in out.chunks_exact_mut(planes[0].len() * item).enumerate() {
            output.normalize(
                planes[channel],
                &factors.map(|factor| [factor[channel]; PATTERN]),
                out,
            );
        }
        return;
    }
    let pattern = factors.map(|factor| std::array::from_fn(|at| factor[at % 3]));
    let mut values = [T::default(); 3 * RUN];
    for (start, out) in (0..).step_by(RUN).zip(out.chunks_mut(3 * RUN * item)) {
        interleave(planes.map(|plane| &plane[start..]), &mut values);
        output.normalize(&values[..out.len() / item], &pattern, out);
    }
}
