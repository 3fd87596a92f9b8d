#define __HIP_PLATFORM_AMD__
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/buffer.h>
#include <rocprofiler-sdk/hip/api_args.h>
#include <rocprofiler-sdk/marker/api_args.h>
#include <rocprofiler-sdk/registration.h>
#include <stddef.h>

/* The packaged copies of these two are abridged, and have lost their C linkage. */
extern "C" {
#include <rocprofiler-sdk/buffer_tracing.h>
#include <rocprofiler-sdk/callback_tracing.h>
}

/* What the packaged headers lack, as ROCm 6.2 to 7.0 have it. 7.0 appends two addresses to the
 * copy record. */
extern "C" {
typedef struct rocprofiler_buffer_tracing_memory_copy_record_t {
  uint64_t size;
  rocprofiler_buffer_tracing_kind_t kind;
  rocprofiler_memory_copy_operation_t operation;
  rocprofiler_async_correlation_id_t correlation_id;
  rocprofiler_thread_id_t thread_id;
  rocprofiler_timestamp_t start_timestamp;
  rocprofiler_timestamp_t end_timestamp;
  rocprofiler_agent_id_t dst_agent_id;
  rocprofiler_agent_id_t src_agent_id;
  uint64_t bytes;
} rocprofiler_buffer_tracing_memory_copy_record_t;

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t context);
rocprofiler_status_t rocprofiler_get_timestamp(rocprofiler_timestamp_t *now);
rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(
    rocprofiler_callback_tracing_kind_t kind, rocprofiler_tracing_operation_t operation,
    const char **name, uint64_t *length);
}

/* Offsets into an agent. */
enum offsets {
  AGENT_ID = offsetof(rocprofiler_agent_v0_t, id),
  AGENT_TYPE = offsetof(rocprofiler_agent_v0_t, type),
  AGENT_INDEX = offsetof(rocprofiler_agent_v0_t, logical_node_type_id),
};
