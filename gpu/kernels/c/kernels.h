/* The kernels' arguments. Each kernel takes one struct by value, so its layout is the same in a
 * kernarg segment, a PTX parameter and a host call. Addresses are passed as integers. */
#ifndef STREAMGATE_KERNELS_H
#define STREAMGATE_KERNELS_H

typedef unsigned int sg_u32;
typedef unsigned long long sg_u64;

#define SG_BLOCK 256 /* threads in a block */
#define SG_TILE 1024 /* elements that one block of an element-wise kernel covers */
#define SG_PERIOD 61 /* elements in the fill pattern; a prime, so it divides no chunk size */

#define SG_CHANNELS 16      /* most blocks in a collective */
#define SG_CHUNK_BYTES 32768 /* bytes that one block exchanges in a round */
#define SG_COUNTER_BYTES 128 /* gives each counter its own cache line on every supported GPU */
#define SG_MAILBOX_BYTES (SG_COUNTER_BYTES + SG_CHUNK_BYTES) /* a flag, and then one chunk */

#define SG_HOST_TICKS_PER_MS 100000

/* The values equal those of ncclDataType_t and ncclRedOp_t. */
enum sg_type { SG_I8, SG_U8, SG_I32, SG_U32, SG_I64, SG_U64, SG_F16, SG_F32, SG_F64, SG_BF16, SG_E4M3, SG_E5M2 };
enum sg_op { SG_SUM, SG_PROD, SG_MAX, SG_MIN, SG_AVG };

enum sg_kind { SG_ALL_REDUCE, SG_ALL_GATHER, SG_REDUCE_SCATTER, SG_BROADCAST, SG_REDUCE, SG_ALL_TO_ALL };
enum sg_hold_state { SG_HOLD_QUEUED, SG_HOLD_RUNNING, SG_HOLD_RELEASED, SG_HOLD_EXPIRED };
enum sg_epilogue { SG_PLAIN, SG_SOFTSIGN, SG_SOFTSIGN_BACKWARD };

struct sg_fill_args {
  sg_u64 out, count;
  sg_u32 dtype, seed;
};

struct sg_fill_up_to_args {
  struct sg_fill_args fill;
  sg_u32 largest, reserved;
};

struct sg_add_args {
  sg_u64 in, out, count;
  sg_u32 in_dtype, out_dtype;
};

struct sg_mark_args {
  sg_u64 flag;
};

struct sg_hold_args {
  sg_u64 release, state, limit_ticks;
};

/* out[m][n] = epilogue(sum over k of a[m * a_row + k * a_inner] * b[k * b_inner + n * b_column]) */
struct sg_matmul_args {
  sg_u64 a, b, out, activation;
  sg_u32 rows, columns, inner, a_row, a_inner, b_inner, b_column, epilogue;
};

struct sg_scale_args {
  sg_u64 data, count;
  float factor, offset;
};

struct sg_sgd_args {
  sg_u64 weights, velocity, gradient, count;
  float rate, momentum;
};

/* counters: [channel][rank], SG_COUNTER_BYTES apart. staging: [channel][2][rank][SG_CHUNK_BYTES]. */
struct sg_all_reduce_args {
  sg_u64 in, out, count, counters, staging, failed, limit_ticks;
  sg_u32 rank, ranks, channels, dtype, op, reserved;
};

/* Whether the rank multiplies its input by a factor first, and where that is. */
enum sg_scaling { SG_UNSCALED, SG_FACTOR_IS_VALUE, SG_FACTOR_IS_ADDRESS };

struct sg_collective_args {
  struct sg_all_reduce_args call;
  sg_u64 factor;
  sg_u32 kind, root, scaling, reserved;
};

/* outbox and inbox: [channel][SG_MAILBOX_BYTES]. The inbox is the sending peer's outbox. */
struct sg_send_recv_args {
  sg_u64 in, out, send_bytes, recv_bytes, outbox, inbox, failed, limit_ticks;
  sg_u32 rank, receiver;
};

#endif
