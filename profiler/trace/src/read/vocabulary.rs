//! The categories and the keys that matter in an event of the Chrome trace format.

use crate::{ArrowKind, GpuKind, write::WAIT_CATEGORY};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Category {
    Gpu(GpuKind),
    Call,
    Annotation,
    Arrow(ArrowKind),
    /// RPD's arrow from a call to its work, which is its only link between them.
    RpdLink,
    /// The event has no `cat`, as outside Kineto's traces most have none.
    #[default]
    Absent,
    Ignored,
}

impl Category {
    /// Classifies an event's `cat`. The capitalised names are from before PyTorch 1.13.
    pub fn named(name: &[u8]) -> Self {
        match name {
            b"kernel" | b"Kernel" => Self::Gpu(GpuKind::Kernel),
            b"gpu_memcpy" | b"Memcpy" => Self::Gpu(GpuKind::Copy),
            b"gpu_memset" | b"Memset" => Self::Gpu(GpuKind::Memset),
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => Self::Call,
            b"user_annotation" => Self::Annotation,
            b"ac2g" | b"async_gpu" | b"async_cpu_to_gpu" | b"async" => {
                Self::Arrow(ArrowKind::Launch)
            }
            b"api_op" => Self::RpdLink,
            _ if name == WAIT_CATEGORY.as_bytes() => Self::Arrow(ArrowKind::Wait),
            _ => Self::Ignored,
        }
    }
}

/// The members of an event that matter, and then those of its `args`.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Phase,
    Category,
    Name,
    Pid,
    Tid,
    Start,
    Duration,
    Id,
    Device,
    Stream,
    Correlation,
    Queue,
    Bytes,
    Rank,
    Event,
    Placement,
    Graph,
    CopySize,
    CopyKind,
    /// The name that a metadata event gives to a process or a thread.
    GivenName,
    /// RPD's kind of operation.
    Description,
    BeginNs,
    EndNs,
}

impl Field {
    pub fn of_event(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"ph" => Self::Phase,
            b"cat" => Self::Category,
            b"name" => Self::Name,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"ts" => Self::Start,
            b"dur" => Self::Duration,
            b"id" => Self::Id,
            _ => return None,
        })
    }

    pub fn of_arguments(key: &[u8]) -> Option<Self> {
        Some(match key {
            b"device" | b"dev-id" => Self::Device,
            b"stream" | b"stream-id" => Self::Stream,
            b"correlation" | b"correlation_id" => Self::Correlation,
            b"hsa_queue" | b"queue-id" => Self::Queue,
            b"bytes" => Self::Bytes,
            b"rank" => Self::Rank,
            b"event" => Self::Event,
            b"placement" => Self::Placement,
            b"graph id" | b"cuda_graph_id" => Self::Graph,
            b"size" => Self::CopySize,
            b"kind" => Self::CopyKind,
            b"name" => Self::GivenName,
            b"desc" => Self::Description,
            b"BeginNs" => Self::BeginNs,
            b"EndNs" => Self::EndNs,
            _ => return None,
        })
    }
}
