//! Subscribes to CUPTI, once for each process.

use std::ptr;

use super::{
    arguments::CALLS,
    bindings::*,
    callbacks, handover, library,
    session::{SESSION, Session},
};
use crate::{
    ffi::call,
    signature::Signatures,
    source::{Result, Source},
};

/// The API version of CUPTI 12.0. The fields that the collector reads have the same offsets from
/// there to the pinned headers.
const OLDEST_VERSION: u32 = 18;
pub fn source() -> Result<&'static dyn Source> {
    SESSION.get_or_init(subscribe).as_ref().map(|session| session as _).map_err(String::clone)
}

fn subscribe() -> Result<Session> {
    handover::require_unclaimed()?;
    // SAFETY: the table's types are generated from CUPTI's headers.
    let table =
        unsafe { Cupti::from_library(library::open()?) }.map_err(|error| error.to_string())?;
    let (mut version, mut subscriber) = (0, ptr::null_mut());
    // SAFETY: the pointers are valid, and each callback has CUPTI's type.
    unsafe {
        call!(table, cuptiGetVersion(&mut version))?;
        if version < OLDEST_VERSION {
            return Err(format!("CUPTI API version {version} is older than CUDA 12's"));
        }
        call!(table, cuptiSubscribe(&mut subscriber, Some(callbacks::on_call), ptr::null_mut()))
            .map_err(|error| {
                format!(
                    "{error}; CUPTI needs a driver at least as new, and no other profiler attached"
                )
            })?;
        call!(
            table,
            cuptiActivityRegisterCallbacks(
                Some(callbacks::allocate_buffer),
                Some(callbacks::on_records)
            )
        )?;
    }
    Ok(Session {
        table,
        signatures: Signatures::new(CALLS),
        is_ending: false.into(),
        version,
        subscriber: subscriber as usize,
    })
}
