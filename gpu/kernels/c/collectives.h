/* The kernels of the reference library. Ranks exchange chunks through host memory that they share. */
#ifndef STREAMGATE_COLLECTIVES_H
#define STREAMGATE_COLLECTIVES_H

#include "elements.h"

/* Reduces element i of every rank's chunk, in rank order so that all ranks get the same bits. */
INLINE void reduce_real(sg_u32 dtype, sg_u32 op, sg_u32 ranks, sg_u64 out, sg_u64 chunks, sg_u64 i) {
  double total = load_number(dtype, chunks, i);
  for (sg_u64 rank = 1; rank < ranks; rank++) {
    double next = load_number(dtype, chunks + rank * SG_CHUNK_BYTES, i);
    if (op == SG_SUM || op == SG_AVG) total += next;
    else if (op == SG_PROD) total *= next;
    else if (op == SG_MAX ? next > total : next < total) total = next;
  }
  store_number(dtype, out, i, op == SG_AVG ? total / ranks : total);
}

INLINE void reduce_integer(sg_u32 dtype, sg_u32 op, sg_u32 ranks, sg_u64 out, sg_u64 chunks, sg_u64 i) {
  sg_u64 total = load_integer(dtype, chunks, i);
  for (sg_u64 rank = 1; rank < ranks; rank++) {
    sg_u64 next = load_integer(dtype, chunks + rank * SG_CHUNK_BYTES, i);
    int greater = is_signed(dtype) ? (sg_i64)next > (sg_i64)total : next > total;
    if (op == SG_SUM || op == SG_AVG) total += next;
    else if (op == SG_PROD) total *= next;
    else if (greater == (op == SG_MAX)) total = next;
  }
  if (op == SG_AVG) total = is_signed(dtype) ? (sg_u64)((sg_i64)total / ranks) : total / ranks;
  store_bits(dtype, out, i, total);
}

/* Reduces `count` elements into `out`. A sum of f32 is the common case, and has a loop of its own. */
INLINE void reduce(const struct sg_all_reduce_args *a, sg_u64 out, sg_u64 chunks, sg_u64 count) {
  if (a->dtype == SG_F32 && a->op == SG_SUM) {
#if THREADS == 1
    /* The host adds a whole chunk at a time, which the compiler can vectorise. */
    double totals[SG_CHUNK_BYTES / sizeof(float)];
    for (sg_u64 i = 0; i < count; i++) totals[i] = AT(float, chunks)[i];
    for (sg_u64 rank = 1; rank < a->ranks; rank++) {
      for (sg_u64 i = 0; i < count; i++) totals[i] += AT(float, chunks + rank * SG_CHUNK_BYTES)[i];
    }
    for (sg_u64 i = 0; i < count; i++) AT(float, out)[i] = (float)totals[i];
#else
    for (sg_u64 i = thread_id(); i < count; i += THREADS) reduce_real(SG_F32, SG_SUM, a->ranks, out, chunks, i);
#endif
    return;
  }
  for (sg_u64 i = thread_id(); i < count; i += THREADS) {
    if (is_real(a->dtype)) reduce_real(a->dtype, a->op, a->ranks, out, chunks, i);
    else reduce_integer(a->dtype, a->op, a->ranks, out, chunks, i);
  }
}

/* Copies `count` elements, each multiplied by the element whose bits are `factor`. */
INLINE void copy_scaled(sg_u32 dtype, sg_u64 to, sg_u64 from, sg_u64 count, sg_u64 factor) {
  for (sg_u64 i = thread_id(); i < count; i += THREADS) {
    if (is_real(dtype)) store_number(dtype, to, i, load_number(dtype, from, i) * number_of_bits(dtype, factor));
    else store_bits(dtype, to, i, load_bits(dtype, from, i) * factor);
  }
}

/* One turn of a wait that began at `start`. Returns 0 if the communicator has failed. */
INLINE int keep_waiting(sg_u64 failed, sg_u64 start, sg_u64 limit_ticks, sg_u32 spins) {
  if (ticks() - start > limit_ticks) store_flag(failed, 1);
  if (load_flag(failed)) return 0;
  relax(spins);
  return 1;
}

