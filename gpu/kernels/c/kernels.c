/* Every kernel that streamgate launches. After an edit, run ci/regenerate. */
#include "elements.h"

#define FOR_EACH_IN_TILE(i, count)                                 \
  for (sg_u64 i = (sg_u64)block_id() * SG_TILE + thread_id();      \
       i < (count) && i < ((sg_u64)block_id() + 1) * SG_TILE; i += THREADS)

/* Writes whole numbers from 1 to 7, so sums are exact in every type and a missing term shows. */
KERNEL sg_fill(struct sg_fill_args a) {
  FOR_EACH_IN_TILE(i, a.count) {
    sg_u32 mixed = ((sg_u32)(i % SG_PERIOD) + a.seed * SG_PERIOD) * 0x9e3779b1u;
    mixed = (mixed ^ mixed >> 15) * 0x85ebca6bu;
    store_number(a.dtype, a.out, i, 1 + (mixed >> 16) % 7);
  }
}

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

/* Reduces element i of every rank's chunk, in rank order so that all ranks get the same bits. */
INLINE void reduce_real(const struct sg_all_reduce_args *a, sg_u64 chunks, sg_u64 i, sg_u64 out) {
  double total = load_number(a->dtype, chunks, i);
  for (sg_u64 rank = 1; rank < a->ranks; rank++) {
    double next = load_number(a->dtype, chunks + rank * SG_CHUNK_BYTES, i);
    if (a->op == SG_SUM || a->op == SG_AVG) total += next;
    else if (a->op == SG_PROD) total *= next;
    else if (a->op == SG_MAX ? next > total : next < total) total = next;
  }
  store_number(a->dtype, a->out, out, a->op == SG_AVG ? total / a->ranks : total);
}

INLINE void reduce_integer(const struct sg_all_reduce_args *a, sg_u64 chunks, sg_u64 i, sg_u64 out) {
  sg_u64 total = load_integer(a->dtype, chunks, i);
  for (sg_u64 rank = 1; rank < a->ranks; rank++) {
    sg_u64 next = load_integer(a->dtype, chunks + rank * SG_CHUNK_BYTES, i);
    int greater = is_signed(a->dtype) ? (sg_i64)next > (sg_i64)total : next > total;
    if (a->op == SG_SUM || a->op == SG_AVG) total += next;
    else if (a->op == SG_PROD) total *= next;
    else if (greater == (a->op == SG_MAX)) total = next;
  }
  if (a->op == SG_AVG) total = is_signed(a->dtype) ? (sg_u64)((sg_i64)total / a->ranks) : total / a->ranks;
  store_bits(a->dtype, a->out, out, total);
}

/* Publishes `round` and waits for every peer to reach it. Returns 0 if the communicator failed. */
INLINE int wait_for_peers(const struct sg_all_reduce_args *a, sg_u64 counters, sg_u32 round) {
  sg_u64 start = ticks();
  store_flag(counters + (sg_u64)a->rank * SG_COUNTER_BYTES, round);
  for (sg_u64 peer = 0; peer < a->ranks; peer++) {
    for (sg_u32 spins = 0; (int)(load_flag(counters + peer * SG_COUNTER_BYTES) - round) < 0; spins++) {
      if (ticks() - start > a->limit_ticks) store_flag(a->failed, 1);
      if (load_flag(a->failed)) return 0;
      relax(spins);
    }
  }
  return 1;
}

SHARED int peers_met;

/* One rank's part of an all-reduce. Block c exchanges chunks c, c + channels, ... with block c of
 * each peer, and with no other block.
 *
 * Rounds alternate between two staging areas. A rank overwrites an area two rounds later. By then
 * every peer has reached the round between, which it does only after it has read that area.
 * The round number lives in the shared counters, not in the arguments, so a graph can replay this. */
KERNEL sg_all_reduce(struct sg_all_reduce_args a) {
  sg_u64 channel = block_id(), per_chunk = SG_CHUNK_BYTES / width_of(a.dtype);
  sg_u64 counters = a.counters + channel * a.ranks * SG_COUNTER_BYTES;
  sg_u32 round = load_flag(counters + (sg_u64)a.rank * SG_COUNTER_BYTES);
  for (sg_u64 first = channel * per_chunk; first < a.count; first += a.channels * per_chunk) {
    round++;
    sg_u64 count = a.count - first < per_chunk ? a.count - first : per_chunk;
    sg_u64 chunks = a.staging + (channel * 2 + (round & 1)) * a.ranks * SG_CHUNK_BYTES;
    for (sg_u64 i = thread_id(); i < count; i += THREADS) {
      store_bits(a.dtype, chunks + (sg_u64)a.rank * SG_CHUNK_BYTES, i, load_bits(a.dtype, a.in, first + i));
    }
    system_fence();
    block_barrier();
    if (thread_id() == 0) peers_met = wait_for_peers(&a, counters, round);
    block_barrier();
    if (!peers_met) return;
    system_fence();
    for (sg_u64 i = thread_id(); i < count; i += THREADS) {
      if (is_real(a.dtype)) reduce_real(&a, chunks, i, first + i);
      else reduce_integer(&a, chunks, i, first + i);
    }
  }
}
