//! A vector register, and the operations on lane masks that a compiler does not vectorise.

use std::{
    arch::x86_64::*,
    mem,
    ops::{Deref, DerefMut},
};

pub const LANES: usize = 64;

/// One vector register: a word for each lane.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Row(pub [u32; LANES]);

impl Deref for Row {
    type Target = [u32; LANES];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for Row {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Eight lanes of `mask`, from lane `8 * part`, each in the sign bit of a word.
#[inline]
#[target_feature(enable = "avx2")]
fn signs(mask: u64, part: usize) -> __m256i {
    let word = _mm256_set1_epi32((mask >> (part / 4 * 32)) as i32);
    let first = _mm256_set1_epi32(part as i32 % 4 * 8);
    _mm256_sllv_epi32(
        word,
        _mm256_sub_epi32(_mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24), first),
    )
}

impl Row {
    pub const ZERO: Self = Self([0; LANES]);

    /// The lanes, eight at a time.
    #[inline(always)]
    pub fn parts(&self) -> &[__m256i; 8] {
        // SAFETY: both types are 256 bytes of plain data, and a row is the more aligned.
        unsafe { mem::transmute(self) }
    }

    #[inline(always)]
    pub fn parts_mut(&mut self) -> &mut [__m256i; 8] {
        // SAFETY: both types are 256 bytes of plain data, and a row is the more aligned.
        unsafe { mem::transmute(self) }
    }

    /// Replaces each word with what `change` makes of it.
    #[inline(always)]
    pub fn update(&mut self, change: impl Fn(u32) -> u32) {
        for word in &mut self.0 {
            *word = change(*word);
        }
    }

    /// Copies the lanes of `mask` from another row.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn blend(&mut self, from: &Row, mask: u64) {
        if mask == u64::MAX {
            *self = *from;
            return;
        }
        for part in 0..8 {
            let old = _mm256_castsi256_ps(self.parts()[part]);
            let new = _mm256_castsi256_ps(from.parts()[part]);
            let chosen = _mm256_blendv_ps(old, new, _mm256_castsi256_ps(signs(mask, part)));
            self.parts_mut()[part] = _mm256_castps_si256(chosen);
        }
    }

    /// Sets each lane's sign bit to its bit of `mask`. The other bits mean nothing.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn set_signs(&mut self, mask: u64) {
        for part in 0..8 {
            self.parts_mut()[part] = signs(mask, part);
        }
    }

    /// The mask of the lanes whose sign bit is set.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn signs(&self) -> u64 {
        let mut mask = 0;
        for part in 0..8 {
            let bits = _mm256_movemask_ps(_mm256_castsi256_ps(self.parts()[part]));
            mask |= (bits as u64) << (8 * part);
        }
        mask
    }

    /// The mask of the lanes whose word is from `least` to `most`.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn between(&self, least: u32, most: u32) -> u64 {
        let (least, most) = (_mm256_set1_epi32(least as i32), _mm256_set1_epi32(most as i32));
        let mut mask = 0;
        for part in 0..8 {
            let words = self.parts()[part];
            let clamped = _mm256_min_epu32(_mm256_max_epu32(words, least), most);
            let bits = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(words, clamped)));
            mask |= (bits as u64) << (8 * part);
        }
        mask
    }

    /// Converts the low half of each word from f16 to f32.
    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    pub fn widen_halves(&mut self) {
        for part in self.parts_mut() {
            let low = _mm256_and_si256(*part, _mm256_set1_epi32(0xffff));
            let halves =
                _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256::<1>(low));
            *part = _mm256_castps_si256(_mm256_cvtph_ps(halves));
        }
    }

    /// Rounds each word from f32 to f16.
    #[inline]
    #[target_feature(enable = "avx2,f16c")]
    pub fn narrow_to_halves(&mut self) {
        for part in self.parts_mut() {
            let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_castsi256_ps(*part));
            *part = _mm256_cvtepu16_epi32(halves);
        }
    }
}

/// The lanes of a mask, from the lowest.
pub struct Active(pub u64);

impl Iterator for Active {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lane = (self.0 != 0).then_some(self.0.trailing_zeros() as usize % LANES)?;
        self.0 &= self.0 - 1;
        Some(lane)
    }
}
