#include <cupti.h>
#include <stddef.h>

/* Where each driver call that enqueues work keeps its stream. */
#define STREAM(call) STREAM_IN_##call = offsetof(call##_params, hStream)
enum stream_offsets {
  STREAM(cuLaunchKernel),
  STREAM(cuLaunchCooperativeKernel),
  STREAM(cuGraphLaunch),
  STREAM(cuMemcpyAsync),
  STREAM(cuMemcpyPeerAsync),
  STREAM(cuMemcpyHtoDAsync_v2),
  STREAM(cuMemcpyDtoHAsync_v2),
  STREAM(cuMemcpyDtoDAsync_v2),
  STREAM(cuMemsetD8Async),
  STREAM(cuMemsetD16Async),
  STREAM(cuMemsetD32Async),
  STREAM(cuEventRecord),
  STREAM(cuStreamWaitEvent),
  STREAM(cuStreamDestroy_v2),
  STREAM_IN_CUlaunchConfig = offsetof(CUlaunchConfig, hStream),
};
