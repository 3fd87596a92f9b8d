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

/* RCCL's own collectives. */
ncclResult_t ncclAllToAllv(const void *, const size_t *, const size_t *, void *, const size_t *, const size_t *,
                           ncclDataType_t, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllReduceWithBias(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, ncclComm_t comm,
                                   cudaStream_t stream, const void *);

/* The layout of a launch's attributes, as sanitizer/preload/src/arguments.rs assumes it. */
_Static_assert(offsetof(CUlaunchConfig, attrs) == 40 && offsetof(CUlaunchConfig, numAttrs) == 48, "");
_Static_assert(sizeof(CUlaunchAttribute) == 72 && offsetof(CUlaunchAttribute, value.launchCompletionEvent.event) == 8, "");
_Static_assert(offsetof(CUlaunchAttribute, value.programmaticEvent.event) == 8, "");
_Static_assert(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT == 7 && CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT == 12, "");
