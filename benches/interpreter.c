/* The kernels of the interpreter's benchmark. The host build runs the same work-items in a loop. */
typedef unsigned u32;
typedef u32 four __attribute__((ext_vector_type(4), aligned(4)));

#ifdef __AMDGCN__
#define GLOBAL __attribute__((address_space(1)))
#define KERNEL(name, ...)                                                                            \
  __attribute__((amdgpu_kernel, visibility("protected"))) void name(GLOBAL u32 *data, u32 count) {   \
    u32 id = __builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x();             \
    __VA_ARGS__                                                                                      \
  }
#else
#define GLOBAL
#define KERNEL(name, ...)                   \
  void name(u32 *data, u32 count) {         \
    for (u32 id = 0; id < count; id++) {    \
      __VA_ARGS__                           \
    }                                       \
  }
#endif

/* Four independent chains keep the host's units busy, so its time is not that of one chain's latency. */
KERNEL(integers,
  u32 a = data[id], b = id, c = ~a, d = count;
  for (u32 round = 0; round < 200; round++) {
    a = (a ^ a >> 15) * 0x85ebca6b, b = (b ^ b << 13) + round;
    c = (c << 7 | c >> 25) + b, d = d < a ? d + c : d - a;
  }
  data[id] = a ^ b ^ c ^ d;
)

KERNEL(floats,
  float x = (data[id] & 255) / 256.0f, sums[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  for (u32 round = 0; round < 200; round++) {
    for (int chain = 0; chain < 8; chain++) sums[chain] = __builtin_fmaf(sums[chain], x, chain + 0.25f);
  }
  data[id] = sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
)

/* Work-items leave this loop at different times. */
KERNEL(doubles,
  double real = id % 128 / 50.0 - 2, imaginary = id / 128 % 128 / 64.0 - 1, x = 0, y = 0;
  u32 steps = 0;
  for (; steps < 200 && x * x + y * y < 4; steps++) {
    double next = x * x - y * y + real;
    y = 2 * x * y + imaginary, x = next;
  }
  data[id] = steps;
)

/* This one measures memory accesses and the start of waves, and not arithmetic. */
KERNEL(copy,
  GLOBAL four *from = (GLOBAL four *)data + id, *to = from + 8 * count;
  for (u32 part = 0; part < 8; part++) to[part * count] = from[part * count];
)
