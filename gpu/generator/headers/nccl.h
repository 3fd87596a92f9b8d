/* nccl.h includes CUDA's small-float headers but uses nothing from them. */
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
#include <nccl.h>

/* RCCL had an all-to-all before NCCL did, under this name. */
ncclResult_t ncclAllToAll(const void *input, void *output, size_t count, ncclDataType_t datatype, ncclComm_t comm,
                          cudaStream_t stream);