SHARED int wait_succeeded;

/* Gives all threads the result of a wait that thread 0 made, and makes the peers' writes visible. */
INLINE int share_result(int succeeded) {
  if (thread_id() == 0) wait_succeeded = succeeded;
  block_barrier();
  succeeded = wait_succeeded;
  system_fence();
  return succeeded;
}

/* Ends the block's accesses to shared memory, before thread 0 tells a peer that they have ended. */
INLINE void finish_accesses(void) {
  system_fence();
  block_barrier();
}

/* Loops over this block's channels that have a piece in the round that starts at byte `start`. */
#define FOR_EACH_PIECE(channel, first, channels, start, stride, total)                   \
  for (sg_u64 channel = block_id(), first = (start) + channel * (stride);                \
       channel < channels_end(channels) && first < (total); channel++, first += (stride))

/* The counter in which `rank` publishes the last round that it has reached on a channel. */
INLINE sg_u64 counter(const struct sg_all_reduce_args *a, sg_u64 channel, sg_u64 rank) {
  return a->counters + (channel * a->ranks + rank) * SG_COUNTER_BYTES;
}

INLINE sg_u32 own_round(const struct sg_all_reduce_args *a, sg_u64 channel) { return load_flag(counter(a, channel, a->rank)); }

/* All ranks' chunks of a round. */
INLINE sg_u64 chunks_of(const struct sg_all_reduce_args *a, sg_u64 channel, sg_u32 round) {
  return a->staging + (channel * 2 + (round & 1)) * a->ranks * SG_CHUNK_BYTES;
}

/* Publishes the next round and waits for every peer to reach it. Returns 0 if the communicator failed. */
INLINE int meet_peers(const struct sg_all_reduce_args *a, sg_u64 start, sg_u32 stride, sg_u64 total) {
  sg_u64 began = ticks();
  FOR_EACH_PIECE(channel, first, a->channels, start, stride, total) {
    store_flag(counter(a, channel, a->rank), own_round(a, channel) + 1);
  }
  FOR_EACH_PIECE(channel, first, a->channels, start, stride, total) {
    sg_u32 round = own_round(a, channel);
    for (sg_u64 peer = 0; peer < a->ranks; peer++) {
      for (sg_u32 spins = 0; (int)(load_flag(counter(a, channel, peer)) - round) < 0; spins++) {
        if (!keep_waiting(a->failed, began, a->limit_ticks, spins)) return 0;
      }
    }
  }
  return 1;
}

/* One rank's part of a collective. Channel c exchanges pieces c, c + channels, ... with channel c of
 * each peer, and with no other. A rank's chunk holds one piece, or one for each peer if the peers
 * get different data.
 *
 * Rounds alternate between two staging areas. A rank overwrites an area two rounds later. By then
 * every peer has reached the round between, which it does only after it has read that area.
 * The round number lives in the shared counters, not in the arguments, so a graph can replay this. */
INLINE void collective(const struct sg_all_reduce_args *a, sg_u32 kind, sg_u32 root, sg_u32 scaling, sg_u64 factor) {
  if (scaling == SG_FACTOR_IS_ADDRESS) factor = load_bits(a->dtype, factor, 0);
  int scatters = kind == SG_REDUCE_SCATTER || kind == SG_ALL_TO_ALL;
  int gathers = kind == SG_ALL_GATHER || kind == SG_ALL_TO_ALL;
  sg_u32 width = width_of(a->dtype), pieces = scatters ? a->ranks : 1, stride = SG_CHUNK_BYTES / pieces & ~7u;
  sg_u64 total = channels_end(a->channels) ? a->count * width : 0;
  for (sg_u64 start = 0; start + (sg_u64)block_id() * stride < total; start += (sg_u64)a->channels * stride) {
    FOR_EACH_PIECE(channel, first, a->channels, start, stride, total) {
      sg_u64 own = chunks_of(a, channel, own_round(a, channel) + 1) + (sg_u64)a->rank * SG_CHUNK_BYTES;
      for (sg_u64 piece = 0; piece < pieces && (kind != SG_BROADCAST || a->rank == root); piece++) {
        sg_u64 to = own + piece * stride, from = a->in + piece * total + first, bytes = smaller(total - first, stride);
        if (scaling == SG_UNSCALED) copy_bytes(to, from, bytes);
        else copy_scaled(a->dtype, to, from, (sg_u32)bytes / width, factor);
      }
    }
    finish_accesses();
    if (!share_result(thread_id() == 0 && meet_peers(a, start, stride, total))) return;
    FOR_EACH_PIECE(channel, first, a->channels, start, stride, total) {
      sg_u32 bytes = (sg_u32)smaller(total - first, stride);
      sg_u64 chunks = chunks_of(a, channel, own_round(a, channel)) + (scatters ? (sg_u64)a->rank * stride : 0);
      if (gathers) {
        for (sg_u64 peer = 0; peer < a->ranks; peer++) {
          copy_bytes(a->out + peer * total + first, chunks + peer * SG_CHUNK_BYTES, bytes);
        }
      } else if (kind == SG_BROADCAST) {
        copy_bytes(a->out + first, chunks + (sg_u64)root * SG_CHUNK_BYTES, bytes);
      } else if (kind != SG_REDUCE || a->rank == root) {
        reduce(a, a->out + first, chunks, bytes / width);
      }
    }
  }
}

