//! The collector's state as a rocprofiler-sdk tool, and how it starts and stops the SDK.

use std::{
    collections::HashMap,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use super::{bindings::*, queues};
use crate::{
    ffi::call,
    signature::Signatures,
    source::{Result, Source},
};

pub struct Tool {
    pub table: Sdk,
    pub version: u32,
    pub tracing: rocprofiler_context_id_t,
    /// The name of each HIP operation, by id. Ids were reordered after ROCm 6.2, so calls are
    /// identified by name.
    pub operations: Vec<String>,
    pub signatures: Signatures,
    /// Each GPU agent's index among the node's GPUs.
    pub gpus: HashMap<u64, u32>,
}

pub static TOOL: OnceLock<Result<Tool>> = OnceLock::new();
/// Whether the runtime has given the SDK its tables. Kineto can start an SDK that HIP never calls.
pub static SEES_RUNTIME: AtomicBool = AtomicBool::new(false);

pub fn get() -> Option<&'static Tool> {
    TOOL.get()?.as_ref().ok()
}

pub fn source() -> Result<&'static dyn Source> {
    match TOOL.get() {
        Some(Ok(tool)) if SEES_RUNTIME.load(Ordering::Acquire) => Ok(tool),
        Some(Err(reason)) => Err(reason.clone()),
        _ => Err(
            "this HIP never loaded rocprofiler-sdk: it was built without rocprofiler-register, \
                     the SDK is not installed, or ROCPROFILER_REGISTER_ENABLED is 0"
                .into(),
        ),
    }
}

pub fn major(version: u32) -> u32 {
    version / 10_000
}

pub fn describe(version: u32) -> String {
    format!("rocprofiler-sdk {}.{}.{}", major(version), version / 100 % 100, version % 100)
}

impl Source for Tool {
    fn name(&self) -> String {
        describe(self.version)
    }

    fn now(&self) -> i64 {
        let mut now = 0;
        // SAFETY: the pointer is valid.
        let _ = unsafe { call!(self.table, rocprofiler_get_timestamp(&mut now)) };
        now as i64
    }

    fn start(&self) -> Result<()> {
        // SAFETY: the call takes no pointers.
        unsafe { call!(self.table, rocprofiler_start_context(self.tracing)) }
    }

    /// The SDK delivers each record at once, so there is nothing to flush.
    fn flush(&self) -> Result<()> {
        Ok(())
    }

    fn stop(&self) -> Result<()> {
        // At exit the SDK may have stopped the context itself, and then refuses. Nothing is lost by that.
        // SAFETY: the call takes no pointers.
        let _ = unsafe { call!(self.table, rocprofiler_stop_context(self.tracing)) };
        Ok(())
    }

    fn unannounced(&self) -> u64 {
        queues::unannounced()
    }

    fn ends_recording_at_exit(&self) -> bool {
        true
    }
}
