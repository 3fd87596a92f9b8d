#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime.h>

#include <hip/hip_deprecated.h>
#include <hip/amd_detail/hip_prof_str.h>
#include <stddef.h>

/* Offsets into what HIP's tracer hook is given for an API call. */
#define ARGUMENT(call, field) offsetof(hip_api_data_t, args.call.field)
#define STREAM(call) STREAM_IN_##call = ARGUMENT(call, stream)
enum offsets {
  API_DATA_BYTES = sizeof(hip_api_data_t),
  STREAM(hipLaunchKernel),
  STREAM(hipExtLaunchKernel),
  STREAM(hipLaunchCooperativeKernel),
  STREAM(hipModuleLaunchKernel),
  STREAM(hipModuleLaunchCooperativeKernel),
  STREAM_IN_hipExtModuleLaunchKernel = ARGUMENT(hipExtModuleLaunchKernel, hStream),
  STREAM(hipGraphLaunch),
  STREAM(hipMemcpyAsync),
  STREAM(hipMemcpyWithStream),
  STREAM(hipMemcpyPeerAsync),
  STREAM(hipMemcpyHtoDAsync),
  STREAM(hipMemcpyDtoHAsync),
  STREAM(hipMemcpyDtoDAsync),
  STREAM(hipMemsetAsync),
  STREAM(hipMemsetD8Async),
  STREAM(hipMemsetD16Async),
  STREAM(hipMemsetD32Async),
  STREAM(hipEventRecord),
  STREAM(hipStreamWaitEvent),
  STREAM(hipStreamDestroy),
  KIND_IN_hipMemcpyAsync = ARGUMENT(hipMemcpyAsync, kind),
  BYTES_IN_hipMemcpyAsync = ARGUMENT(hipMemcpyAsync, sizeBytes),
};
