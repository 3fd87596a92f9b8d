//! How a call identifies a stream.

/// A stream as a call names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct On {
    /// 0 and 1 are the null stream, and 2 is the thread's own.
    pub handle: usize,
    /// The current device or context. It matters for those three only.
    pub device: usize,
    /// The calling thread. It matters for 2 only.
    pub thread: u64,
}

impl On {
    /// Whether the handle means another stream on each device.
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
