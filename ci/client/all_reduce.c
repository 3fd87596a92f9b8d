/* An ordinary HIP and NCCL program that does not depend on streamgate. It checks every datatype and
 * operator across devices in one process, a sum across processes, and the errors for misuse. */
#include <hip/hip_runtime_api.h>
#ifdef USE_RCCL_H
#include <rccl/rccl.h>
#else
#include <nccl.h>
#endif
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EXPECT(condition)                                    \
  do {                                                       \
    if (!(condition)) {                                      \
      fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
      exit(1);                                               \
    }                                                        \
  } while (0)
#define OK(call) EXPECT((call) == 0)

enum { RANKS = 3, COUNT = 70001, WIDEST = 8 };
/* In place of an operator: a sum in which rank r multiplies its terms by r + 1. */
#define WEIGHTED_SUM ncclNumOps

static const size_t widths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};

/* Signed types get negative terms, and real types fractions. Products fit in every type. */
static double term(ncclDataType_t type, int rank, size_t i) {
  double value = 1 + (i * 7 + rank * 3) % 5;
  int is_unsigned = type == ncclUint8 || type == ncclUint32 || type == ncclUint64;
  if (!is_unsigned && (i + rank) % 3 == 0) value = -value;
  /* Small enough that half precision needs its subnormals for some sums and products. */
  return type >= ncclFloat16 ? value / (i % 2 ? 4 : 1 << 16) : value;
}

