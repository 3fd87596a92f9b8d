#define __HIP_PLATFORM_AMD__
#include <hsa/hsa.h>
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/hip/api_args.h>
#include <rocprofiler-sdk/marker/api_args.h>
#include <rocprofiler-sdk/registration.h>
#include <stddef.h>

/* The packaged copies of these two headers are abridged, and have lost their C linkage. */
extern "C" {
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
}

/* Declarations that the packaged headers lack, as ROCm 6.2 to 7.0 have them. ROCm 7.0 appends two addresses
 * to a copy's payload. */
extern "C" {
typedef struct rocprofiler_callback_tracing_memory_copy_data_t {
  uint64_t size;
  rocprofiler_timestamp_t start_timestamp;
  rocprofiler_timestamp_t end_timestamp;
  rocprofiler_agent_id_t dst_agent_id;
  rocprofiler_agent_id_t src_agent_id;
  uint64_t bytes;
} rocprofiler_callback_tracing_memory_copy_data_t;

typedef struct rocprofiler_callback_tracing_kernel_dispatch_data_t {
  uint64_t size;
  rocprofiler_timestamp_t start_timestamp;
  rocprofiler_timestamp_t end_timestamp;
  rocprofiler_kernel_dispatch_info_t dispatch_info;
} rocprofiler_callback_tracing_kernel_dispatch_data_t;

rocprofiler_status_t rocprofiler_at_intercept_table_registration(
    void (*callback)(rocprofiler_intercept_table_t kind, uint64_t version, uint64_t instance,
                     void **tables, uint64_t count, void *data),
    int kinds, void *data);
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t *now);
rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(
    rocprofiler_callback_tracing_kind_t kind, rocprofiler_tracing_operation_t operation,
    const char **name, uint64_t *length);
}

/* Offsets into an agent, an HSA queue and a kernel dispatch packet. */
enum offsets {
  AGENT_ID = offsetof(rocprofiler_agent_v0_t, id),
  AGENT_TYPE = offsetof(rocprofiler_agent_v0_t, type),
  AGENT_INDEX = offsetof(rocprofiler_agent_v0_t, logical_node_type_id),
  QUEUE_PACKETS = offsetof(hsa_queue_t, base_address),
  QUEUE_SIZE = offsetof(hsa_queue_t, size),
  QUEUE_ID = offsetof(hsa_queue_t, id),
  PACKET_BYTES = sizeof(hsa_kernel_dispatch_packet_t),
  PACKET_WORKGROUP = offsetof(hsa_kernel_dispatch_packet_t, workgroup_size_x),
  PACKET_GRID = offsetof(hsa_kernel_dispatch_packet_t, grid_size_x),
};
