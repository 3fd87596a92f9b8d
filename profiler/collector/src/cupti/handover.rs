//! Hands CUPTI over to a profiler in the program, such as torch.profiler.
//!
//! CUPTI has one subscriber, one pair of buffer callbacks and one clock for each process. The
//! collector interposes on the functions that claim these. At the program's first such call, the
//! collector ends its own recording and says so, and the program's profile stays complete.

use std::{ffi::c_void, sync::Once};

use super::{bindings::CUptiResult, library, session};
use crate::source::Result;

const REASON: &str = "the program started a profiler of its own, such as torch.profiler, and CUPTI serves only one, \
    so streamgate stopped tracing there; run `streamgate trace check` on the program's own trace, or switch its profiler off";
/// `CUPTI_ERROR_NOT_SUPPORTED`.
const NOT_SUPPORTED: CUptiResult = 27;

static CLAIMED: Once = Once::new();

/// Fails if the program has claimed CUPTI before the collector could.
pub fn require_unclaimed() -> Result<()> {
    if CLAIMED.is_completed() { Err(REASON.into()) } else { Ok(()) }
}

fn hand_over() {
    CLAIMED.call_once(|| {
        let Some(ours) = session::get() else { return };
        crate::session::abandon(REASON);
        if let Err(error) = ours.unsubscribe() {
            eprintln!("streamgate: the program's own profile may be empty: {error}");
        }
    });
}

macro_rules! claims {
    ($($export:ident: $function:ident($($argument:ident),*);)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case)]
        unsafe extern "C" fn $export($($argument: *mut c_void),*) -> CUptiResult {
            type Function = unsafe extern "C" fn($($argument: *mut c_void),*) -> CUptiResult;
            hand_over();
            let Ok(cupti) = library::open() else { return NOT_SUPPORTED };
            // SAFETY: each argument is a pointer, and is passed on as the program gave it.
            unsafe {
                let function = cupti.get::<Function>(stringify!($function));
                function.map_or(NOT_SUPPORTED, |function| function($($argument),*))
            }
        }
    )*};
}

claims! {
    collector_cuptiSubscribe: cuptiSubscribe(subscriber, callback, data);
    collector_cuptiSubscribe_v2: cuptiSubscribe_v2(subscriber, callback, data, parameters);
    collector_cuptiActivityRegisterCallbacks: cuptiActivityRegisterCallbacks(request, complete);
    collector_cuptiActivityRegisterTimestampCallback: cuptiActivityRegisterTimestampCallback(clock);
}
