//! One type for each kind of handle, so that swapped arguments do not compile.

use streamgate_gpu::bindings::hip::{hipEvent_t, hipGraph_t, hipGraphExec_t, hipStream_t};

macro_rules! handles {
    ($($(#[$doc:meta])* $handle:ident: $($raw:ty),+;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        pub struct $handle(pub usize);
        $(
            impl From<$raw> for $handle {
                fn from(raw: $raw) -> Self {
                    Self(raw as usize)
                }
            }

            impl From<$handle> for $raw {
                fn from(handle: $handle) -> Self {
                    handle.0 as $raw
                }
            }
        )+
    )*};
}

handles! {
    StreamHandle: hipStream_t;
    EventHandle: hipEvent_t;
    /// A graph or an instantiated graph. The simulator treats the two alike.
    GraphHandle: hipGraph_t, hipGraphExec_t;
}

impl StreamHandle {
    pub const NULL: Self = Self(0);
    pub const LEGACY: Self = Self(1);
    pub const PER_THREAD: Self = Self(2);
}
