//! CRC-32 as zlib computes it: the checksum of every recio format.

use std::mem::MaybeUninit;

#[inline]
pub fn checksum(bytes: &[u8]) -> u32 {
    // It starts up slowly, but only it uses Arm's carry-less multiplication.
    #[cfg(not(target_arch = "x86_64"))]
    if bytes.len() >= 4096 {
        return crc_fast::crc32_iso_hdlc(bytes);
    }
    crc32fast::hash(bytes)
}

/// Which bytes are wanted after a record, and so are worth prefetching.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Sequential,
    Random,
    /// Those at this address.
    Before(usize),
}

/// Fills `out`, which is as long as `bytes`, and returns their checksum.
#[inline]
pub fn copy_and_checksum(bytes: &[u8], out: &mut [MaybeUninit<u8>], _access: Access) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() > 1024
        && is_x86_feature_detected!("vpclmulqdq")
        && is_x86_feature_detected!("avx2")
    {
        // SAFETY: the processor has both features.
        return unsafe { x86::copy_and_checksum(bytes, out, _access) };
    }
    // Reading the copy would wait for its stores.
    out.write_copy_of_slice(bytes);
    checksum(bytes)
}

/// A copy waits for memory and a checksum for the multiplier, so one loop does both in the time of
/// one. No library offers that.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::{MaybeUninit, transmute};

    use super::Access;

    const BLOCK: usize = 128;
    /// x^1056 and x^992 modulo the polynomial, reflected. They move a remainder on by one block.
    const FACTORS: [i64; 2] = [0x1_e88e_f372, 0x1_4a7f_e880];
    /// How many bytes ahead memory is asked for.
    const LEAD: usize = 2048;

    #[target_feature(enable = "avx2,vpclmulqdq")]
    pub fn copy_and_checksum(bytes: &[u8], out: &mut [MaybeUninit<u8>], access: Access) -> u32 {
        assert!(bytes.len() == out.len() && bytes.len() >= BLOCK);
        let end = bytes.as_ptr_range().end.addr();
        // Where prefetching goes on from the end.
        let sequel = match access {
            Access::Sequential => end,
            Access::Random => bytes.as_ptr().addr(),
            Access::Before(next) => next,
        };
        if access != Access::Sequential {
            for line in bytes[..LEAD.min(bytes.len())].chunks(64) {
                _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast());
            }
        }
        let ((blocks, tail), (outs, out_tail)) = (bytes.as_chunks(), out.as_chunks_mut());
        let factors = _mm256_broadcastsi128_si256(_mm_set_epi64x(FACTORS[1], FACTORS[0]));
        let mut remainder = copy(&blocks[0], &mut outs[0]);
        remainder[0] = _mm256_xor_si256(remainder[0], _mm256_set_epi32(0, 0, 0, 0, 0, 0, 0, -1));
        for (block, out) in blocks.iter().zip(outs).skip(1) {
            let ahead = block
                .as_ptr()
                .map_addr(|at| match (at + LEAD).checked_sub(end) {
                    Some(beyond) => sequel.wrapping_add(beyond),
                    None => at + LEAD,
                });
            _mm_prefetch::<_MM_HINT_T0>(ahead.cast());
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(64).cast());
            for (part, next) in remainder.iter_mut().zip(copy(block, out)) {
                let low = _mm256_clmulepi64_epi128::<0x00>(*part, factors);
                let high = _mm256_clmulepi64_epi128::<0x11>(*part, factors);
                *part = _mm256_xor_si256(_mm256_xor_si256(next, low), high);
            }
        }
        // The remainder has the same checksum as all the blocks, once the initial value is left out.
        let mut hasher = crc32fast::Hasher::new_with_initial(u32::MAX);
        // SAFETY: any bits are valid bytes.
        hasher.update(&unsafe { transmute::<[__m256i; 4], [u8; BLOCK]>(remainder) });
        hasher.update(out_tail.write_copy_of_slice(tail));
        hasher.finalize()
    }

    #[target_feature(enable = "avx2")]
    #[inline]
    fn copy(block: &[u8; BLOCK], out: &mut [MaybeUninit<u8>; BLOCK]) -> [__m256i; 4] {
        // SAFETY: any bytes are valid vectors.
        let vectors = unsafe { transmute::<[u8; BLOCK], [__m256i; 4]>(*block) };
        // The compiler would move plain stores out of the loop, into a `memcpy` of their own.
        // SAFETY: they fill `out` exactly.
        unsafe {
            std::arch::asm!(
                "vmovdqu [{out}], {a}",
                "vmovdqu [{out} + 32], {b}",
                "vmovdqu [{out} + 64], {c}",
                "vmovdqu [{out} + 96], {d}",
                out = in(reg) out.as_mut_ptr(),
                a = in(ymm_reg) vectors[0],
                b = in(ymm_reg) vectors[1],
                c = in(ymm_reg) vectors[2],
                d = in(ymm_reg) vectors[3],
                options(nostack, preserves_flags),
            );
        }
        vectors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksum_is_zlibs() {
        assert_eq!(checksum(b"123456789"), 0xcbf4_3926);
    }

    #[test]
    fn a_copy_has_the_same_bytes_and_checksum_at_every_length() {
        let all = Vec::from_iter((0..70_000_u32).map(|n| (n.wrapping_mul(n) >> 5) as u8));
        for len in (0..1400).chain([4095, 4096, 65_537]) {
            for access in [Access::Sequential, Access::Random, Access::Before(0)] {
                let (bytes, mut out) = (&all[len % 7..][..len], vec![MaybeUninit::new(0); len]);
                assert_eq!(copy_and_checksum(bytes, &mut out, access), checksum(bytes));
                // SAFETY: it was made of zeros.
                assert_eq!(unsafe { out.assume_init_ref() }, bytes);
            }
        }
    }
}
