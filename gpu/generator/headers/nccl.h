/* nccl.h includes CUDA's small-float headers but uses nothing from them. */
#define __CUDA_FP16_H__
#define __CUDA_BF16_H__
#define __CUDA_FP8_H__
#include <nccl.h>
