//! Accesses to memory, the operations that make them, and which of them conflict.

use std::{ops::Range, ptr, sync::Arc};

use crate::{Origin, StreamRef};

/// What an access does to its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Mode {
    Read,
    Write,
    /// An atomic write, which conflicts with everything but another.
    Atomic,
    /// A kernel has a pointer, through which it may read or write.
    Unknown,
}

/// How an access is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The call declares the range, or the virtual device saw it.
    Exact,
    /// A kernel's argument points to the byte.
    Pointer,
    /// The same, but the pointer may be unused, or the base of an offset.
    Weak,
}

/// One range that an operation accesses.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Access {
    pub range: Range<usize>,
    pub mode: Mode,
    pub evidence: Evidence,
}

impl Access {
    /// An access whose range and mode are certain.
    pub fn exact(mode: Mode, range: Range<usize>) -> Self {
        Self { range, mode, evidence: Evidence::Exact }
    }
}

/// A copy, a memset, a collective, a kernel, or a stream-ordered allocation or free.
#[derive(Clone, Debug)]
pub struct Operation {
    /// The call that issued it.
    pub origin: Origin,
    /// Its stream.
    pub on: StreamRef,
    /// For a kernel, its name.
    pub kernel: Option<&'static str>,
    /// For a collective, its communicator. Its calls are taken to be in order among themselves.
    pub communicator: Option<usize>,
}

impl Operation {
    /// Whether both are one call, from one cached stack, on one stream.
    #[inline]
    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.origin.stack, &other.origin.stack)
            && ptr::eq(self.origin.call, other.origin.call)
            && self.kernel.map(str::as_ptr) == other.kernel.map(str::as_ptr)
            && (self.on.handle, self.communicator) == (other.on.handle, other.communicator)
    }
}

/// What the virtual device saw a kernel do.
#[derive(Clone, Debug, Default)]
pub struct Execution {
    /// The accesses, apart from coherent loads.
    pub accesses: Vec<Access>,
    /// Whether the kernel made a coherent load, with which it may have waited for other work.
    pub polls: bool,
}

/// What an access is, apart from its range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Use {
    pub mode: Mode,
    pub evidence: Evidence,
    pub polls: bool,
    pub has_atomics: bool,
}

/// Why two unordered accesses may be harmless.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// It is not known that either writes, or that both reach the same bytes.
    Inferred,
    /// A kernel may wait for the other work by itself.
    KernelWaits,
    /// The host may have learnt of the earlier work's end.
    HostMayKnow,
}

impl Use {
    /// `None` if the two may be unordered. Otherwise the doubt, if any, that they race.
    #[inline]
    pub fn conflict(self, other: Self) -> Option<Option<Doubt>> {
        let either = |test: fn(Self) -> bool| test(self) || test(other);
        let (has_exact, has_weak) = (
            either(|one| one.evidence == Evidence::Exact),
            either(|one| one.evidence == Evidence::Weak),
        );
        if self.mode == other.mode && matches!(self.mode, Mode::Read | Mode::Atomic)
            || has_weak && !has_exact
        {
            None
        } else if has_weak
            || !has_exact
            || !either(|one| matches!(one.mode, Mode::Write | Mode::Atomic))
        {
            Some(Some(Doubt::Inferred))
        } else if self.polls || other.polls || self.has_atomics && other.has_atomics {
            Some(Some(Doubt::KernelWaits))
        } else {
            Some(None)
        }
    }

    /// Whether whatever races with `earlier` races at least as certainly with this access, so that
    /// `earlier` can be forgotten once this one follows it.
    #[inline]
    pub fn replaces(self, earlier: Self) -> bool {
        self == earlier
            || self
                == Self {
                    mode: Mode::Write,
                    evidence: Evidence::Exact,
                    polls: false,
                    has_atomics: false,
                }
    }
}
