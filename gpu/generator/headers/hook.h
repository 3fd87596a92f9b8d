#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime.h>

#include <hip/hip_deprecated.h>
#include <hip/amd_detail/hip_prof_str.h>

enum sizes { API_DATA_BYTES = sizeof(hip_api_data_t) };
