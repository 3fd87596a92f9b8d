//! Loads and stores 16 bytes for each of all 64 lanes, which is how kernels move bulk data.
//!
//! A lane's four words belong to four registers, so eight lanes at a time are transposed.

use std::arch::x86_64::*;

use crate::{
    address_space::{load, store},
    lanes::Row,
};

/// Transposes the four words of four vectors, in each half.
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

/// Loads from the last lane to the first.
///
/// # Safety
/// The 16 bytes at `host` plus each offset must be readable.
#[target_feature(enable = "avx2")]
pub unsafe fn load_all(rows: &mut [Row; 4], host: *const u8, offsets: &Row) {
    // The CPU's own prefetcher follows only ascending addresses well.
    for lane in (0..offsets.len()).step_by(4) {
        _mm_prefetch::<_MM_HINT_T0>(host.wrapping_add(offsets[lane] as usize).cast());
    }
    for part in (0..8).rev() {
        let mut lanes = [_mm_setzero_si128(); 8];
        for lane in (0..8).rev() {
            // SAFETY: the caller meets this function's safety requirements.
            lanes[lane] = unsafe { load(host.wrapping_add(offsets[8 * part + lane] as usize)) };
        }
        let pair = |lane: usize| _mm256_set_m128i(lanes[lane + 4], lanes[lane]);
        let words = transpose([pair(0), pair(1), pair(2), pair(3)]);
        for word in 0..4 {
            rows[word].parts_mut()[part] = words[word];
        }
    }
}

/// Stores from the first lane to the last.
///
/// # Safety
/// The 16 bytes at `host` plus each offset must be writable.
#[target_feature(enable = "avx2")]
pub unsafe fn store_all(rows: &[Row; 4], host: *mut u8, offsets: &Row) {
    for part in 0..8 {
        let word = |index: usize| rows[index].parts()[part];
        let pairs = transpose([word(0), word(1), word(2), word(3)]);
        for lane in 0..8 {
            let pair = pairs[lane % 4];
            let value = if lane < 4 {
                _mm256_castsi256_si128(pair)
            } else {
                _mm256_extracti128_si256::<1>(pair)
            };
            // SAFETY: the caller meets this function's safety requirements.
            unsafe { store(host.wrapping_add(offsets[8 * part + lane] as usize), value) };
        }
    }
}