static void store(ncclDataType_t type, void *array, size_t i, double value) {
  float single = value;
  uint32_t bits;
  memcpy(&bits, &single, sizeof bits);
  switch (type) {
  case ncclFloat16: ((_Float16 *)array)[i] = single; break;
  case ncclBfloat16: ((uint16_t *)array)[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16; break;
  case ncclFloat32: ((float *)array)[i] = single; break;
  case ncclFloat64: ((double *)array)[i] = value; break;
  default: memcpy((char *)array + i * widths[type], &(int64_t){value}, widths[type]);
  }
}

static double reduce(ncclDataType_t type, ncclRedOp_t op, size_t i) {
  double total = term(type, 0, i);
  for (int rank = 1; rank < RANKS; rank++) {
    double next = term(type, rank, i);
    if (op == ncclProd) total *= next;
    else if (op == ncclMax) total = next > total ? next : total;
    else if (op == ncclMin) total = next < total ? next : total;
    else total += op == WEIGHTED_SUM ? next * (rank + 1) : next;
  }
  return op == ncclAvg ? total / RANKS : total;
}

struct rank {
  ncclComm_t comm;
  hipStream_t stream;
  void *data, *factor;
};

static _Alignas(WIDEST) char host[COUNT * WIDEST], expected[COUNT * WIDEST];

static struct rank prepare(int device, ncclComm_t comm) {
  struct rank rank = {.comm = comm};
  OK(hipSetDevice(device));
  OK(hipMalloc(&rank.data, sizeof host) || hipMalloc(&rank.factor, WIDEST));
  OK(hipStreamCreateWithFlags(&rank.stream, hipStreamNonBlocking));
  return rank;
}

/* Makes rank r's operator for a weighted sum. The factor of an odd rank is in device memory. */
static ncclRedOp_t weighted_sum(struct rank *ranks, int r, ncclDataType_t type) {
  _Alignas(WIDEST) char factor[WIDEST] = {0};
  store(type, factor, 0, r + 1);
  OK(hipMemcpy(ranks[r].factor, factor, WIDEST, hipMemcpyHostToDevice));
  ncclRedOp_t op;
  ncclScalarResidence_t place = r % 2 ? ncclScalarDevice : ncclScalarHostImmediate;
  OK(ncclRedOpCreatePreMulSum(&op, r % 2 ? ranks[r].factor : factor, type, place, ranks[r].comm));
  return op;
}

/* Runs and checks one all-reduce on ranks `first` to `last`, which belong to this process. */
static void all_reduce(struct rank *ranks, int first, int last, ncclDataType_t type, ncclRedOp_t op) {
  size_t bytes = COUNT * widths[type];
  OK(ncclGroupStart());
  for (int r = first; r <= last; r++) {
    for (size_t i = 0; i < COUNT; i++) store(type, host, i, term(type, r, i));
    OK(hipMemcpy(ranks[r].data, host, bytes, hipMemcpyHostToDevice));
    ncclRedOp_t own = op == WEIGHTED_SUM ? weighted_sum(ranks, r, type) : op;
    OK(ncclAllReduce(ranks[r].data, ranks[r].data, COUNT, type, own, ranks[r].comm, ranks[r].stream));
    if (op == WEIGHTED_SUM) OK(ncclRedOpDestroy(own, ranks[r].comm));
  }
  OK(ncclGroupEnd());
  for (size_t i = 0; i < COUNT; i++) store(type, expected, i, reduce(type, op, i));
  for (int r = first; r <= last; r++) {
    OK(hipStreamSynchronize(ranks[r].stream));
    OK(hipMemcpy(host, ranks[r].data, bytes, hipMemcpyDeviceToHost));
    if (memcmp(host, expected, bytes) != 0) {
      fprintf(stderr, "wrong result for type %d, operator %d, rank %d\n", type, op, r);
      exit(1);
    }
  }
}

static void across_processes(void) {
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  for (int r = 0; r < RANKS; r++) {
    if (fork() != 0) continue;
    struct rank ranks[RANKS];
    ranks[r] = prepare(r, NULL);
    OK(ncclCommInitRank(&ranks[r].comm, RANKS, id, r));
    all_reduce(ranks, r, r, ncclFloat32, ncclSum);
    OK(ncclCommDestroy(ranks[r].comm));
    exit(0);
  }
  for (int status; wait(&status) > 0;) OK(status);
}

static void across_devices(void) {
  ncclComm_t comms[RANKS];
  struct rank ranks[RANKS];
  OK(ncclCommInitAll(comms, RANKS, NULL));
  for (int r = 0; r < RANKS; r++) {
    int count, rank, device;
    ranks[r] = prepare(r, comms[r]);
    OK(ncclCommCount(comms[r], &count) || ncclCommUserRank(comms[r], &rank) || ncclCommCuDevice(comms[r], &device));
    EXPECT(count == RANKS && rank == r && device == r);
  }
  for (int type = ncclInt8; type <= ncclBfloat16; type++) {
    for (int op = ncclSum; op <= WEIGHTED_SUM; op++) all_reduce(ranks, 0, RANKS - 1, type, op);
  }

  /* An operator serves only its own type and communicator, and only until it is destroyed. */
  ncclRedOp_t own = weighted_sum(ranks, 0, ncclFloat32);
  EXPECT(ncclAllReduce(host, host, 1, ncclInt32, own, comms[0], NULL) == ncclInvalidArgument);
  EXPECT(ncclAllReduce(host, host, 1, ncclFloat32, own, comms[1], NULL) == ncclInvalidArgument);
  OK(ncclRedOpDestroy(own, comms[0]));
  EXPECT(ncclAllReduce(host, host, 1, ncclFloat32, own, comms[0], NULL) == ncclInvalidArgument);
  EXPECT(ncclRedOpDestroy(own, comms[0]) == ncclInvalidArgument);
  EXPECT(ncclRedOpDestroy(ncclSum, comms[0]) == ncclInvalidArgument);

  /* A collective that the peers never join times out, and the communicator reports the error. */
  ncclResult_t later;
  OK(ncclAllReduce(ranks[0].data, ranks[0].data, 1, ncclInt8, ncclSum, comms[0], ranks[0].stream));
  OK(hipStreamSynchronize(ranks[0].stream) || ncclCommGetAsyncError(comms[0], &later));
  EXPECT(later == ncclRemoteError);
  for (int r = 0; r < RANKS; r++) OK(ncclCommAbort(comms[r]));
  EXPECT(ncclAllReduce(host, host, 1, ncclInt8, ncclSum, comms[0], NULL) == ncclInvalidArgument);
}

static void misuse(void) {
  ncclComm_t comms[2];
  ncclUniqueId id;
  OK(ncclGetUniqueId(&id));
  EXPECT(ncclGroupEnd() == ncclInvalidUsage);
  EXPECT(ncclCommInitAll(comms, 2, (int[]){0, 0}) == ncclInvalidUsage);
  EXPECT(strstr(ncclGetLastError(NULL), "listed twice"));
  EXPECT(ncclCommInitRank(comms, 2, id, 2) == ncclInvalidArgument);
  EXPECT(ncclCommInitRank(comms, 2, (ncclUniqueId){{0}}, 0) == ncclInvalidArgument);
}

int main(void) {
  /* The test with several processes runs first, since a process that has started its GPU runtime cannot fork.
   * */
  across_processes();
  across_devices();
  misuse();
  puts("ok");
}
