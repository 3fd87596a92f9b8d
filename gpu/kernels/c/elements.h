/* Loads and stores for every collective datatype. The small floats are converted in software, so
 * that all targets round alike. */
#ifndef STREAMGATE_ELEMENTS_H
#define STREAMGATE_ELEMENTS_H

#include "target.h"

/* A GPU's loads are volatile, because they also read what another GPU wrote. A CPU is coherent. */
#if THREADS == 1
#define FRESH
#else
#define FRESH volatile
#endif

typedef long long sg_i64;
union bits32 {
  sg_u32 bits;
  float value;
};
union bits64 {
  sg_u64 bits;
  double value;
};

INLINE sg_u64 smaller(sg_u64 left, sg_u64 right) { return left < right ? left : right; }
INLINE float float_of(sg_u32 bits) { return (union bits32){.bits = bits}.value; }
INLINE sg_u32 bits_of(float value) { return (union bits32){.value = value}.bits; }

/* Drops the low `shift` bits, rounding to nearest and ties to even. */
INLINE sg_u32 round_off(sg_u32 bits, sg_u32 shift) {
  return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

INLINE float from_f16(sg_u32 half) {
  sg_u32 sign = (half & 0x8000) << 16, rest = half & 0x7fff;
  if (rest >= 0x7c00) return float_of(sign | 0x7f800000 | rest << 13);
  if (rest < 0x400) return float_of(sign | bits_of((float)rest * 0x1p-24f));
  return float_of(sign | ((rest << 13) + ((127 - 15) << 23)));
}

INLINE sg_u32 to_f16(float value) {
  sg_u32 sign = bits_of(value) >> 16 & 0x8000, rest = bits_of(value) & 0x7fffffff;
  if (rest > 0x7f800000) return sign | 0x7e00;
  if (rest >= bits_of(65520.0f)) return sign | 0x7c00;
  /* Adding 0.5 rounds to a multiple of 2^-24, which is the spacing of subnormal halves. */
  if (rest < bits_of(0x1p-14f)) return sign | (bits_of(float_of(rest) + 0.5f) - bits_of(0.5f));
  return sign | round_off(rest - ((127 - 15) << 23), 13);
}

INLINE sg_u32 to_bf16(float value) { return value != value ? 0x7fc0 : round_off(bits_of(value), 16); }

INLINE float from_e4m3(sg_u32 byte) {
  sg_u32 sign = (byte & 0x80) << 24, rest = byte & 0x7f;
  if (rest == 0x7f) return float_of(sign | 0x7fc00000);
  if (rest < 8) return float_of(sign | bits_of((float)rest * 0x1p-9f));
  return float_of(sign | ((rest << 20) + ((127 - 7) << 23)));
}

/* Converts to an 8-bit float of the OCP formats. As in NCCL, it saturates at `largest`. */
INLINE sg_u32 to_f8(float value, sg_u32 mantissa, sg_u32 bias, float largest) {
  sg_u32 sign = bits_of(value) >> 24 & 0x80, rest = bits_of(value) & 0x7fffffff;
  if (rest > 0x7f800000) return sign | 0x7f;
  if (rest > bits_of(largest)) rest = bits_of(largest);
  /* Adding `scale` rounds to a multiple of the spacing of subnormals. */
  float scale = float_of((127 + 24 - bias - mantissa) << 23);
  if (rest < (127 + 1 - bias) << 23) return sign | (bits_of(float_of(rest) + scale) - bits_of(scale));
  return sign | round_off(rest - ((127 - bias) << 23), 23 - mantissa);
}

INLINE int is_real(sg_u32 dtype) { return dtype >= SG_F16; }
INLINE int is_signed(sg_u32 dtype) { return dtype == SG_I8 || dtype == SG_I32 || dtype == SG_I64; }

INLINE sg_u32 width_of(sg_u32 dtype) {
  if (dtype == SG_I8 || dtype == SG_U8 || dtype >= SG_E4M3) return 1;
  if (dtype == SG_F16 || dtype == SG_BF16) return 2;
  if (dtype == SG_I32 || dtype == SG_U32 || dtype == SG_F32) return 4;
  return 8;
}

INLINE sg_u64 load_bits(sg_u32 dtype, sg_u64 base, sg_u64 i) {
  switch (width_of(dtype)) {
  case 1: return AT(FRESH unsigned char, base)[i];
  case 2: return AT(FRESH unsigned short, base)[i];
  case 4: return AT(FRESH sg_u32, base)[i];
  default: return AT(FRESH sg_u64, base)[i];
  }
}

INLINE void store_bits(sg_u32 dtype, sg_u64 base, sg_u64 i, sg_u64 bits) {
  switch (width_of(dtype)) {
  case 1: AT(unsigned char, base)[i] = (unsigned char)bits; break;
  case 2: AT(unsigned short, base)[i] = (unsigned short)bits; break;
  case 4: AT(sg_u32, base)[i] = (sg_u32)bits; break;
  default: AT(sg_u64, base)[i] = bits;
  }
}

/* Loads an integer element. Signed types are sign-extended. */
INLINE sg_u64 load_integer(sg_u32 dtype, sg_u64 base, sg_u64 i) {
  sg_u64 bits = load_bits(dtype, base, i);
  if (dtype == SG_I8) return (sg_u64)(signed char)bits;
  if (dtype == SG_I32) return (sg_u64)(int)bits;
  return bits;
}

INLINE double number_of_bits(sg_u32 dtype, sg_u64 bits) {
  switch (dtype) {
  case SG_F16: return from_f16((sg_u32)bits);
  case SG_BF16: return float_of((sg_u32)bits << 16);
  case SG_E4M3: return from_e4m3((sg_u32)bits);
  case SG_E5M2: return from_f16((sg_u32)bits << 8);
  case SG_F32: return float_of((sg_u32)bits);
  case SG_F64: return (union bits64){.bits = bits}.value;
  default: return (double)(sg_i64)bits;
  }
}

INLINE double load_number(sg_u32 dtype, sg_u64 base, sg_u64 i) {
  return number_of_bits(dtype, load_integer(dtype, base, i));
}

INLINE sg_u64 bits_of_number(sg_u32 dtype, double value) {
  switch (dtype) {
  case SG_F16: return to_f16((float)value);
  case SG_BF16: return to_bf16((float)value);
  case SG_E4M3: return to_f8((float)value, 3, 7, 448);
  case SG_E5M2: return to_f8((float)value, 2, 15, 57344);
  case SG_F32: return bits_of((float)value);
  case SG_F64: return (union bits64){.value = value}.bits;
  default: return (sg_u64)(sg_i64)value;
  }
}

INLINE void store_number(sg_u32 dtype, sg_u64 base, sg_u64 i, double value) {
  store_bits(dtype, base, i, bits_of_number(dtype, value));
}

/* Copies with all threads of the block, in words if both ends allow it. */
INLINE void copy_bytes(sg_u64 to, sg_u64 from, sg_u64 bytes) {
#if THREADS == 1
  __builtin_memmove(AT(char, to), AT(char, from), bytes);
#else
  sg_u64 words = (to | from) % 8 ? 0 : bytes / 8;
  for (sg_u64 i = thread_id(); i < words; i += THREADS) store_bits(SG_U64, to, i, load_bits(SG_U64, from, i));
  for (sg_u64 i = words * 8 + thread_id(); i < bytes; i += THREADS) store_bits(SG_U8, to, i, load_bits(SG_U8, from, i));
#endif
}

#endif
