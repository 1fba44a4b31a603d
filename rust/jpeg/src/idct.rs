//! The inverse DCT: libjpeg's accurate integer one, in portable code.
//!
//! Sums wrap and narrowing saturates as in the AVX2 code, so the two agree on damaged data too.

use std::array::from_fn;

use crate::huffman::Block;

/// Where each coefficient of a block, row by row, stands in zigzag order.
#[rustfmt::skip]
pub(crate) const ZIGZAG: [[u8; 8]; 8] = [
    [ 0,  1,  5,  6, 14, 15, 27, 28],
    [ 2,  4,  7, 13, 16, 26, 29, 42],
    [ 3,  8, 12, 17, 25, 30, 41, 43],
    [ 9, 11, 18, 24, 31, 40, 44, 53],
    [10, 19, 23, 32, 39, 45, 52, 54],
    [20, 22, 33, 38, 46, 51, 55, 60],
    [21, 34, 37, 47, 50, 56, 59, 61],
    [35, 36, 48, 49, 57, 58, 62, 63],
];

/// libjpeg's butterflies multiplied out: what inputs 0, 4, 2, 6 and 1, 3, 5, 7 add to outputs 0 to
/// 3, times 2^13. Output `7 - i` has the even part of output `i`, less the odd part.
pub(crate) const EVEN: [[i16; 4]; 4] = [
    [8192, 8192, 10703, 4433],
    [8192, -8192, 4433, -10704],
    [8192, -8192, -4433, 10704],
    [8192, 8192, -10703, -4433],
];
pub(crate) const ODD: [[i16; 4]; 4] = [
    [11363, 9633, 6437, 2260],
    [9633, -2259, -11362, -6436],
    [6437, -11362, 2261, 9633],
    [2260, -6436, 9633, -11363],
];

/// The bits dropped after the pass over columns, and after the pass over rows.
pub(crate) const COLUMN_SHIFT: i32 = 11;
pub(crate) const ROW_SHIFT: i32 = 18;

/// A block's index, and the offset of its first sample in the plane.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target {
    pub block: usize,
    pub offset: usize,
}

/// Blocks of one component, each to become `side` by `side` samples.
pub(crate) struct Batch<'a> {
    pub blocks: &'a [Block],
    pub targets: &'a [Target],
    pub quantizer: &'a [i16; 64],
    pub side: usize,
    pub stride: usize,
}

pub(crate) fn transform(batch: &Batch, plane: &mut [u8]) {
    for target in batch.targets {
        let (block, out) = (&batch.blocks[target.block].0, &mut plane[target.offset..]);
        let coefficient =
            |at: u8| block[usize::from(at)].wrapping_mul(batch.quantizer[usize::from(at)]);
        if batch.side == 1 {
            out[0] = to_sample(coefficient(0).saturating_add(4) >> 3);
            continue;
        }
        let columns = pass(ZIGZAG.map(|row| row.map(coefficient)), COLUMN_SHIFT);
        let samples = transpose(pass(transpose(columns), ROW_SHIFT)).map(|row| row.map(to_sample));
        match batch.side {
            2 => write(halve::<4, 2>(halve::<8, 4>(samples)), out, batch.stride),
            4 => write(halve::<8, 4>(samples), out, batch.stride),
            _ => write(samples, out, batch.stride),
        }
    }
}

/// Transforms each column.
#[inline(always)]
fn pass(rows: [[i16; 8]; 8], shift: i32) -> [[i16; 8]; 8] {
    let mut out = [[0; 8]; 8];
    for i in 0..4 {
        for x in 0..8 {
            let dot = |inputs: [usize; 4], weights: [i16; 4]| -> i32 {
                (0..4)
                    .map(|n| i32::from(rows[inputs[n]][x]) * i32::from(weights[n]))
                    .sum()
            };
            let even = dot([0, 4, 2, 6], EVEN[i]) + (1 << (shift - 1));
            let odd = dot([1, 3, 5, 7], ODD[i]);
            let narrow = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
            out[i][x] = narrow(even + odd);
            out[7 - i][x] = narrow(even - odd);
        }
    }
    out
}

fn transpose(rows: [[i16; 8]; 8]) -> [[i16; 8]; 8] {
    from_fn(|y| from_fn(|x| rows[x][y]))
}

fn to_sample(centered: i16) -> u8 {
    (centered.clamp(-128, 127) + 128) as u8
}

/// Averages squares of four. Rounding up and then down keeps the mean unbiased.
fn halve<const FROM: usize, const TO: usize>(rows: [[u8; FROM]; FROM]) -> [[u8; TO]; TO] {
    let down = |x: usize, y: usize| {
        (u16::from(rows[2 * y][x]) + u16::from(rows[2 * y + 1][x])).div_ceil(2)
    };
    from_fn(|y| from_fn(|x| ((down(2 * x, y) + down(2 * x + 1, y)) / 2) as u8))
}

fn write<const SIDE: usize>(rows: [[u8; SIDE]; SIDE], out: &mut [u8], stride: usize) {
    for (y, row) in rows.iter().enumerate() {
        out[y * stride..][..SIDE].copy_from_slice(row);
    }
}
