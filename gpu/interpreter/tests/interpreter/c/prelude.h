/* What a random program needs, on the GPU and on the host. Every operation here is defined for all
 * values, and gives the same bits on both. */
typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef unsigned short u16;
typedef int i32;
typedef unsigned u32;
typedef long i64;
typedef unsigned long u64;
typedef _Float16 f16;
typedef __bf16 bf16;
typedef float f32;
typedef double f64;
#define VECTOR(type, count) typedef type type##x##count __attribute__((ext_vector_type(count)))
VECTOR(u8, 4); VECTOR(i16, 2); VECTOR(u16, 2); VECTOR(f16, 2); VECTOR(f32, 2); VECTOR(u32, 4); VECTOR(u32, 16);

#define INLINE static inline __attribute__((always_inline))
#define CALLED static __attribute__((noinline))
#define CAST(type, value) __builtin_bit_cast(type, value)
/* The sizes of the launch and of each work-item's buffers, which random_programs.rs repeats. */
enum { WORK_ITEMS = 96, INPUTS = 16, OUTPUTS = 32, TOTALS = 8 };

#ifdef __AMDGCN__
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define LDS __attribute__((address_space(3)))
#define GLOBAL __attribute__((address_space(1)))
#define KERNEL(name)                                                                              \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(                              \
      GLOBAL const u64 *in, GLOBAL u64 *out, u64 uniform0, u64 uniform1, u64 uniform2) {          \
    name##_body(__builtin_amdgcn_workitem_id_x(), in, out, uniform0, uniform1, uniform2);         \
  }
#define fma_f16 __builtin_fmaf16
/* Hides where a value comes from. That avoids four patterns that clang 22 miscompiles for these GPUs:
 *   (f16)(float * float)            becomes v_fma_mixlo_f16 with +0 added, which loses a negative zero;
 *   a float with the bits of an i8  or an i16 is read through SDWA, without its sign extension;
 *   -(f16x2){x, 0}                  keeps a positive zero;
 *   ctz of a reversed u16           counts the leading zeros of 32 bits. */
#define OPAQUE(value) ({ __auto_type hidden = (value); __asm__("" : "+v"(hidden)); hidden; })
#else
#define SHARED static
#define LDS
#define GLOBAL
#define KERNEL(name)                                                                              \
  void name(const u64 *in, u64 *out, u64 uniform0, u64 uniform1, u64 uniform2) {                  \
    for (u32 id = 0; id < WORK_ITEMS; id++) name##_body(id, in, out, uniform0, uniform1, uniform2); \
  }
#define OPAQUE(value) (value)
INLINE f16 fma_f16(f16 a, f16 b, f16 c) { return __builtin_fma(a, b, c); }
/* The compiler calls this to round to bf16, and older C libraries lack it. */
__attribute__((visibility("hidden"))) bf16 __truncsfbf2(f32 value) {
  u32 bits = CAST(u32, value);
  return CAST(bf16, (u16)(value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16));
}
#endif
#define fma_f32 __builtin_fmaf
#define fma_f64 __builtin_fma

#define INTEGER(T)                                                                                \
  INLINE T divisor_##T(T b) { return b == 0 || b == (T)-1 ? 3 : b; }                              \
  INLINE T min_##T(T a, T b) { return a < b ? a : b; }                                            \
  INLINE T max_##T(T a, T b) { return a > b ? a : b; }                                            \
  INLINE T add_sat_##T(T a, T b) { return __builtin_elementwise_add_sat(a, b); }                  \
  INLINE T sub_sat_##T(T a, T b) { return __builtin_elementwise_sub_sat(a, b); }                  \
  INLINE T overflows_##T(T a, T b) { return __builtin_add_overflow(a, b, &a) + 2 * __builtin_mul_overflow(a, b, &a); } \
  INLINE u64 bits_##T(T a) { return a; }                                                          \
  INLINE T from_bits_##T(u64 a) { return a; }
INTEGER(i8) INTEGER(u8) INTEGER(i16) INTEGER(u16) INTEGER(i32) INTEGER(u32) INTEGER(i64) INTEGER(u64)

/* Targets differ in the sign and the payload of a NaN, and in which zero is the lesser. */
#define REAL(T, BITS)                                                                             \
  INLINE u64 bits_##T(T a) { return a != a ? 1 : CAST(BITS, a); }                                 \
  INLINE T from_bits_##T(u64 a) { T value = CAST(T, (BITS)(sizeof(T) <= 4 ? OPAQUE((u32)a) : a)); return value != value ? (T)__builtin_nanf("") : value; } \
  INLINE T min_##T(T a, T b) { return __builtin_elementwise_min(a, b) + (T)0.0f; }                \
  INLINE T max_##T(T a, T b) { return __builtin_elementwise_max(a, b) + (T)0.0f; }                \
  INLINE T number_##T(T a) { return a != a ? (T)1.0f : a; }
REAL(f16, u16) REAL(bf16, u16) REAL(f32, u32) REAL(f64, u64)

#define PACKED(T, E)                                                                              \
  INLINE u64 bits_##T(T a) { return bits_##E(a.x) * 0x100000001b3 + bits_##E(a.y) + bits_##E(a[sizeof a / sizeof a.x - 1]); } \
  INLINE T from_bits_##T(u64 a) { T all = from_bits_##E(a); all.y = from_bits_##E(a >> 29); return all; }
PACKED(u8x4, u8) PACKED(i16x2, i16) PACKED(u16x2, u16) PACKED(f16x2, f16) PACKED(f32x2, f32) PACKED(u32x4, u32)

/* Converts a real number to an integer type, or gives 7 if it is not between the limits. */
#define TRUNCATE(T, value, least, most) ({ __auto_type real = (value); real > (least) && real < (most) ? (T)real : (T)7; })

struct record { u8 byte; i16 half; u32 field : 11; i32 other : 13; u64 wide; u32 words[3]; };
struct __attribute__((packed)) unaligned { u8 skipped; u32 word; u64 wide; u16 half; };

SHARED _Alignas(16) u64 lds[WORK_ITEMS][4];
static const i16 table[8] = {3, -1, 4, -1000, 5, 9, -2, 26535};

CALLED u64 exchange(void *anywhere, u32 index, u64 value) {
  u64 old = ((i8 *)anywhere)[index % 32] + ((u16 *)anywhere)[index % 16] + ((struct unaligned *)anywhere)->wide;
  ((u32 *)anywhere)[index % 8] = value;
  ((u8 *)anywhere)[index % 29] = value >> 16;
  return old;
}
CALLED struct record rebuild(struct record old, u64 value) {
  old.field += value, old.other -= value >> 8, old.byte ^= old.half, old.half = old.wide;
  old.words[value % 3] += old.other, old.wide += old.field;
  return old;
}
CALLED u32 recurse(u32 depth, u32 value) { return depth ? recurse(depth - 1, value * 3) ^ recurse(depth / 2, value + 1) >> 1 : value; }
CALLED u64 triple(u64 value) { return 3 * value; }
CALLED u64 fold(u64 value) { return value ^ value >> 31; }
static u64 (*const functions[2])(u64) = {triple, fold};