KERNEL sg_all_reduce(struct sg_all_reduce_args a) { collective(&a, SG_ALL_REDUCE, 0, SG_UNSCALED, 0); }

KERNEL sg_collective(struct sg_collective_args a) { collective(&a.call, a.kind, a.root, a.scaling, a.factor); }

INLINE int wait_for_flag(const struct sg_send_recv_args *a, sg_u64 flag, sg_u32 value) {
  sg_u64 start = ticks();
  for (sg_u32 spins = 0; load_flag(flag) != value; spins++) {
    if (!keep_waiting(a->failed, start, a->limit_ticks, spins)) return 0;
  }
  return 1;
}

/* Copies a chunk into or out of a mailbox once its flag is `before`, and then sets the flag to `after`. */
INLINE int use_mailbox(const struct sg_send_recv_args *a, sg_u64 flag, sg_u32 before, sg_u32 after,
                       sg_u64 to, sg_u64 from, sg_u64 bytes_left) {
  if (!share_result(thread_id() == 0 && wait_for_flag(a, flag, before))) return 0;
  copy_bytes(to, from, smaller(bytes_left, SG_CHUNK_BYTES));
  finish_accesses();
  if (thread_id() == 0) store_flag(flag, after);
  return 1;
}

/* One send and one receive, either of which may be empty. They take turns, so that a ring of ranks
 * cannot deadlock. A mailbox's flag is 0 while it is empty, and else its receiver's rank plus 1.
 * As in NCCL, a send ends only when its receiver has taken the data. */
KERNEL sg_send_recv(struct sg_send_recv_args a) {
  sg_u64 longer = a.send_bytes > a.recv_bytes ? a.send_bytes : a.recv_bytes;
  for (sg_u64 start = 0; start < longer; start += SG_CHANNELS * SG_CHUNK_BYTES) {
    FOR_EACH_PIECE(channel, first, SG_CHANNELS, start, SG_CHUNK_BYTES, a.send_bytes) {
      sg_u64 box = a.outbox + channel * SG_MAILBOX_BYTES;
      if (!use_mailbox(&a, box, 0, a.receiver + 1, box + SG_COUNTER_BYTES, a.in + first, a.send_bytes - first)) return;
    }
    FOR_EACH_PIECE(channel, first, SG_CHANNELS, start, SG_CHUNK_BYTES, a.recv_bytes) {
      sg_u64 box = a.inbox + channel * SG_MAILBOX_BYTES;
      if (!use_mailbox(&a, box, a.rank + 1, 0, a.out + first, box + SG_COUNTER_BYTES, a.recv_bytes - first)) return;
    }
  }
  FOR_EACH_PIECE(channel, first, SG_CHANNELS, 0, SG_CHUNK_BYTES, a.send_bytes) {
    if (thread_id() == 0) wait_for_flag(&a, a.outbox + channel * SG_MAILBOX_BYTES, 0);
  }
}

#endif
