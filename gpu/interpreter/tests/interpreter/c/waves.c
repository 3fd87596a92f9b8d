/* Kernels whose work-items cooperate, which the host cannot run. Each counts the work-items that
 * passed and records the line of any check that failed. A workgroup has 128 work-items. */
typedef unsigned u32;
typedef unsigned long u64;
#define GLOBAL __attribute__((address_space(1)))
#define SHARED static __attribute__((address_space(3), loader_uninitialized))
#define KERNEL(name) __attribute__((amdgpu_kernel, visibility("protected"))) void name(GLOBAL u64 *result)
#define CHECK(condition) if (!(condition)) result[1] = __LINE__
#define PASSED() __atomic_fetch_add(&result[0], 1, __ATOMIC_RELAXED)
#define DPP(control, rows, banks, reads_zero) __builtin_amdgcn_update_dpp(-1, value, control, rows, banks, reads_zero)

static u32 of(u32 lane) { return lane * lane + 7; }

static void barrier(void) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

KERNEL(cross_lane) {
  u32 lane = __builtin_amdgcn_mbcnt_hi(-1, __builtin_amdgcn_mbcnt_lo(-1, 0)), value = of(lane);
  CHECK(lane == __builtin_amdgcn_workitem_id_x() % 64);
  CHECK(__builtin_amdgcn_readlane(value, 37) == of(37));
  CHECK(__builtin_amdgcn_ballot_w64(lane % 4 == 1) == 0x2222222222222222);
  CHECK(__builtin_amdgcn_ds_bpermute(4 * (lane + 5), value) == of((lane + 5) % 64));
  CHECK(__builtin_amdgcn_ds_permute(4 * ((lane + 5) % 64), value) == of((lane + 59) % 64));
  CHECK(__builtin_amdgcn_ds_swizzle(value, 4 << 10 | 31) == of(lane ^ 4));
  CHECK(__builtin_amdgcn_ds_swizzle(value, 0x801b) == of(lane ^ 3));
  CHECK(DPP(0xb1, 15, 15, 0) == of(lane ^ 1));
  CHECK(DPP(0x102, 15, 15, 1) == (lane % 16 < 14 ? of(lane + 2) : 0));
  CHECK(DPP(0x113, 15, 15, 0) == (lane % 16 >= 3 ? of(lane - 3) : -1));
  CHECK(DPP(0x121, 15, 15, 0) == of(lane % 16 ? lane - 1 : lane + 15));
  CHECK(DPP(0x138, 15, 15, 0) == (lane ? of(lane - 1) : -1));
  CHECK(DPP(0x140, 5, 2, 0) == (lane % 32 / 4 == 1 ? of(lane ^ 15) : -1));
  CHECK(DPP(0x143, 12, 15, 0) == (lane >= 32 ? of(31) : -1));
  if (lane > 20) CHECK(__builtin_amdgcn_readfirstlane(value) == of(21));
  PASSED();
}

/* The second wave leaves early, and the barriers go on without it. */
KERNEL(barriers) {
  SHARED u32 sums[128];
  u32 id = __builtin_amdgcn_workitem_id_x();
  PASSED();
  sums[id] = id + __builtin_amdgcn_workgroup_id_x();
  for (u32 step = 64; step > 0; step /= 2) {
    barrier();
    if (id >= 64) return;
    if (id < step) sums[id] += sums[id + step];
  }
  barrier();
  CHECK(sums[0] == 127 * 64 + 128 * __builtin_amdgcn_workgroup_id_x());
}

/* The first wave spins on LDS for the second, and then every workgroup waits for all the others. */
KERNEL(spinning) {
  SHARED volatile u32 is_ready;
  u32 id = __builtin_amdgcn_workitem_id_x();
  is_ready = 0;
  barrier();
  if (id == 127) is_ready = 1;
  __builtin_amdgcn_wave_barrier();
  while (!is_ready) continue;
  PASSED();
  while (__atomic_load_n(&result[0], __ATOMIC_ACQUIRE) < 40 * 128) __builtin_amdgcn_s_sleep(1);
}

KERNEL(narrow_floats) {
  u32 id = __builtin_amdgcn_workitem_id_x();
  __auto_type halves = __builtin_amdgcn_cvt_pkrtz(1.0f + 0x1.8p-10f + id * 0x1p-20f, 1e6f + id);
  CHECK(__builtin_bit_cast(u32, halves) == 0x7bff3c01);
#ifdef __gfx942__
  /* Every FNUZ code survives a round trip, 1.0 is 0x40, and the largest values are 240 and 57344. */
  u32 code = 2 * id + 1;
  CHECK((__builtin_amdgcn_cvt_pk_fp8_f32(__builtin_amdgcn_cvt_f32_fp8(code << 8, 1), 1.0f, 7, 1)) == (0x40000007 | code << 16));
  CHECK((__builtin_amdgcn_cvt_pk_bf8_f32(1.0f, __builtin_amdgcn_cvt_pk_f32_bf8(code << 24, 1)[1], 0, 0)) == (0x40 | code << 8));
  if (code == 0x7f) CHECK(__builtin_amdgcn_cvt_f32_fp8(code, 0) == 240 && __builtin_amdgcn_cvt_f32_bf8(code, 0) == 57344);
#endif
  PASSED();
}

/* The test compiles this once to keep subnormal numbers, and once to flush them. */
KERNEL(subnormals) {
  volatile float tiny = 0x1p-120f, divisor = 3.0f;
  CHECK(__builtin_bit_cast(u32, tiny * 0x1p-20f) == (FLUSHES ? 0 : 0x200));
  CHECK(1.0f / divisor == 0x1.555556p-2f);
  PASSED();
}

KERNEL(failing) {
  CHECK(__builtin_amdgcn_workitem_id_x() != 100);
  PASSED();
}
