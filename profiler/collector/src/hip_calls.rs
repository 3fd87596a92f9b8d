//! Reads the stream and the intent from a HIP call's arguments, for both of ROCm's sources.

use std::ffi::c_void;

use streamgate_gpu::bindings::hip;

use crate::{field, recording::Intent};

const PER_THREAD_STREAM: u64 = 2;

/// Where a source keeps the arguments that matter.
pub struct Offsets {
    pub streams: &'static [(&'static str, u32)],
    pub copy_kind: u32,
    pub copy_bytes: u32,
}

/// The [`Offsets`] that the generated constants in scope give.
macro_rules! offsets {
    () => {
        $crate::hip_calls::Offsets {
            streams: &[
                ("hipLaunchKernel", STREAM_IN_hipLaunchKernel),
                ("hipExtLaunchKernel", STREAM_IN_hipExtLaunchKernel),
                ("hipLaunchCooperativeKernel", STREAM_IN_hipLaunchCooperativeKernel),
                ("hipModuleLaunchKernel", STREAM_IN_hipModuleLaunchKernel),
                ("hipModuleLaunchCooperativeKernel", STREAM_IN_hipModuleLaunchCooperativeKernel),
                ("hipExtModuleLaunchKernel", STREAM_IN_hipExtModuleLaunchKernel),
                ("hipGraphLaunch", STREAM_IN_hipGraphLaunch),
                ("hipMemcpyAsync", STREAM_IN_hipMemcpyAsync),
                ("hipMemcpyWithStream", STREAM_IN_hipMemcpyWithStream),
                ("hipMemcpyPeerAsync", STREAM_IN_hipMemcpyPeerAsync),
                ("hipMemcpyHtoDAsync", STREAM_IN_hipMemcpyHtoDAsync),
                ("hipMemcpyDtoHAsync", STREAM_IN_hipMemcpyDtoHAsync),
                ("hipMemcpyDtoDAsync", STREAM_IN_hipMemcpyDtoDAsync),
                ("hipMemsetAsync", STREAM_IN_hipMemsetAsync),
                ("hipMemsetD8Async", STREAM_IN_hipMemsetD8Async),
                ("hipMemsetD16Async", STREAM_IN_hipMemsetD16Async),
                ("hipMemsetD32Async", STREAM_IN_hipMemsetD32Async),
                ("hipEventRecord", STREAM_IN_hipEventRecord),
                ("hipStreamWaitEvent", STREAM_IN_hipStreamWaitEvent),
                ("hipStreamDestroy", STREAM_IN_hipStreamDestroy),
            ],
            copy_kind: KIND_IN_hipMemcpyAsync,
            copy_bytes: BYTES_IN_hipMemcpyAsync,
        }
    };
}
pub(crate) use offsets;

impl Offsets {
    /// # Safety
    /// `payload` must hold the arguments of the call with this name, in this source's layout.
    pub unsafe fn read(&self, name: &str, payload: *const c_void) -> (Option<u64>, Intent) {
        let plain = name.strip_suffix("_spt").unwrap_or(name);
        let mut intent = Intent::of(plain);
        let offset =
            self.streams.iter().find(|(call, _)| *call == plain).map(|&(_, offset)| offset);
        // SAFETY: the caller's promise; the offsets are from the source's header.
        let stream = unsafe {
            if plain == "hipMemcpyAsync" {
                let direction = match field(payload, self.copy_kind) {
                    hip::hipMemcpyHostToDevice => "HtoD",
                    hip::hipMemcpyDeviceToHost => "DtoH",
                    hip::hipMemcpyDeviceToDevice => "DtoD",
                    _ => "Unknown",
                };
                intent = Intent::Copy { direction, bytes: Some(field(payload, self.copy_bytes)) };
            }
            offset.map(|offset| field::<u64>(payload, offset))
        };
        let stream = stream.or(intent.implied_stream(plain));
        (
            stream.map(
                |handle| if plain != name && handle <= 1 { PER_THREAD_STREAM } else { handle },
            ),
            intent,
        )
    }
}
