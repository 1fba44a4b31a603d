#![deny(unsafe_code)]

use std::arch::x86_64::*;

use super::{load, load_words, to_bytes, twice, weights};
use crate::huffman::Block;
use crate::idct::{self, Batch, COLUMN_SHIFT, EVEN, ODD, ROW_SHIFT, ZIGZAG};

/// Shuffles that gather one vector from each eighth of a zigzag block. `None` where it has nothing.
type Gather = [Option<[u8; 32]>; 8];

/// Gathers four columns of two rows, interleaved, since a pass multiplies its inputs in pairs.
const fn gather(rows: [usize; 2], first_column: usize) -> Gather {
    let mut shuffles = [None; 8];
    let mut byte = 0;
    while byte < 32 {
        let word = byte % 16 / 2;
        let from = ZIGZAG[rows[word % 2]][first_column + word / 2];
        let slot = &mut shuffles[from as usize / 8];
        let mut shuffle = if let Some(shuffle) = *slot {
            shuffle
        } else {
            [0x80; 32]
        };
        shuffle[byte] = from % 8 * 2 + byte as u8 % 2;
        *slot = Some(shuffle);
        byte += 1;
    }
    shuffles
}

/// One vector of dequantised coefficients, from a block in each half.
#[inline]
#[target_feature(enable = "avx2")]
fn coefficients<const UPPER: usize, const LOWER: usize, const FIRST_COLUMN: usize>(
    [Block(low), Block(high)]: [&Block; 2],
    quantizer: &[i16; 64],
) -> __m256i {
    let shuffles = &const { gather([UPPER, LOWER], FIRST_COLUMN) };
    let mut gathered = _mm256_setzero_si256();
    unroll!(i in [0 1 2 3 4 5 6 7] => if let Some(shuffle) = &shuffles[i] {
        let eighth = _mm256_mullo_epi16(
            _mm256_set_m128i(load_words(&high[8 * i..]), load_words(&low[8 * i..])),
            _mm256_broadcastsi128_si256(load_words(&quantizer[8 * i..])),
        );
        gathered = _mm256_or_si256(gathered, _mm256_shuffle_epi8(eighth, load(shuffle)));
    });
    gathered
}

