//! Upsampling and colour conversion, with libjpeg-turbo's rounding.
//!
//! Rows are worked in whole chunks, which vectorise without a remainder. Every buffer has room for
//! that, and each row of pixels overwrites the excess of the one above.

use fearless_simd::prelude::*;
use fearless_simd::{i16x16, u8x32, u16x16};
use recio_vectors::{
    each, pack_bytes, pack_words, pairs_of, scale, zip_high, zip_high_16, zip_low, zip_low_16,
};

use crate::cpu::{Cpu, run};
use crate::geometry::Region;
use crate::header::{Colors, MAX_COMPONENTS};
use crate::planes::{CHUNK, Plane, grow};

/// Short rows are gathered into bands, and converted as if they were one long row.
const MAX_BAND_WIDTH: usize = 160;
const BAND_PIXELS: usize = 2048;

#[derive(Default)]
pub(crate) struct Painter {
    upsampled: [Vec<u8>; MAX_COMPONENTS],
}

impl Painter {
    /// Writes the region's red, green and blue, each to a buffer with a chunk to spare.
    pub fn paint(
        &mut self,
        cpu: Cpu,
        (planes, colors): (&[Plane], Colors),
        region: Region,
        mut out: [&mut [u8]; 3],
    ) {
        let (width, rows) = (region.width, region.along(1));
        let band = if width <= MAX_BAND_WIDTH {
            BAND_PIXELS / width
        } else {
            1
        };
        for samples in &mut self.upsampled {
            grow(samples, band * width + 4 * CHUNK);
        }
        run!(cpu, simd => for top in rows.clone().step_by(band) {
            let height = band.min(rows.end - top);
            let (start, length) = ((top - rows.start) * width, (height * width).next_multiple_of(CHUNK));
            let mut samples = [&[][..]; MAX_COMPONENTS];
            for ((samples, plane), scratch) in samples.iter_mut().zip(planes).zip(&mut self.upsampled) {
                *samples = &upsample(simd, plane, Region { top, height, ..region }, scratch)[..length];
            }
            let [red, green, blue] = &mut out;
            let part = start..start + length;
            paint_band(simd, colors, samples, [&mut red[part.clone()], &mut green[part.clone()], &mut blue[part]]);
        });
    }
}

#[inline(always)]
fn paint_band<S: Simd>(
    simd: S,
    colors: Colors,
    [a, b, c, black]: [&[u8]; MAX_COMPONENTS],
    mut out: [&mut [u8]; 3],
) {
    match colors {
        Colors::YCbCr | Colors::Ycck => to_rgb(simd, [a, b, c], &mut out),
        Colors::Grey => _ = each!(i in [0 1 2] => out[i].copy_from_slice(a)),
        Colors::Rgb | Colors::Cmyk => {
            each!(i in [0 1 2] => out[i].copy_from_slice([a, b, c][i]));
        }
    }
    if matches!(colors, Colors::Cmyk | Colors::Ycck) {
        // As in Pillow. Adobe stores each ink as what it leaves white, and YCCK inverts that.
        let inversion = if colors == Colors::Ycck { 255 } else { 0 };
        for out in out {
            for (out, black) in out
                .as_chunks_mut::<CHUNK>()
                .0
                .iter_mut()
                .zip(black.as_chunks().0)
            {
                let ink = widen(u8x32::load_array_ref(simd, out) ^ inversion);
                let black = widen(u8x32::load_array_ref(simd, black));
                let [low, high] = each!(i in [0 1] => {
                    let product = (ink[i] * black[i]).cast_unsigned() + 128;
                    ((product + (product >> 8)) >> 8).to_bytes()
                });
                pack_bytes(low, high).store_array(out);
            }
        }
    }
}

/// In the order that `pack_bytes` undoes.
#[inline(always)]
fn widen<S: Simd>(bytes: u8x32<S>) -> [i16x16<S>; 2] {
    let zero = u8x32::splat(bytes.simd, 0);
    [
        zip_low(bytes, zero).bitcast(),
        zip_high(bytes, zero).bitcast(),
    ]
}

