/* Every kernel that streamgate launches. After an edit here or in a header, run ci/regenerate. */
#include "collectives.h"
#include "elements.h"

#define FOR_EACH_IN_TILE(i, count)                                 \
  for (sg_u64 i = (sg_u64)block_id() * SG_TILE + thread_id();      \
       i < (count) && i < ((sg_u64)block_id() + 1) * SG_TILE; i += THREADS)

/* A thread computes one value of the pattern, and writes it to each of its places in the tile. */
INLINE void fill(const struct sg_fill_args *a, sg_u32 largest) {
  sg_u64 first = (sg_u64)block_id() * SG_TILE, end = smaller(a->count, first + SG_TILE);
#if THREADS == 1
  /* The host runs blocks in order, so a later one copies the pattern from the first two tiles. */
  if (block_id() >= 2 && first < end) {
    sg_u64 width = width_of(a->dtype);
    copy_bytes(a->out + first * width, a->out + first % SG_PERIOD * width, (end - first) * width);
    return;
  }
#endif
  for (sg_u64 start = first + thread_id(); start < smaller(end, first + SG_PERIOD); start += THREADS) {
    sg_u32 mixed = ((sg_u32)(start % SG_PERIOD) + a->seed * SG_PERIOD) * 0x9e3779b1u;
    mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
    sg_u64 bits = bits_of_number(a->dtype, 1 + (mixed >> 16) % largest);
    for (sg_u64 i = start; i < end; i += SG_PERIOD) store_bits(a->dtype, a->out, i, bits);
  }
}

/* Writes whole numbers from 1 to 7, so sums are exact and a missing term shows. */
KERNEL sg_fill(struct sg_fill_args a) { fill(&a, 7); }

/* Writes smaller numbers, for products and for types that hold few whole numbers. */
KERNEL sg_fill_up_to(struct sg_fill_up_to_args a) { fill(&a.fill, a.largest); }

KERNEL sg_add(struct sg_add_args a) {
  FOR_EACH_IN_TILE(i, a.count) {
    store_number(a.out_dtype, a.out, i, load_number(a.out_dtype, a.out, i) + load_number(a.in_dtype, a.in, i));
  }
}

/* Sets a flag, from which the host sees a stream's progress without calling the runtime. */
KERNEL sg_mark(struct sg_mark_args a) {
  if (thread_id() == 0) store_flag(a.flag, 1);
}

/* Keeps its stream busy until the host releases it or the limit passes. */
KERNEL sg_hold(struct sg_hold_args a) {
  if (thread_id() != 0) return;
  sg_u64 start = ticks();
  store_flag(a.state, SG_HOLD_RUNNING);
  for (sg_u32 spins = 0; !load_flag(a.release); spins++) {
    if (ticks() - start > a.limit_ticks) {
      store_flag(a.state, SG_HOLD_EXPIRED);
      return;
    }
    relax(spins);
  }
  store_flag(a.state, SG_HOLD_RELEASED);
}

KERNEL sg_matmul(struct sg_matmul_args a) {
  FOR_EACH_IN_TILE(i, (sg_u64)a.rows * a.columns) {
    GLOBAL const float *left = AT(float, a.a) + i / a.columns * a.a_row;
    GLOBAL const float *right = AT(float, a.b) + i % a.columns * a.b_column;
    float sum = 0;
    for (sg_u64 k = 0; k < a.inner; k++) sum += left[k * a.a_inner] * right[k * a.b_inner];
    if (a.epilogue == SG_SOFTSIGN) sum /= 1 + __builtin_fabsf(sum);
    if (a.epilogue == SG_SOFTSIGN_BACKWARD) {
      float root = 1 - __builtin_fabsf(AT(float, a.activation)[i]);
      sum *= root * root;
    }
    AT(float, a.out)[i] = sum;
  }
}

KERNEL sg_scale(struct sg_scale_args a) {
  FOR_EACH_IN_TILE(i, a.count) AT(float, a.data)[i] = AT(float, a.data)[i] * a.factor + a.offset;
}

KERNEL sg_sgd(struct sg_sgd_args a) {
  FOR_EACH_IN_TILE(i, a.count) {
    float velocity = AT(float, a.velocity)[i] * a.momentum + AT(float, a.gradient)[i];
    AT(float, a.velocity)[i] = velocity;
    AT(float, a.weights)[i] -= a.rate * velocity;
  }
}
