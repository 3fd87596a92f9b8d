#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

/* hip_ext.h is not in the pinned headers, so hipExtModuleLaunchKernel is declared here, and ci/check-tree
 * compares the two. The function has two names, because older runtimes export only the mangled one. */
#define EXT_LAUNCH(name)                                                                          \
  hipError_t name(hipFunction_t f, uint32_t globalX, uint32_t globalY, uint32_t globalZ,          \
                  uint32_t localX, uint32_t localY, uint32_t localZ, size_t sharedMemBytes,       \
                  hipStream_t stream, void **kernelParams, void **extra, hipEvent_t startEvent,   \
                  hipEvent_t stopEvent, uint32_t flags);
EXT_LAUNCH(hipExtModuleLaunchKernel)
EXT_LAUNCH(_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j)
