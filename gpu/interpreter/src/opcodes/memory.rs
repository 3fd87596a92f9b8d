//! Loads, stores and atomic operations.

use self::{Access::*, Part::*};
use crate::math::{
    float::{max, max64, min, min64},
    narrow::{F16, bf16_value, nearest_bf16},
};

/// The part of a register that a load of one or two bytes writes, or a store reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    LowHalf,
    HighHalf,
}

/// Computes the new value in memory from the old one and the operands, all zero-extended.
pub type Update = fn(u64, [u64; 2]) -> u64;

#[derive(Clone, Copy)]
pub enum Access {
    Load(Part),
    SignedLoad(Part),
    Store(Part),
    /// The number of operands, and the update.
    Atomic(u8, Update),
    /// Accesses two elements, whose offsets count in this many elements.
    LoadTwo(u8),
    StoreTwo(u8),
    /// These three move words between lanes, and access no memory.
    Swizzle,
    Permute,
    BackwardPermute,
    /// Writes back or invalidates a cache.
    Fence,
    /// Read a counter that runs at the shader's clock rate, and one that runs at 100 MHz.
    Cycles,
    Ticks,
}

pub struct MemoryOp {
    pub number: u8,
    /// The name without the encoding's prefix.
    pub name: &'static str,
    /// The size of one access.
    pub bytes: u8,
    pub access: Access,
}

impl MemoryOp {
    pub fn words(&self) -> u8 {
        self.bytes.div_ceil(4)
    }
}

macro_rules! table {
    ($($number:literal $name:ident $bytes:literal $access:expr;)*) => {
        &[$(MemoryOp { number: $number, name: stringify!($name), bytes: $bytes, access: $access }),*]
    };
}

fn singles(a: u64, b: u64, combine: fn(f32, f32) -> f32) -> u64 {
    combine(f32::from_bits(a as u32), f32::from_bits(b as u32)).to_bits().into()
}

fn doubles(a: u64, b: u64, combine: fn(f64, f64) -> f64) -> u64 {
    combine(f64::from_bits(a), f64::from_bits(b)).to_bits()
}

fn add_pairs(a: u64, b: u64, add: fn(u32, u32) -> u32) -> u64 {
    (add(a as u32, b as u32) | add(a as u32 >> 16, b as u32 >> 16) << 16).into()
}

const SWAP: Access = Atomic(1, |_, [new, _]| new);
const ADD: Access = Atomic(1, |old, [a, _]| old.wrapping_add(a));
const SUBTRACT: Access = Atomic(1, |old, [a, _]| old.wrapping_sub(a));
const SUBTRACT_FROM: Access = Atomic(1, |old, [a, _]| a.wrapping_sub(old));
const INCREMENT: Access = Atomic(1, |old, [most, _]| if old >= most { 0 } else { old + 1 });
const DECREMENT: Access = Atomic(1, |old, [most, _]| old.wrapping_sub(1).min(most));
const MIN_I32: Access = Atomic(1, |old, [a, _]| (old as i32).min(a as i32) as u64);
const MAX_I32: Access = Atomic(1, |old, [a, _]| (old as i32).max(a as i32) as u64);
const MIN_I64: Access = Atomic(1, |old, [a, _]| (old as i64).min(a as i64) as u64);
const MAX_I64: Access = Atomic(1, |old, [a, _]| (old as i64).max(a as i64) as u64);
const MIN: Access = Atomic(1, |old, [a, _]| old.min(a));
const MAX: Access = Atomic(1, |old, [a, _]| old.max(a));
const AND: Access = Atomic(1, |old, [a, _]| old & a);
const OR: Access = Atomic(1, |old, [a, _]| old | a);
const XOR: Access = Atomic(1, |old, [a, _]| old ^ a);
const MASK_OR: Access = Atomic(2, |old, [mask, bits]| old & !mask | bits);
const COMPARE_SWAP: Access = Atomic(2, |old, [new, wanted]| if old == wanted { new } else { old });
const COMPARE_STORE: Access = Atomic(2, |old, [wanted, new]| if old == wanted { new } else { old });
const ADD_F32: Access = Atomic(1, |old, [a, _]| singles(old, a, |old, a| old + a));
const MIN_F32: Access = Atomic(1, |old, [a, _]| singles(old, a, min));
const MAX_F32: Access = Atomic(1, |old, [a, _]| singles(old, a, max));
const ADD_F64: Access = Atomic(1, |old, [a, _]| doubles(old, a, |old, a| old + a));
const MIN_F64: Access = Atomic(1, |old, [a, _]| doubles(old, a, min64));
const MAX_F64: Access = Atomic(1, |old, [a, _]| doubles(old, a, max64));
const ADD_F16: Access =
    Atomic(1, |old, [a, _]| add_pairs(old, a, |old, a| F16.nearest(F16.value(old) + F16.value(a))));
