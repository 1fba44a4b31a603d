//! Writes an RGB image into its place in a batch: mirrored, normalised and laid out.

use half::f16;
use half::slice::HalfFloatSliceExt;
use multiversion::multiversion;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PixelType {
    U8,
    F16,
    F32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Interleaved,
    Planar,
}

#[derive(Clone, Copy)]
pub struct Output {
    /// Width and height.
    pub size: [usize; 2],
    pub pixel_type: PixelType,
    pub layout: Layout,
    /// A float output is `value * scale + bias`, for each channel.
    pub scale: [f32; 3],
    pub bias: [f32; 3],
}

/// A multiple of 3 and of every vector's length.
const STRIP: usize = 96;

impl Output {
    pub fn image_bytes(&self) -> usize {
        let item = match self.pixel_type {
            PixelType::U8 => 1,
            PixelType::F16 => 2,
            PixelType::F32 => 4,
        };
        self.size[0] * self.size[1] * 3 * item
    }

    /// `out` has [`Output::image_bytes`] bytes, aligned for the pixel type.
    pub(crate) fn write(&self, rgb: &[u8], mirror: bool, out: &mut [u8], scratch: &mut Vec<u8>) {
        let width = self.size[0];
        if self.pixel_type == PixelType::U8 {
            return arrange(rgb, width, mirror, self.layout, out);
        }
        let mut values = rgb;
        if mirror || self.layout == Layout::Planar {
            scratch.resize(rgb.len(), 0);
            arrange(rgb, width, mirror, self.layout, scratch);
            values = scratch;
        }
        let parts = if self.layout == Layout::Planar { 3 } else { 1 };
        let outputs = out.chunks_mut(out.len() / parts);
        for (part, (values, out)) in values.chunks(values.len() / parts).zip(outputs).enumerate() {
            let channel = |at: usize| if parts == 3 { part } else { at % 3 };
            let scale = std::array::from_fn(|at| self.scale[channel(at)]);
            let bias = std::array::from_fn(|at| self.bias[channel(at)]);
            if self.pixel_type == PixelType::F32 {
                normalise(values, &scale, &bias, bytemuck::cast_slice_mut(out));
                continue;
            }
            let mut floats = [0.0; 16 * STRIP];
            let halves = bytemuck::cast_slice_mut::<_, f16>(out).chunks_mut(floats.len());
            for (values, halves) in values.chunks(floats.len()).zip(halves) {
                normalise(values, &scale, &bias, &mut floats[..values.len()]);
                halves.convert_from_f32_slice(&floats[..values.len()]);
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn arrange(rgb: &[u8], width: usize, mirror: bool, layout: Layout, out: &mut [u8]) {
    let rows = rgb.as_chunks::<3>().0.chunks_exact(width);
    if layout == Layout::Interleaved {
        if !mirror {
            return out.copy_from_slice(rgb);
        }
        for (row, out) in rows.zip(out.as_chunks_mut::<3>().0.chunks_exact_mut(width)) {
            for (pixel, out) in row.iter().rev().zip(out) {
                (out[0], out[1], out[2]) = (pixel[0], pixel[1], pixel[2]);
            }
        }
        return;
    }
    let (red, rest) = out.split_at_mut(rgb.len() / 3);
    let (green, blue) = rest.split_at_mut(rgb.len() / 3);
    let pixels = rgb.as_chunks::<3>().0.iter();
    for (pixel, ((red, green), blue)) in pixels.zip(red.iter_mut().zip(green).zip(blue)) {
        (*red, *green, *blue) = (pixel[0], pixel[1], pixel[2]);
    }
    if mirror {
        for row in out.chunks_exact_mut(width) {
            row.reverse();
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn normalise(values: &[u8], scale: &[f32; STRIP], bias: &[f32; STRIP], out: &mut [f32]) {
    for (values, out) in values.chunks(STRIP).zip(out.chunks_mut(STRIP)) {
        for ((&value, out), (scale, bias)) in values.iter().zip(out).zip(scale.iter().zip(bias)) {
            *out = f32::from(value) * scale + bias;
        }
    }
}
