/* Lets NVIDIA's nccl.h stand in for rccl.h, which differs from it in the name of the stream type
 * and is not packaged anywhere that can be pinned. */
#include <hip/hip_runtime_api.h>
typedef hipStream_t cudaStream_t;
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
