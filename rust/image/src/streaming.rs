//! Stores that bypass the caches.
//!
//! A plain store first reads its line from memory, and evicts the decoder's data. A batch is far
//! larger than a core's cache and is read by another thread or a GPU, so it gains nothing by that.

#![allow(unsafe_code)]

use std::arch::x86_64::*;

/// The floats in a cache line.
const LINE: usize = 16;

/// Writes `value * scale + bias` for each plane, one after another, until `out` is full.
///
/// Returns false, and writes nothing, unless there is AVX2 and each plane fills whole cache lines.
pub(crate) fn scale(planes: [&[u8]; 3], scale: [f32; 3], bias: [f32; 3], out: &mut [f32]) -> bool {
    let is_possible = recio_vectors::level().as_avx2().is_some()
        && planes[0].len().is_multiple_of(LINE)
        && out.as_ptr().addr().is_multiple_of(4 * LINE);
    if is_possible {
        // SAFETY: the processor has AVX2, and each plane's place in `out` is aligned.
        unsafe { scale_aligned(planes, scale, bias, out) };
    }
    is_possible
}

/// # Safety
/// `out` starts at a cache line, and a plane's length is a multiple of [`LINE`].
#[target_feature(enable = "avx2")]
unsafe fn scale_aligned(planes: [&[u8]; 3], scale: [f32; 3], bias: [f32; 3], out: &mut [f32]) {
    for (channel, out) in out.chunks_exact_mut(planes[0].len()).enumerate() {
        let (scale, bias) = (
            _mm256_set1_ps(scale[channel]),
            _mm256_set1_ps(bias[channel]),
        );
        let lines = planes[channel].as_chunks::<LINE>().0;
        for (line, out) in lines.iter().zip(out.as_chunks_mut::<LINE>().0) {
            for (&bytes, out) in line.as_chunks().0.iter().zip(out.chunks_exact_mut(8)) {
                let values = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(bytes)));
                let floats = _mm256_add_ps(_mm256_mul_ps(_mm256_cvtepi32_ps(values), scale), bias);
                // SAFETY: `out` is 8 aligned floats, and the fence comes before any other access.
                unsafe { _mm256_stream_ps(out.as_mut_ptr(), floats) };
            }
        }
    }
    _mm_sfence();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_writes_what_plain_arithmetic_gives_or_nothing() {
        let planes = [3, 5, 7].map(|step| Vec::from_iter((0..320).map(|n| (n * step) as u8)));
        let (factors, bias) = ([0.017, 1.0, -0.3], [-2.1, 0.0, 9.5]);
        let mut memory = vec![-1.0; 1000];
        let start = memory.as_ptr().align_offset(4 * LINE);
        for (skipped, area, fits) in [(1, 320, false), (0, 312, false), (0, 320, true)] {
            let out = &mut memory[start + skipped..][..3 * area];
            let planes = planes.each_ref().map(|plane| &plane[..area]);
            let is_written = scale(planes, factors, bias, out);
            assert_eq!(
                is_written,
                fits && recio_vectors::level().as_avx2().is_some()
            );
            for (at, &found) in out.iter().enumerate() {
                let value = f32::from(planes[at / area][at % area]);
                let expected = value * factors[at / area] + bias[at / area];
                assert_eq!(found, if is_written { expected } else { -1.0 });
            }
        }
    }
}
