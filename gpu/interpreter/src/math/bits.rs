//! Operations on the bits and bytes of integers.

/// Sign-extends the low 24 bits.
#[inline(always)]
pub fn i24(value: i32) -> i32 {
    value << 8 >> 8
}

#[inline(always)]
pub fn u24(value: u32) -> u32 {
    value & 0xff_ffff
}

/// A mask of the low `count` bits, for a count below 32.
#[inline(always)]
pub fn low_bits(count: u32) -> u32 {
    !(u32::MAX << (count & 31))
}

#[inline(always)]
pub fn join(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
pub fn pack(low: u16, high: u16) -> u32 {
    u32::from(high) << 16 | u32::from(low)
}

/// `position` if `value` has a bit set, and otherwise -1.
#[inline(always)]
pub fn position_in(value: u64, position: u32) -> u32 {
    if value == 0 { u32::MAX } else { position }
}

#[inline(always)]
pub fn signed_field(value: i32, offset: u32, width: u32) -> i32 {
    let unused = 32 - (width & 31);
    if unused == 32 {
        0
    } else {
        (value >> (offset & 31)).wrapping_shl(unused).wrapping_shr(unused)
    }
}

#[inline(always)]
pub fn median<T: Ord + Copy>(a: T, b: T, c: T) -> T {
    a.min(b).max(a.max(b).min(c))
}

#[inline(always)]
pub fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    (sum, (partial < a) | (sum < partial))
}

#[inline(always)]
pub fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (a.wrapping_sub(b).wrapping_sub(borrow.into()), (a < b) | ((a == b) & borrow))
}

/// `v_perm_b32`. Selectors 0 to 7 choose a byte, 8 to 11 the sign of a half, 12 zero and the rest 0xff.
#[inline(always)]
pub fn permute_bytes(high: u32, low: u32, selectors: u32) -> u32 {
    let byte = |shift: u32| {
        let selector = selectors >> shift & 0xff;
        let chosen = if selector & 4 == 0 { low } else { high } >> ((selector & 3) << 3);
        let signed = if selector & 2 == 0 { low } else { high } << ((!selector & 1) << 4);
        let constant = if selector == 12 { 0 } else { 0xff };
        let other = if selector < 12 { (signed as i32 >> 31) as u32 } else { constant };
        (if selector < 8 { chosen } else { other } & 0xff) << shift
    };
    byte(0) | byte(8) | byte(16) | byte(24)
}

/// Sums what `term` makes of each pair of fields of `BITS` bits. The fields are passed in the high
/// bits of a word, so that a shift extends them either way.
#[inline(always)]
fn sum_fields<const BITS: u32>(a: u32, b: u32, term: impl Fn(u32, u32) -> i64) -> i64 {
    let mut sum = 0i64;
    for field in 0..32 / BITS {
        sum = sum.wrapping_add(term(a << (field * BITS), b << (field * BITS)));
    }
    sum
}

#[inline(always)]
pub fn signed_dot<const BITS: u32>(a: u32, b: u32, addend: i32) -> i64 {
    let field = |word: u32| i64::from(word as i32 >> (32 - BITS));
    sum_fields::<BITS>(a, b, |a, b| field(a).wrapping_mul(field(b))).wrapping_add(addend.into())
}

#[inline(always)]
pub fn unsigned_dot<const BITS: u32>(a: u32, b: u32, addend: u32) -> i64 {
    let field = |word: u32| i64::from(word >> (32 - BITS));
    sum_fields::<BITS>(a, b, |a, b| field(a).wrapping_mul(field(b))).wrapping_add(addend.into())
}

/// The sum of the absolute differences of the fields.
#[inline(always)]
pub fn differences<const BITS: u32>(a: u32, b: u32) -> u32 {
    sum_fields::<BITS>(a, b, |a, b| (a >> (32 - BITS)).abs_diff(b >> (32 - BITS)).into()) as u32
}

/// `v_bitop3`: each bit is the entry of `table` that the bits of `a`, `b` and `c` select.
#[inline(always)]
pub fn truth_table(a: u32, b: u32, c: u32, table: u32) -> u32 {
    let entry = |index: u32| (table >> index & 1).wrapping_neg();
    let choose = |by: u32, zero: u32, one: u32| by & one | !by & zero;
    let pair = |first| choose(c, entry(first), entry(first + 1));
    choose(a, choose(b, pair(0), pair(2)), choose(b, pair(4), pair(6)))
}

#[inline(always)]
pub fn saturate_i32(value: i64) -> i32 {
    value.clamp(i32::MIN.into(), i32::MAX.into()) as i32
}

#[inline(always)]
pub fn saturate_u32(value: i64) -> u32 {
    value.clamp(0, u32::MAX.into()) as u32
}

#[inline(always)]
pub fn saturate_i16(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

#[inline(always)]
pub fn product(a: u32, b: u32) -> u64 {
    u64::from(a).wrapping_mul(b.into())
}

#[inline(always)]
pub fn signed_product(a: i32, b: i32) -> i64 {
    i64::from(a).wrapping_mul(b.into())
}