const ADD_BF16: Access = Atomic(1, |old, [a, _]| {
    add_pairs(old, a, |old, a| nearest_bf16(bf16_value(old) + bf16_value(a)))
});

/// The flat, global, scratch and buffer encodings.
pub static VECTOR: &[MemoryOp] = table! {
    16 load_ubyte 1 Load(Whole);
    17 load_sbyte 1 SignedLoad(Whole);
    18 load_ushort 2 Load(Whole);
    19 load_sshort 2 SignedLoad(Whole);
    20 load_dword 4 Load(Whole);
    21 load_dwordx2 8 Load(Whole);
    22 load_dwordx3 12 Load(Whole);
    23 load_dwordx4 16 Load(Whole);
    24 store_byte 1 Store(Whole);
    25 store_byte_d16_hi 1 Store(HighHalf);
    26 store_short 2 Store(Whole);
    27 store_short_d16_hi 2 Store(HighHalf);
    28 store_dword 4 Store(Whole);
    29 store_dwordx2 8 Store(Whole);
    30 store_dwordx3 12 Store(Whole);
    31 store_dwordx4 16 Store(Whole);
    32 load_ubyte_d16 1 Load(LowHalf);
    33 load_ubyte_d16_hi 1 Load(HighHalf);
    34 load_sbyte_d16 1 SignedLoad(LowHalf);
    35 load_sbyte_d16_hi 1 SignedLoad(HighHalf);
    36 load_short_d16 2 Load(LowHalf);
    37 load_short_d16_hi 2 Load(HighHalf);
    64 atomic_swap 4 SWAP;              96 atomic_swap_x2 8 SWAP;
    65 atomic_cmpswap 4 COMPARE_SWAP;   97 atomic_cmpswap_x2 8 COMPARE_SWAP;
    66 atomic_add 4 ADD;                98 atomic_add_x2 8 ADD;
    67 atomic_sub 4 SUBTRACT;           99 atomic_sub_x2 8 SUBTRACT;
    68 atomic_smin 4 MIN_I32;           100 atomic_smin_x2 8 MIN_I64;
    69 atomic_umin 4 MIN;               101 atomic_umin_x2 8 MIN;
    70 atomic_smax 4 MAX_I32;           102 atomic_smax_x2 8 MAX_I64;
    71 atomic_umax 4 MAX;               103 atomic_umax_x2 8 MAX;
    72 atomic_and 4 AND;                104 atomic_and_x2 8 AND;
    73 atomic_or 4 OR;                  105 atomic_or_x2 8 OR;
    74 atomic_xor 4 XOR;                106 atomic_xor_x2 8 XOR;
    75 atomic_inc 4 INCREMENT;          107 atomic_inc_x2 8 INCREMENT;
    76 atomic_dec 4 DECREMENT;          108 atomic_dec_x2 8 DECREMENT;
    77 atomic_add_f32 4 ADD_F32;        79 atomic_add_f64 8 ADD_F64;
    78 atomic_pk_add_f16 4 ADD_F16;     80 atomic_min_f64 8 MIN_F64;
    82 atomic_pk_add_bf16 4 ADD_BF16;   81 atomic_max_f64 8 MAX_F64;
};

/// The buffer encoding's cache operations on gfx90a, and on later chips.
pub static GFX90A_CACHES: &[MemoryOp] = table! {
    40 wbl2 0 Fence;
    41 invl2 0 Fence;
    62 wbinvl1 0 Fence;
    63 wbinvl1_vol 0 Fence;
};
pub static CACHES: &[MemoryOp] = table! {
    40 wbl2 0 Fence;
    41 inv 0 Fence;
};

