/* Builds the kernels for the CPU, with a table in which a simulated device looks them up by name. */
#include "kernels.c"

#include <stddef.h>
#include <string.h>

#define KERNELS(X)                                                                                  \
  X(sg_fill) X(sg_fill_up_to) X(sg_add) X(sg_mark) X(sg_hold) X(sg_matmul) X(sg_scale) X(sg_sgd)    \
  X(sg_all_reduce) X(sg_collective) X(sg_send_recv)

#define RUNNER(name)                                                           \
  static void run_##name(const void *arguments, sg_u32 blocks) {               \
    struct name##_args aligned;                                                \
    memcpy(&aligned, arguments, sizeof aligned);                               \
    for (current_block = 0; current_block < blocks; current_block++) name(aligned); \
  }
KERNELS(RUNNER)

struct sg_host_kernel {
  const char *name;
  size_t argument_bytes;
  void (*run)(const void *arguments, sg_u32 blocks);
};

#define ENTRY(name) {#name, sizeof(struct name##_args), run_##name},
static const struct sg_host_kernel table[] = {KERNELS(ENTRY)};

const struct sg_host_kernel *sg_host_kernel(const char *name) {
  for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
    if (strcmp(table[i].name, name) == 0) return &table[i];
  }
  return NULL;
}
