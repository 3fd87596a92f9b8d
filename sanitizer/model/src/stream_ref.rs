//! How a call identifies a stream.

use std::fmt;

/// A stream argument, with the context that decides which stream a special handle means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StreamRef {
    /// The handle. 0 and 1 mean the null stream, and 2 means the per-thread stream.
    pub handle: usize,
    /// The current device or context, which matters only for handles 0 to 2.
    pub device: usize,
    /// The calling thread, which matters only for the per-thread stream.
    pub thread: u64,
}

impl StreamRef {
    /// The `device` of a new stream whose device is not known. A wait for any device covers it.
    pub const ANY_DEVICE: usize = usize::MAX;

    /// Whether the handle is the null or the per-thread stream, and so means a different stream on
    /// each device.
    #[inline]
    pub fn is_special(handle: usize) -> bool {
        handle <= 2
    }

    pub(crate) fn is_null(self) -> bool {
        self.handle <= 1
    }

    pub(crate) fn is_same(self, other: Self) -> bool {
        self.key() == other.key()
    }

    /// The same value for all references to one stream, with the fields that do not matter cleared.
    #[inline]
    pub(crate) fn key(self) -> Self {
        match self.handle {
            0 | 1 => Self { device: self.device, ..Self::default() },
            2 => self,
            handle => Self { handle, ..Self::default() },
        }
    }
}

impl fmt::Display for StreamRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.handle {
            0 | 1 => f.write_str("the null stream"),
            2 => f.write_str("a thread's own stream"),
            handle => write!(f, "stream {handle:#x}"),
        }
    }
}
