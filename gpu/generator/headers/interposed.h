/* Declares every function that the sanitizer and the guard may interpose on. */

/* This makes cuda.h declare every version of each call, and its per-thread form. */
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>
#include <stddef.h>

#include "hip.h"

/* nccl.h needs one type of CUDA's runtime, whose other types clash with HIP's. */
#define __CUDA_RUNTIME_H__
typedef CUstream cudaStream_t;
#include "nccl.h"

/* RCCL's own collectives, and the calls of later releases of RCCL and NCCL. */
#define ALL_TO_ALL_V(name)                                                                                  \
  ncclResult_t name(const void *sendbuff, const size_t *sendcounts, const size_t *sdispls, void *recvbuff, \
                    const size_t *recvcounts, const size_t *rdispls, ncclDataType_t datatype, ncclComm_t comm, cudaStream_t);
ALL_TO_ALL_V(ncclAllToAllv)
ALL_TO_ALL_V(ncclAlltoAllv)
ncclResult_t ncclAllReduceWithBias(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, ncclRedOp_t,
                                   ncclComm_t comm, cudaStream_t stream, const void *);
ncclResult_t ncclPutSignal(const void *sendbuff, size_t count, ncclDataType_t datatype, int, void *, size_t, int, int,
                           unsigned, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclSignal(int, int, int, unsigned, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclWaitSignal(int, void *, ncclComm_t comm, cudaStream_t stream);

/* Calls of later releases of HIP, as clr's hip_table_interface.cpp has them. Only the streams and events matter. */
hipError_t hipExecutionCtxStreamCreate(hipStream_t *, void *, unsigned flags, int);
hipError_t hipExecutionCtxRecordEvent(void *, hipEvent_t);
hipError_t hipExecutionCtxWaitEvent(void *, hipEvent_t);
hipError_t hipExecutionCtxSynchronize(void *);
hipError_t hipStreamGetDevResource(hipStream_t, void *, int);
hipError_t hipStreamCopyAttributes(hipStream_t, hipStream_t);
hipError_t hipGetProcAddress_spt(const char *, void **, int, uint64_t, void *);
#define PREFETCH(name) hipError_t name(void *, size_t *, size_t, void *, size_t *, size_t, unsigned long long, hipStream_t);
#define DISCARD(name) hipError_t name(void *, size_t *, size_t, unsigned long long, hipStream_t);
PREFETCH(hipMemPrefetchBatchAsync)
PREFETCH(hipMemDiscardAndPrefetchBatchAsync)
PREFETCH(hipDrvMemDiscardAndPrefetchBatchAsync)
DISCARD(hipMemDiscardBatchAsync)
DISCARD(hipDrvMemDiscardBatchAsync)
/* AMD's development sources have had the stream in two places, so no argument of this call is read. */
hipError_t hipExtMemcpyBatchAsync(void);

/* The older form of hipExtModuleLaunchKernel, which has no flags. */
EXT_LAUNCH(hipHccModuleLaunchKernel)
EXT_LAUNCH(_Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_)

/* HIP passes every code object to this call of the HSA runtime. Its status is an integer too. */
hipError_t hsa_code_object_reader_create_from_memory(const void *, size_t, void *);

/* The layout of a launch's attributes, as sanitizer/preload/src/arguments.rs assumes it. */
_Static_assert(offsetof(CUlaunchConfig, attrs) == 40 && offsetof(CUlaunchConfig, numAttrs) == 48, "");
_Static_assert(sizeof(CUlaunchAttribute) == 72 && offsetof(CUlaunchAttribute, value.launchCompletionEvent.event) == 8, "");
_Static_assert(offsetof(CUlaunchAttribute, value.programmaticEvent.event) == 8, "");
_Static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT == 7 && CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT == 12, "");
