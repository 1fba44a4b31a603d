//! The inverse DCT: libjpeg's accurate integer one, in portable code.
//!
//! Sums wrap and narrowing saturates as in the AVX2 code, so the two agree on damaged data too.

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

/// Smaller blocks come from the lowest frequencies alone, which neither blurs nor aliases.
#[inline(never)]
pub(crate) fn transform(batch: &Batch, plane: &mut [u8]) {
    match batch.side {
        1 | 2 => transform_to_tiny(batch, plane),
        4 => transform_to::<4>(batch, plane),
        _ => transform_to::<8>(batch, plane),
    }
}

/// For one or two samples a side, every weight is an eighth.
fn transform_to_tiny(batch: &Batch, plane: &mut [u8]) {
    for target in batch.targets {
        let Block(block) = &batch.blocks[target.block];
        let coefficient = |y: usize, x: usize| {
            let at = usize::from(ZIGZAG[y][x]);
            i32::from(block[at].wrapping_mul(batch.quantizer[at]))
        };
        let sample = |sum: i32| (((sum + 4) >> 3) + 128).clamp(0, 255) as u8;
        if batch.side == 1 {
            plane[target.offset] = sample(coefficient(0, 0));
            continue;
        }
        for (y, sign) in [(0, 1), (1, -1)] {
            let mean = coefficient(0, 0) + sign * coefficient(1, 0);
            let slope = coefficient(0, 1) + sign * coefficient(1, 1);
            let row = [sample(mean + slope), sample(mean - slope)];
            plane[target.offset + y * batch.stride..][..2].copy_from_slice(&row);
        }
    }
}

fn transform_to<const SIDE: usize>(batch: &Batch, plane: &mut [u8]) {
    for target in batch.targets {
        let Block(block) = &batch.blocks[target.block];
        let mut values = [[0; SIDE]; SIDE];
        for (row, places) in values.iter_mut().zip(&ZIGZAG) {
            for (value, &at) in row.iter_mut().zip(places) {
                *value = block[usize::from(at)].wrapping_mul(batch.quantizer[usize::from(at)]);
            }
        }
        let values = transpose(&pass(&values, COLUMN_SHIFT));
        let values = transpose(&pass(&values, ROW_SHIFT));
        for (y, row) in values.iter().enumerate() {
            let out = &mut plane[target.offset + y * batch.stride..][..SIDE];
            for (sample, &value) in out.iter_mut().zip(row) {
                *sample = (value.clamp(-128, 127) + 128) as u8;
            }
        }
    }
}

/// Transforms each column.
#[inline(always)]
fn pass<const SIDE: usize>(rows: &[[i16; SIDE]; SIDE], shift: i32) -> [[i16; SIDE]; SIDE] {
    let mut out = [[0; SIDE]; SIDE];
    for x in 0..SIDE {
        // The transform of four inputs is the even part of that of eight.
        let input = |n: usize| {
            if (n * SIDE).is_multiple_of(8) {
                i32::from(rows[n * SIDE / 8][x])
            } else {
                0
            }
        };
        let dot = |[a, b, c, d]: [usize; 4], weights: [i16; 4]| {
            let term = |n, i: usize| input(n) * i32::from(weights[i]);
            term(a, 0) + term(b, 1) + term(c, 2) + term(d, 3)
        };
        let narrow = |sum: i32| (sum >> shift).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        for i in 0..4 {
            let even = dot([0, 4, 2, 6], EVEN[i]) + (1 << (shift - 1));
            let odd = dot([1, 3, 5, 7], ODD[i]);
            out[i][x] = narrow(even + odd);
            if SIDE == 8 {
                out[7 - i][x] = narrow(even - odd);
            }
        }
    }
    out
}

#[inline(always)]
fn transpose<const SIDE: usize>(rows: &[[i16; SIDE]; SIDE]) -> [[i16; SIDE]; SIDE] {
    let mut out = [[0; SIDE]; SIDE];
    for (y, row) in rows.iter().enumerate() {
        for (x, &value) in row.iter().enumerate() {
            out[x][y] = value;
        }
    }
    out
}