/// Takes two blocks at a time, one in each half of the vectors.
#[target_feature(enable = "avx2")]
pub(crate) fn transform(batch: &Batch, plane: &mut [u8]) {
    if batch.side < 4 {
        return idct::transform(batch, plane);
    }
    // A narrow stride lets the compiler prove that one bounds check covers a block.
    let stride = batch.stride as u32 as usize;
    for pair in batch.targets.chunks(2) {
        let pair = [pair[0], pair[pair.len() - 1]];
        let blocks = unroll!(half in [0 1] => &batch.blocks[pair[half].block]);
        if batch.side == 4 {
            let rows = to_bytes(half_size_samples(blocks, batch.quantizer));
            unroll!(half in [0 1] => {
                let out = &mut plane[pair[half].offset..][..3 * stride + 4];
                unroll!(y in [0 1 2 3] => out[y * stride..][..4].copy_from_slice(&rows[16 * half + 4 * y..][..4]));
            });
            continue;
        }
        let rows = samples(blocks, batch.quantizer);
        unroll!(half in [0 1] => {
            let out = &mut plane[pair[half].offset..][..7 * stride + 8];
            unroll!(y in [0 1 2 3 4 5 6 7] => {
                let row = &to_bytes(rows[y / 2])[16 * half + 8 * (y % 2)..][..8];
                out[y * stride..][..8].copy_from_slice(row);
            });
        });
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn half_size_samples(blocks: [&Block; 2], quantizer: &[i16; 64]) -> __m256i {
    let rows = even_part::<COLUMN_SHIFT>(
        coefficients::<0, 2, 0>(blocks, quantizer),
        coefficients::<1, 3, 0>(blocks, quantizer),
    );
    let rows = unroll!(y in [0 1 2 3] => _mm256_srai_epi32::<COLUMN_SHIFT>(rows[y]));
    // Columns 0 and 2 of two rows, then columns 1 and 3.
    let pair_up = load(&const { twice([0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]) });
    let [top, bottom] = unroll!(y in [0 2] => _mm256_shuffle_epi8(_mm256_packs_epi32(rows[y], rows[y + 1]), pair_up));
    let columns = even_part::<ROW_SHIFT>(
        _mm256_unpacklo_epi64(top, bottom),
        _mm256_unpackhi_epi64(top, bottom),
    );
    to_rows(unroll!(x in [0 1 2 3] => _mm256_srai_epi32::<ROW_SHIFT>(columns[x])))
}

/// Vector `i` has rows `2i` and `2i + 1`.
#[inline]
#[target_feature(enable = "avx2")]
fn samples(blocks: [&Block; 2], quantizer: &[i16; 64]) -> [__m256i; 4] {
    let left = pass::<COLUMN_SHIFT>([
        coefficients::<0, 4, 0>(blocks, quantizer),
        coefficients::<2, 6, 0>(blocks, quantizer),
        coefficients::<1, 3, 0>(blocks, quantizer),
        coefficients::<5, 7, 0>(blocks, quantizer),
    ]);
    let right = pass::<COLUMN_SHIFT>([
        coefficients::<0, 4, 4>(blocks, quantizer),
        coefficients::<2, 6, 4>(blocks, quantizer),
        coefficients::<1, 3, 4>(blocks, quantizer),
        coefficients::<5, 7, 4>(blocks, quantizer),
    ]);

    // Each row, as its four pairs of inputs. Transposing those readies four rows for a pass.
    let pair_up = load(&const { twice([0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]) });
    let rows = unroll!(y in [0 1 2 3 4 5 6 7] => _mm256_shuffle_epi8(_mm256_packs_epi32(left[y], right[y]), pair_up));
    let [[a, b], [c, d]] = unroll!(y in [0 4] => {
        let columns = pass::<ROW_SHIFT>(transpose(unroll!(i in [0 1 2 3] => rows[y + i])));
        let [left, right] = unroll!(x in [0 4] => to_rows(unroll!(i in [0 1 2 3] => columns[x + i])));
        [_mm256_unpacklo_epi32(left, right), _mm256_unpackhi_epi32(left, right)]
    });
    [a, b, c, d]
}

/// What inputs 0 and 4, and 2 and 6, add to the first four outputs, with the rounding for a shift.
#[inline]
#[target_feature(enable = "avx2")]
fn even_part<const SHIFT: i32>(outer: __m256i, inner: __m256i) -> [__m256i; 4] {
    let rounding = _mm256_set1_epi32(1 << (SHIFT - 1));
    let outer = unroll!(i in [0 1] => _mm256_add_epi32(_mm256_madd_epi16(outer, weights(EVEN[i][0], EVEN[i][1])), rounding));
    let inner = unroll!(i in [0 1] => _mm256_madd_epi16(inner, weights(EVEN[i][2], EVEN[i][3])));
    [
        _mm256_add_epi32(outer[0], inner[0]),
        _mm256_add_epi32(outer[1], inner[1]),
        _mm256_sub_epi32(outer[1], inner[1]),
        _mm256_sub_epi32(outer[0], inner[0]),
    ]
}

/// Four transforms in each half. The inputs are interleaved: 0 and 4, 2 and 6, 1 and 3, 5 and 7.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(pairs: [__m256i; 4]) -> [__m256i; 8] {
    let even = even_part::<SHIFT>(pairs[0], pairs[1]);
    let odd = unroll!(i in [0 1 2 3] => _mm256_add_epi32(
        _mm256_madd_epi16(pairs[2], weights(ODD[i][0], ODD[i][1])),
        _mm256_madd_epi16(pairs[3], weights(ODD[i][2], ODD[i][3])),
    ));
    unroll!(i in [0 1 2 3 4 5 6 7] => _mm256_srai_epi32::<SHIFT>(match i {
        0..4 => _mm256_add_epi32(even[i], odd[i]),
        _ => _mm256_sub_epi32(even[7 - i], odd[7 - i]),
    }))
}

/// Transposes the 4 by 4 values of 32 bits in each half.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
    let (ab_low, ab_high) = (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    let (cd_low, cd_high) = (_mm256_unpacklo_epi32(c, d), _mm256_unpackhi_epi32(c, d));
    [
        _mm256_unpacklo_epi64(ab_low, cd_low),
        _mm256_unpackhi_epi64(ab_low, cd_low),
        _mm256_unpacklo_epi64(ab_high, cd_high),
        _mm256_unpackhi_epi64(ab_high, cd_high),
    ]
}

/// Turns four columns of four values into four rows of samples.
#[inline]
#[target_feature(enable = "avx2")]
fn to_rows([a, b, c, d]: [__m256i; 4]) -> __m256i {
    let by_row = load(&const { twice([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]) });
    let bytes = _mm256_packs_epi16(_mm256_packs_epi32(a, b), _mm256_packs_epi32(c, d));
    _mm256_shuffle_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), by_row)
}
