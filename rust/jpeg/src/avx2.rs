//! AVX2 twins of the functions in `scan`, `idct` and `color`, with the same results to the bit.

use std::arch::x86_64::*;

use crate::color::CHUNK;
use crate::huffman::Block;
use crate::idct::{self, Batch, COLUMN_SHIFT, EVEN, ODD, ROW_SHIFT, Target, ZIGZAG};
use crate::scan;

#[target_feature(enable = "avx2,bmi1,bmi2")]
pub(crate) fn run<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[inline(never)]
#[target_feature(enable = "bmi1,bmi2,movbe,popcnt")]
pub(crate) fn run_scalar<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// An array of `$body` for each index. Unlike a loop, it is sure to be unrolled.
macro_rules! unroll {
    ($name:ident in [$($index:literal)*] => $body:expr) => {
        [$({ let $name: usize = $index; $body }),*]
    };
}

#[inline]
#[target_feature(enable = "avx2")]
fn load(bytes: &[u8]) -> __m256i {
    // SAFETY: the slice is checked to hold 32 bytes, and the load needs no alignment.
    unsafe { _mm256_loadu_si256(bytes[..32].as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn load_words(words: &[i16]) -> __m128i {
    // SAFETY: the slice is checked to hold 16 bytes, and the load needs no alignment.
    unsafe { _mm_loadu_si128(words[..8].as_ptr().cast()) }
}

#[inline]
#[target_feature(enable = "avx2")]
fn to_bytes(vector: __m256i) -> [u8; 32] {
    // SAFETY: the sizes are equal, and any bits are valid bytes.
    unsafe { std::mem::transmute(vector) }
}

/// Weights for `_mm256_madd_epi16`.
#[inline]
#[target_feature(enable = "avx2")]
fn weights(first: i16, second: i16) -> __m256i {
    _mm256_set1_epi32(i32::from(second) << 16 | i32::from(first as u16))
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn copy_plain(from: &[u8], to: &mut [u8]) -> usize {
    let mut copied = 0;
    for (from, to) in from.as_chunks::<64>().0.iter().zip(to.as_chunks_mut().0) {
        *to = *from;
        let [low, high] = unroll!(half in [0 32] => {
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(load(&from[half..]), _mm256_set1_epi8(-1))) as u32
        });
        if low | high != 0 {
            return copied + (u64::from(high) << 32 | u64::from(low)).trailing_zeros() as usize;
        }
        copied += 64;
    }
    copied + scan::copy_plain(&from[copied..], &mut to[copied..])
}

/// The inputs that a pass multiplies side by side.
const PAIRS: [[usize; 2]; 4] = [[0, 4], [2, 6], [1, 3], [5, 7]];

/// For each pair of rows and each half of the columns, the shuffle that picks their coefficients,
/// interleaved, out of each eighth of a zigzag block. `None` where that eighth has none.
const UNZIGZAG: [[Option<[u8; 32]>; 8]; 8] = {
    let mut shuffles = [[None; 8]; 8];
    let mut i = 0;
    while i < 64 {
        let (vector, word) = (i / 8, i % 8);
        let from = ZIGZAG[PAIRS[vector / 2][word % 2]][vector % 2 * 4 + word / 2];
        let slot = &mut shuffles[vector][from as usize / 8];
        let mut shuffle = if let Some(shuffle) = *slot {
            shuffle
        } else {
            [0x80; 32]
        };
        let mut byte = 0;
        while byte < 4 {
            shuffle[byte / 2 * 16 + 2 * word + byte % 2] = from % 8 * 2 + byte as u8 % 2;
            byte += 1;
        }
        *slot = Some(shuffle);
        i += 1;
    }
    shuffles
};

/// Takes two blocks at a time, one in each half of the vectors.
#[target_feature(enable = "avx2")]
pub(crate) fn transform(batch: &Batch, plane: &mut [u8]) {
    if batch.side == 1 {
        return idct::transform(batch, plane);
    }
    for pair in batch.targets.chunks(2) {
        let pair = [pair[0], pair[pair.len() - 1]];
        let [a, b, c, d] = samples(
            &batch.blocks[pair[0].block],
            &batch.blocks[pair[1].block],
            batch.quantizer,
        );
        match batch.side {
            8 => write::<8>(&[a, b, c, d], pair, batch.stride, plane),
            4 => write::<4>(&[halve(a, b), halve(c, d)], pair, batch.stride, plane),
            _ => write::<2>(
                &[halve(halve(a, b), halve(c, d))],
                pair,
                batch.stride,
                plane,
            ),
        }
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn write<const SIDE: usize>(rows: &[__m256i], pair: [Target; 2], stride: usize, plane: &mut [u8]) {
    // A narrow stride lets the compiler prove that one bounds check covers a block.
    let stride = stride as u32 as usize;
    unroll!(half in [0 1] => {
        let out = &mut plane[pair[half].offset..][..(SIDE - 1) * stride + SIDE];
        unroll!(y in [0 1 2 3 4 5 6 7] => if y < SIDE {
            let row = &to_bytes(rows[y / 2])[16 * half + 8 * (y % 2)..][..SIDE];
            out[y * stride..][..SIDE].copy_from_slice(row);
        });
    });
}

/// Makes two rows of four. Each half of a vector holds two rows, 8 bytes apart.
#[inline]
#[target_feature(enable = "avx2")]
fn halve(upper: __m256i, lower: __m256i) -> __m256i {
    let down = _mm256_avg_epu8(
        _mm256_unpacklo_epi64(upper, lower),
        _mm256_unpackhi_epi64(upper, lower),
    );
    let means = _mm256_srli_epi16::<1>(_mm256_maddubs_epi16(down, _mm256_set1_epi8(1)));
    _mm256_shuffle_epi32::<0b01_01_00_00>(_mm256_packus_epi16(means, means))
}

/// The samples of two blocks. Vector `i` has rows `2i` and `2i + 1`.
#[inline]
#[target_feature(enable = "avx2")]
fn samples(Block(low): &Block, Block(high): &Block, quantizer: &[i16; 64]) -> [__m256i; 4] {
    let eighths = unroll!(i in [0 1 2 3 4 5 6 7] => _mm256_mullo_epi16(
        _mm256_set_m128i(load_words(&high[8 * i..]), load_words(&low[8 * i..])),
        _mm256_broadcastsi128_si256(load_words(&quantizer[8 * i..])),
    ));
    let inputs = unroll!(vector in [0 1 2 3 4 5 6 7] => {
        let mut picked = _mm256_setzero_si256();
        unroll!(i in [0 1 2 3 4 5 6 7] => if let Some(shuffle) = &UNZIGZAG[vector][i] {
            picked = _mm256_or_si256(picked, _mm256_shuffle_epi8(eighths[i], load(shuffle)));
        });
        picked
    });
    let left = pass::<COLUMN_SHIFT>(unroll!(i in [0 2 4 6] => inputs[i]));
    let right = pass::<COLUMN_SHIFT>(unroll!(i in [1 3 5 7] => inputs[i]));

    // Each row, as its four pairs of inputs. Transposing those readies four rows for a pass.
    let pair_up = load(&const { twice([0, 1, 8, 9, 4, 5, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15]) });
    let rows = unroll!(y in [0 1 2 3 4 5 6 7] => _mm256_shuffle_epi8(_mm256_packs_epi32(left[y], right[y]), pair_up));
    let top = pass::<ROW_SHIFT>(transpose(unroll!(y in [0 1 2 3] => rows[y])));
    let bottom = pass::<ROW_SHIFT>(transpose(unroll!(y in [4 5 6 7] => rows[y])));

    let [a, b] = to_rows(top);
    let [c, d] = to_rows(bottom);
    [a, b, c, d]
}

const fn twice(half: [u8; 16]) -> [u8; 32] {
    let mut both = [0; 32];
    let (low, high) = both.split_at_mut(16);
    low.copy_from_slice(&half);
    high.copy_from_slice(&half);
    both
}

/// Four transforms in each half, of inputs that are interleaved as in `PAIRS`.
#[inline]
#[target_feature(enable = "avx2")]
fn pass<const SHIFT: i32>(pairs: [__m256i; 4]) -> [__m256i; 8] {
    let rounding = _mm256_set1_epi32(1 << (SHIFT - 1));
    let outer = unroll!(i in [0 1] => _mm256_add_epi32(_mm256_madd_epi16(pairs[0], weights(EVEN[i][0], EVEN[i][1])), rounding));
    let inner = unroll!(i in [0 1] => _mm256_madd_epi16(pairs[1], weights(EVEN[i][2], EVEN[i][3])));
    let even = [
        _mm256_add_epi32(outer[0], inner[0]),
        _mm256_add_epi32(outer[1], inner[1]),
        _mm256_sub_epi32(outer[1], inner[1]),
        _mm256_sub_epi32(outer[0], inner[0]),
    ];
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

/// Turns eight columns of four values into four rows of samples.
#[inline]
#[target_feature(enable = "avx2")]
fn to_rows(columns: [__m256i; 8]) -> [__m256i; 2] {
    let by_row = load(&const { twice([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]) });
    let [left, right] = unroll!(x in [0 4] => {
        let bytes = _mm256_packs_epi16(
            _mm256_packs_epi32(columns[x], columns[x + 1]),
            _mm256_packs_epi32(columns[x + 2], columns[x + 3]),
        );
        _mm256_shuffle_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), by_row)
    });
    [
        _mm256_unpacklo_epi32(left, right),
        _mm256_unpackhi_epi32(left, right),
    ]
}

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn double(near: &[u8], far: &[u8], biases: [u16; 2], out: &mut [u8]) {
    // Each sample twice, beside its left neighbour and then beside its right one.
    let (three, nine) = (_mm256_set1_epi16(0x0301), _mm256_set1_epi16(0x0903));
    let spread = unroll!(side in [0 1] => load(&SPREAD[side]));
    let biases = weights(biases[0] as i16, biases[1] as i16);
    for (i, out) in out.as_chunks_mut::<CHUNK>().0.iter_mut().enumerate() {
        let [near, far] = unroll!(row in [0 1] => {
            _mm256_permute4x64_epi64::<0b10_01_01_00>(load(&[near, far][row][i * CHUNK / 2..]))
        });
        let [low, high] = unroll!(side in [0 1] => {
            let near = _mm256_maddubs_epi16(_mm256_shuffle_epi8(near, spread[side]), nine);
            let far = _mm256_maddubs_epi16(_mm256_shuffle_epi8(far, spread[side]), three);
            _mm256_srli_epi16::<4>(_mm256_add_epi16(_mm256_add_epi16(near, far), biases))
        });
        *out = to_bytes(_mm256_packus_epi16(low, high));
    }
}

/// The farther and the nearer sample of each of 16 pixels.
const SPREAD: [[u8; 32]; 2] = [
    twice([0, 1, 2, 1, 1, 2, 3, 2, 2, 3, 4, 3, 3, 4, 5, 4]),
    twice([4, 5, 6, 5, 5, 6, 7, 6, 6, 7, 8, 7, 7, 8, 9, 8]),
];

/// For each third of 16 packed pixels, the shuffle that places each channel in it. A channel holds
/// its even pixels, then its odd ones.
const INTERLEAVE: [[[u8; 32]; 3]; 3] = {
    let mut shuffles = [[[0x80; 32]; 3]; 3];
    let mut byte = 0;
    while byte < 48 {
        let (shuffle, pixel) = (&mut shuffles[byte / 16][byte % 3], byte as u8 / 3);
        shuffle[byte % 16] = pixel / 2 + pixel % 2 * 8;
        shuffle[byte % 16 + 16] = shuffle[byte % 16];
        byte += 1;
    }
    shuffles
};

#[inline]
#[target_feature(enable = "avx2")]
pub(crate) fn to_rgb(rows: [&[u8]; 3], out: &mut [u8]) {
    let [luma, cb, cr] = unroll!(i in [0 1 2] => rows[i].as_chunks::<CHUNK>().0);
    let out = out.as_chunks_mut::<CHUNK>().0.as_chunks_mut::<3>().0;
    for (((out, luma), cb), cr) in out.iter_mut().zip(luma).zip(cb).zip(cr) {
        let samples = [load(luma), load(cb), load(cr)];
        let even =
            convert(unroll!(i in [0 1 2] => _mm256_and_si256(samples[i], _mm256_set1_epi16(255))));
        let odd = convert(unroll!(i in [0 1 2] => _mm256_srli_epi16::<8>(samples[i])));
        let channels = unroll!(i in [0 1 2] => _mm256_packus_epi16(even[i], odd[i]));
        let [a, b, c] = unroll!(third in [0 1 2] => {
            let [r, g, b] = unroll!(i in [0 1 2] => _mm256_shuffle_epi8(channels[i], load(&INTERLEAVE[third][i])));
            _mm256_or_si256(_mm256_or_si256(r, g), b)
        });
        out[0] = to_bytes(_mm256_permute2x128_si256::<0x20>(a, b));
        out[1] = to_bytes(_mm256_permute2x128_si256::<0x30>(c, a));
        out[2] = to_bytes(_mm256_permute2x128_si256::<0x31>(b, c));
    }
}

/// YCbCr to RGB in 16 bits. Whole multiples of 2^16 are taken out of the factors, and added apart.
#[inline]
#[target_feature(enable = "avx2")]
fn convert([luma, cb, cr]: [__m256i; 3]) -> [__m256i; 3] {
    let cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
    let cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
    let red = _mm256_add_epi16(_mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13173)), cr);
    let blue = _mm256_add_epi16(_mm256_mulhrs_epi16(cb, _mm256_set1_epi16(25297)), cb);
    let [low, high] = unroll!(i in [0 1] => {
        let both = [_mm256_unpacklo_epi16(cb, cr), _mm256_unpackhi_epi16(cb, cr)][i];
        let sum = _mm256_madd_epi16(both, weights(-22554, 18734));
        _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)))
    });
    let green = _mm256_sub_epi16(_mm256_packs_epi32(low, high), cr);
    unroll!(i in [0 1 2] => _mm256_add_epi16(luma, [red, green, blue][i]))
}
