//! Moves data between registers and host memory, for lanes whose addresses have been checked.
//!
//! Lanes are stored from the first and loaded from the last. So whoever sees a flag in the last bytes
//! of a cache line also sees the data before it. RCCL's LL128 protocol relies on that, since a GPU
//! accesses a line at once.

use std::{
    arch::x86_64::__m128i,
    mem::transmute,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst},
};

use super::quads;
use crate::{
    address_space::{load, store},
    lanes::{Active, LANES, Row},
    math::bits::join,
    opcodes::memory::Update,
};

/// What an instruction does with each lane's address. Registers are given by their first rows.
#[derive(Clone, Copy)]
pub enum Transfer {
    /// A load of one or two bytes is zero-extended.
    Load(usize),
    Store(usize),
    Atomic {
        update: Update,
        operands: [usize; 2],
        old: usize,
    },
}

/// Each lane of `lanes` accesses `bytes` at `host` plus its offset.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub host: *mut u8,
    pub offsets: &'a Row,
    pub lanes: u64,
    pub bytes: u8,
}

impl Target<'_> {
    #[inline(always)]
    pub fn pointer(&self, lane: usize) -> *mut u8 {
        self.host.wrapping_add(self.offsets[lane] as usize)
    }
}

/// A unit of memory that is accessed at once, and is `WORDS` registers wide.
trait Unit<const WORDS: usize>: Copy {
    fn to_words(self) -> [u32; WORDS];
    fn from_words(words: [u32; WORDS]) -> Self;
}

macro_rules! units {
    ($($type:ty, $words:literal: |$unit:ident| $to:expr, |$from_words:pat_param| $from:expr;)*) => {$(
        impl Unit<$words> for $type {
            #[inline(always)]
            fn to_words(self) -> [u32; $words] {
                let $unit = self;
                $to
            }

            #[inline(always)]
            fn from_words($from_words: [u32; $words]) -> Self {
                $from
            }
        }
    )*};
}

units! {
    u8, 1: |unit| [unit.into()], |[word]| word as u8;
    u16, 1: |unit| [unit.into()], |[word]| word as u16;
    u32, 1: |unit| [unit], |[word]| word;
    u64, 2: |unit| [unit as u32, (unit >> 32) as u32], |[low, high]| join(low, high);
    [u32; 3], 3: |unit| unit, |words| words;
}

impl Unit<4> for __m128i {
    #[inline(always)]
    fn to_words(self) -> [u32; 4] {
        // SAFETY: both types are 16 bytes of plain data.
        unsafe { transmute(self) }
    }

    #[inline(always)]
    fn from_words(words: [u32; 4]) -> Self {
        // SAFETY: both types are 16 bytes of plain data.
        unsafe { transmute(words) }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn load_units<T: Unit<WORDS>, const WORDS: usize>(rows: &mut [Row], from: Target<'_>) {
    let (rows, first) = (&mut rows[..WORDS], from.lanes.trailing_zeros() as usize % LANES);
    if from.lanes & !from.offsets.between(from.offsets[first], from.offsets[first]) == 0 {
        // SAFETY: the caller has checked the lane's address.
        let words = unsafe { load::<T>(from.pointer(first)) }.to_words();
        for word in 0..WORDS {
            rows[word].blend(&Row([words[word]; LANES]), from.lanes);
        }
        return;
    }
    if let (Ok(rows), u64::MAX) = (<&mut [Row; 4]>::try_from(&mut *rows), from.lanes) {
        // SAFETY: the caller has checked every lane's address.
        return unsafe { quads::load_all(rows, from.host, from.offsets) };
    }
    let mut load_lane = |lane: usize| {
        // SAFETY: the caller has checked the lane's address.
        let words = unsafe { load::<T>(from.pointer(lane)) }.to_words();
        for word in 0..WORDS {
            rows[word][lane] = words[word];
        }
    };
    if from.lanes == u64::MAX {
        for lane in (0..LANES).rev() {
            load_lane(lane);
        }
    } else {
        for mirrored in Active(from.lanes.reverse_bits()) {
            load_lane(LANES - 1 - mirrored);
        }
    }
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
unsafe fn store_units<T: Unit<WORDS>, const WORDS: usize>(rows: &[Row], to: Target<'_>) {
    let rows = &rows[..WORDS];
    if let (Ok(rows), u64::MAX) = (<&[Row; 4]>::try_from(rows), to.lanes) {
        // SAFETY: the caller has checked every lane's address.
        return unsafe { quads::store_all(rows, to.host, to.offsets) };
    }
    for lane in Active(to.lanes) {
        let mut words = [0; WORDS];
        for word in 0..WORDS {
            words[word] = rows[word][lane];
        }
        // SAFETY: the caller has checked the lane's address.
        unsafe { store(to.pointer(lane), T::from_words(words)) };
    }
}

/// Does the transfer, and returns whether it wrote to memory. An atomic operation that changes nothing
/// does not count.
///
/// # Safety
/// Every lane's bytes must be readable and writable, and aligned if the transfer is atomic.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
pub unsafe fn run(rows: &mut [Row], transfer: Transfer, target: Target<'_>) -> bool {
    macro_rules! by_size {
        ($function:ident, $rows:expr) => {
            match target.bytes {
                1 => $function::<u8, 1>($rows, target),
                2 => $function::<u16, 1>($rows, target),
                4 => $function::<u32, 1>($rows, target),
                8 => $function::<u64, 2>($rows, target),
                12 => $function::<[u32; 3], 3>($rows, target),
                _ => $function::<__m128i, 4>($rows, target),
            }
        };
    }
    // SAFETY: the caller meets this function's safety requirements.
    unsafe {
        match transfer {
            Transfer::Load(first) => by_size!(load_units, &mut rows[first..]),
            Transfer::Store(first) => by_size!(store_units, &rows[first..]),
            Transfer::Atomic { update, operands, old } => {
                return atomic(rows, update, operands, old, target);
            }
        }
    }
    matches!(transfer, Transfer::Store(_))
}

unsafe fn atomic(
    rows: &mut [Row],
    update: Update,
    operands: [usize; 2],
    old: usize,
    target: Target<'_>,
) -> bool {
    let (is_wide, mut has_changed) = (target.bytes == 8, false);
    for lane in Active(target.lanes) {
        let operands = operands
            .map(|row| join(rows[row][lane], if is_wide { rows[row + 1][lane] } else { 0 }));
        let pointer = target.pointer(lane);
        let before = if is_wide {
            // SAFETY: the caller has checked the address and its alignment.
            let cell = unsafe { AtomicU64::from_ptr(pointer.cast()) };
            cell.update(SeqCst, SeqCst, |old| update(old, operands))
        } else {
            // SAFETY: the caller has checked the address and its alignment.
            let cell = unsafe { AtomicU32::from_ptr(pointer.cast()) };
            cell.update(SeqCst, SeqCst, |old| update(old.into(), operands) as u32).into()
        };
        has_changed |= (update(before, operands) ^ before) << (64 - 8 * target.bytes) != 0;
        rows[old][lane] = before as u32;
        if is_wide {
            rows[old + 1][lane] = (before >> 32) as u32;
        }
    }
    has_changed
}