/// One component of the region, without gaps between its rows. `out` starts with a spare chunk.
#[inline(always)]
fn upsample<'a, S: Simd>(simd: S, plane: &'a Plane, region: Region, out: &'a mut [u8]) -> &'a [u8] {
    let Region { left, width, .. } = region;
    let rows = region.along(1).zip((CHUNK..).step_by(width));
    let padded = width.next_multiple_of(CHUNK);
    let neighbor = |y: usize| {
        if y.is_multiple_of(2) {
            (y / 2).saturating_sub(1)
        } else {
            (y / 2 + 1).min(plane.size[1] - 1)
        }
    };
    match (plane.ratio, plane.smooth) {
        ([1, 1], _) if region.height == 1 => return plane.row(left, region.top, 0),
        ([1, 1], _) => {
            for (y, at) in rows {
                out[at..][..padded].copy_from_slice(&plane.row(left, y, 0)[..padded]);
            }
        }
        ([1, _], true) => {
            for (y, at) in rows {
                let (near, far) = (plane.row(left, y / 2, 0), plane.row(left, neighbor(y), 0));
                let bias = 1 + y as u16 % 2;
                for ((out, &near), &far) in out[at..][..padded].iter_mut().zip(near).zip(far) {
                    *out = ((3 * u16::from(near) + u16::from(far) + bias) / 4) as u8;
                }
            }
        }
        ([_, down], true) => {
            let biases = if down == 1 { [4, 8] } else { [8, 7] };
            let length = (width + left % 2).next_multiple_of(2 * CHUNK);
            for (y, at) in rows {
                let [near, far] = if down == 1 {
                    [y, y]
                } else {
                    [y / 2, neighbor(y)]
                };
                // From an odd column, doubling starts on the last pixel of the row above.
                let above = out[at - 1];
                double(
                    simd,
                    plane.row(left / 2, near, 1),
                    plane.row(left / 2, far, 1),
                    biases,
                    &mut out[at - left % 2..][..length],
                );
                out[at - 1] = above;
            }
        }
        ([across, down], false) => {
            for (y, at) in rows {
                let samples = plane.row(left / across, y / down, 0);
                let (first, rest) =
                    out[at..][..width + across].split_at_mut(across - left % across);
                first.fill(samples[0]);
                for (out, &sample) in rest.chunks_mut(across).zip(&samples[1..]) {
                    out.fill(sample);
                }
            }
        }
    }
    &out[CHUNK..]
}

/// Doubles a row's width, weighing the nearer sample 3 to 1 both across and down. The input rows
/// start one sample early. `biases` round the even and the odd pixels.
#[inline(always)]
fn double<S: Simd>(simd: S, near: &[u8], far: &[u8], biases: [u16; 2], out: &mut [u8]) {
    for (i, out) in out
        .as_chunks_mut::<{ 2 * CHUNK }>()
        .0
        .iter_mut()
        .enumerate()
    {
        let [near, far] = each!(row in [0 1] => &[near, far][row][i * CHUNK..][..CHUNK + 2]);
        // Every second column, from each of the first four.
        let columns = each!(x in [0 1 2 3] => {
            let [near, far] = each!(row in [0 1] => {
                let pairs: u16x16<S> = u8x32::from_slice(simd, &[near, far][row][x & 2..][..CHUNK]).bitcast();
                if x.is_multiple_of(2) { pairs & 255 } else { pairs >> 8 }
            });
            near * 3 + far
        });
        let [even, odd] = each!(x in [1 2] => {
            let center = columns[x] * 3;
            let [left, right] = each!(side in [0 1] => center + columns[x - 1 + 2 * side] + biases[side]);
            left >> 4 | (right << 4) & 0xFF00
        });
        let (low, high) = even.interleave(odd);
        low.combine(high).to_bytes().store_array(out);
    }
}

#[inline(always)]
fn to_rgb<S: Simd>(simd: S, rows: [&[u8]; 3], [red, green, blue]: &mut [&mut [u8]; 3]) {
    let [luma, cb, cr] = each!(i in [0 1 2] => rows[i].as_chunks::<CHUNK>().0);
    let outputs = red
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(green.as_chunks_mut().0);
    let outputs = outputs.zip(blue.as_chunks_mut().0);
    for (((red, green), blue), ((luma, cb), cr)) in outputs.zip(luma.iter().zip(cb).zip(cr)) {
        let samples = each!(i in [0 1 2] => widen(u8x32::load_array_ref(simd, [luma, cb, cr][i])));
        let [low, high] = each!(half in [0 1] => convert(each!(i in [0 1 2] => samples[i][half])));
        [*red, *green, *blue] = each!(i in [0 1 2] => pack_bytes(low[i], high[i]).to_array());
    }
}

/// YCbCr to RGB in 16 bits. Whole multiples of 2^16 are taken out of the factors, and added apart.
#[inline(always)]
fn convert<S: Simd>([luma, cb, cr]: [i16x16<S>; 3]) -> [u8x32<S>; 3] {
    let (simd, cb, cr) = (luma.simd, cb - 128, cr - 128);
    let [red, blue] = each!(i in [0 1] => {
        let (chroma, factor) = [(cr, 13173), (cb, 25297)][i];
        chroma + i16x16::from_bytes(scale(chroma.to_bytes(), i16x16::splat(simd, factor).to_bytes()))
    });
    let both = [
        zip_low_16(cb.to_bytes(), cr.to_bytes()),
        zip_high_16(cb.to_bytes(), cr.to_bytes()),
    ];
    let [low, high] = each!(i in [0 1] => {
        let sum = i16x16::from_bytes(both[i]).pairwise_dot_product(pairs_of(simd, -22554, 18734));
        ((sum + (1 << 15)) >> 16).to_bytes()
    });
    let green = i16x16::from_bytes(pack_words(low, high)) - cr;
    each!(i in [0 1 2] => (luma + [red, green, blue][i]).to_bytes())
}
