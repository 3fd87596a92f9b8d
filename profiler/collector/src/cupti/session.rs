//! The collector's subscription to CUPTI, and how it starts, flushes and stops tracing.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use streamgate_gpu::loader;

use super::bindings::*;
use crate::{
    ffi::call,
    recording,
    signature::{MOST_OPERATIONS, Signatures, is_query},
    source::{Result, Source},
};

const ACTIVITIES: [CUpti_ActivityKind; 4] = [
    // The concurrent kind is used, since `CUPTI_ACTIVITY_KIND_KERNEL` would serialise the streams.
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];

pub struct Session {
    pub table: Cupti,
    pub signatures: Signatures,
    pub is_ending: AtomicBool,
    pub version: u32,
    pub subscriber: usize,
}

pub static SESSION: OnceLock<Result<Session>> = OnceLock::new();

pub fn get() -> Option<&'static Session> {
    SESSION.get()?.as_ref().ok()
}

impl Session {
    /// Leaves CUPTI as it was before the collector subscribed. The recording must have ended.
    pub fn unsubscribe(&self) -> Result<()> {
        self.stop()?;
        // SAFETY: the handle is CUPTI's own, and it answers a stale one with an error.
        unsafe { call!(self.table, cuptiUnsubscribe(self.subscriber as _)) }
    }

    fn set_callbacks(&self, enable: bool) -> Result<()> {
        // SAFETY: the handle is CUPTI's own, and it answers a stale one with an error.
        unsafe {
            call!(
                self.table,
                cuptiEnableDomain(enable.into(), self.subscriber as _, CUPTI_CB_DOMAIN_DRIVER_API)
            )
        }
    }

    /// Enables the callback of every driver call except queries. The runtime makes several queries
    /// for each launch, and every callback costs time. Queries must be left out from the start,
    /// since switching a callback off during a call loses later callbacks.
    fn enable_all_but_queries(&self) -> Result<()> {
        const DOMAIN: CUpti_CallbackDomain = CUPTI_CB_DOMAIN_DRIVER_API;
        (1..MOST_OPERATIONS as u32).try_for_each(|operation| {
            let mut name = ptr::null();
            // SAFETY: the pointer is valid, CUPTI keeps its names, and the handle is CUPTI's own.
            unsafe {
                let exists = call!(self.table, cuptiGetCallbackName(DOMAIN, operation, &mut name))
                    .is_ok()
                    && !name.is_null();
                if !exists || is_query(&loader::owned_string(name)) {
                    return Ok(());
                }
                call!(self.table, cuptiEnableCallback(1, self.subscriber as _, DOMAIN, operation))
            }
        })
    }

    fn deliver(&self, flags: u32) -> Result<()> {
        let mut dropped = 0;
        // SAFETY: the pointer is valid; a null context means the one global queue.
        unsafe {
            call!(self.table, cuptiActivityFlushAll(flags))?;
            call!(self.table, cuptiActivityGetNumDroppedRecords(ptr::null_mut(), 0, &mut dropped))?;
        }
        recording::add_dropped(dropped as u64);
        Ok(())
    }
}

impl Source for Session {
    fn name(&self) -> String {
        format!("CUPTI (API version {})", self.version)
    }

    fn now(&self) -> i64 {
        let mut now = 0;
        // SAFETY: the pointer is valid.
        let _ = unsafe { call!(self.table, cuptiGetTimestamp(&mut now)) };
        now as i64
    }

    fn start(&self) -> Result<()> {
        self.is_ending.store(false, Ordering::Relaxed);
        for kind in ACTIVITIES {
            // SAFETY: the call takes no pointers.
            unsafe { call!(self.table, cuptiActivityEnable(kind)) }?;
        }
        // `profile` leaves the queries out. A program that asks for its own trace counts its calls,
        // and needs them.
        if crate::session::is_profiled() {
            self.enable_all_but_queries()
        } else {
            self.set_callbacks(true)
        }
    }

    fn flush(&self) -> Result<()> {
        self.deliver(0)
    }

    fn stop(&self) -> Result<()> {
        self.set_callbacks(false)?;
        // The flush is forced, since one kernel that still runs would otherwise hold back its whole
        // buffer.
        self.is_ending.store(true, Ordering::Relaxed);
        self.deliver(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)?;
        // SAFETY: the call takes no pointers.
        ACTIVITIES
            .into_iter()
            .try_for_each(|kind| unsafe { call!(self.table, cuptiActivityDisable(kind)) })
    }
}