/// An atomic operation returns the old value if its name has `rtn`.
pub static LDS: &[MemoryOp] = table! {
    13 write_b32 4 Store(Whole);
    14 write2_b32 4 StoreTwo(1);
    15 write2st64_b32 4 StoreTwo(64);
    30 write_b8 1 Store(Whole);
    31 write_b16 2 Store(Whole);
    77 write_b64 8 Store(Whole);
    78 write2_b64 8 StoreTwo(1);
    79 write2st64_b64 8 StoreTwo(64);
    84 write_b8_d16_hi 1 Store(HighHalf);
    85 write_b16_d16_hi 2 Store(HighHalf);
    222 write_b96 12 Store(Whole);
    223 write_b128 16 Store(Whole);
    54 read_b32 4 Load(Whole);
    55 read2_b32 4 LoadTwo(1);
    56 read2st64_b32 4 LoadTwo(64);
    57 read_i8 1 SignedLoad(Whole);
    58 read_u8 1 Load(Whole);
    59 read_i16 2 SignedLoad(Whole);
    60 read_u16 2 Load(Whole);
    86 read_u8_d16 1 Load(LowHalf);
    87 read_u8_d16_hi 1 Load(HighHalf);
    88 read_i8_d16 1 SignedLoad(LowHalf);
    89 read_i8_d16_hi 1 SignedLoad(HighHalf);
    90 read_u16_d16 2 Load(LowHalf);
    91 read_u16_d16_hi 2 Load(HighHalf);
    118 read_b64 8 Load(Whole);
    119 read2_b64 8 LoadTwo(1);
    120 read2st64_b64 8 LoadTwo(64);
    254 read_b96 12 Load(Whole);
    255 read_b128 16 Load(Whole);
    61 swizzle_b32 4 Swizzle;
    62 permute_b32 4 Permute;
    63 bpermute_b32 4 BackwardPermute;
    0 add_u32 4 ADD;                32 add_rtn_u32 4 ADD;
    1 sub_u32 4 SUBTRACT;           33 sub_rtn_u32 4 SUBTRACT;
    2 rsub_u32 4 SUBTRACT_FROM;     34 rsub_rtn_u32 4 SUBTRACT_FROM;
    3 inc_u32 4 INCREMENT;          35 inc_rtn_u32 4 INCREMENT;
    4 dec_u32 4 DECREMENT;          36 dec_rtn_u32 4 DECREMENT;
    5 min_i32 4 MIN_I32;            37 min_rtn_i32 4 MIN_I32;
    6 max_i32 4 MAX_I32;            38 max_rtn_i32 4 MAX_I32;
    7 min_u32 4 MIN;                39 min_rtn_u32 4 MIN;
    8 max_u32 4 MAX;                40 max_rtn_u32 4 MAX;
    9 and_b32 4 AND;                41 and_rtn_b32 4 AND;
    10 or_b32 4 OR;                 42 or_rtn_b32 4 OR;
    11 xor_b32 4 XOR;               43 xor_rtn_b32 4 XOR;
    12 mskor_b32 4 MASK_OR;         44 mskor_rtn_b32 4 MASK_OR;
    16 cmpst_b32 4 COMPARE_STORE;   48 cmpst_rtn_b32 4 COMPARE_STORE;
    18 min_f32 4 MIN_F32;           50 min_rtn_f32 4 MIN_F32;
    19 max_f32 4 MAX_F32;           51 max_rtn_f32 4 MAX_F32;
    21 add_f32 4 ADD_F32;           53 add_rtn_f32 4 ADD_F32;
    23 pk_add_f16 4 ADD_F16;        183 pk_add_rtn_f16 4 ADD_F16;
    24 pk_add_bf16 4 ADD_BF16;      184 pk_add_rtn_bf16 4 ADD_BF16;
    45 wrxchg_rtn_b32 4 SWAP;       109 wrxchg_rtn_b64 8 SWAP;
    64 add_u64 8 ADD;               96 add_rtn_u64 8 ADD;
    65 sub_u64 8 SUBTRACT;          97 sub_rtn_u64 8 SUBTRACT;
    66 rsub_u64 8 SUBTRACT_FROM;    98 rsub_rtn_u64 8 SUBTRACT_FROM;
    67 inc_u64 8 INCREMENT;         99 inc_rtn_u64 8 INCREMENT;
    68 dec_u64 8 DECREMENT;         100 dec_rtn_u64 8 DECREMENT;
    69 min_i64 8 MIN_I64;           101 min_rtn_i64 8 MIN_I64;
    70 max_i64 8 MAX_I64;           102 max_rtn_i64 8 MAX_I64;
    71 min_u64 8 MIN;               103 min_rtn_u64 8 MIN;
    72 max_u64 8 MAX;               104 max_rtn_u64 8 MAX;
    73 and_b64 8 AND;               105 and_rtn_b64 8 AND;
    74 or_b64 8 OR;                 106 or_rtn_b64 8 OR;
    75 xor_b64 8 XOR;               107 xor_rtn_b64 8 XOR;
    76 mskor_b64 8 MASK_OR;         108 mskor_rtn_b64 8 MASK_OR;
    80 cmpst_b64 8 COMPARE_STORE;   112 cmpst_rtn_b64 8 COMPARE_STORE;
    82 min_f64 8 MIN_F64;           114 min_rtn_f64 8 MIN_F64;
    83 max_f64 8 MAX_F64;           115 max_rtn_f64 8 MAX_F64;
    92 add_f64 8 ADD_F64;           124 add_rtn_f64 8 ADD_F64;
};

pub static SCALAR: &[MemoryOp] = table! {
    0 load_dword 4 Load(Whole);
    1 load_dwordx2 8 Load(Whole);
    2 load_dwordx4 16 Load(Whole);
    3 load_dwordx8 32 Load(Whole);
    4 load_dwordx16 64 Load(Whole);
    32 dcache_inv 0 Fence;
    33 dcache_wb 0 Fence;
    34 dcache_inv_vol 0 Fence;
    35 dcache_wb_vol 0 Fence;
    36 memtime 8 Cycles;
    37 memrealtime 8 Ticks;
};
