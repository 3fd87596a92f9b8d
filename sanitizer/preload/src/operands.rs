//! The arguments of an intercepted call that describe memory, a kernel or a communicator.

use crate::frame::Frame;

/// What an argument means. `To` is also the output pointer of a call that makes something, and the
/// address of one that frees it. `X` is in bytes, and `Rows` is the height of one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Operand {
    From, FromHost, FromType, FromArray, FromPitch, FromRows, FromX, FromY, FromZ, FromCounts,
    To, ToHost, ToType, ToArray, ToPitch, ToRows, ToX, ToY, ToZ, ToCounts,
    Width, Height, Depth, Count, AllocationFlags,
    Kernel, HostKernel, Arguments, Extra,
    DataType, Root, UniqueId, Color,
}

/// Where an operand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// In the word of the [`Frame`] with this index.
    Value(Operand, usize),
    /// In the struct that this word points to, at this offset.
    Member(Operand, usize, usize),
}

/// The operands of a call that is in progress.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    frame: &'a Frame,
    sources: &'static [Source],
}

impl<'a> Operands<'a> {
    /// # Safety
    /// The sources must be those of the call that made the frame. If any is a member, the runtime must
    /// have accepted the call.
    #[inline]
    pub unsafe fn new(frame: &'a Frame, sources: &'static [Source]) -> Self {
        Self { frame, sources }
    }

    #[inline]
    pub fn get(self, wanted: Operand) -> Option<usize> {
        // SAFETY: each source names a word that the call passed, or a member of a valid struct.
        self.sources.iter().find_map(|&source| unsafe {
            match source {
                Source::Value(operand, word) if operand == wanted => Some(self.frame.word(word)),
                Source::Member(operand, word, offset) if operand == wanted => {
                    Some(*((self.frame.word(word) + offset) as *const usize))
                }
                _ => None,
            }
        })
    }

    /// An operand that is a C `int` or an enum.
    pub fn int(self, wanted: Operand) -> Option<u32> {
        self.get(wanted).map(|word| word as u32)
    }

    /// The words of an `ncclUniqueId` that is passed by value.
    pub fn unique_id(self) -> Option<[usize; 16]> {
        self.sources.iter().find_map(|&source| match source {
            Source::Value(Operand::UniqueId, first) => {
                // SAFETY: the call passed the struct in that many words.
                Some(std::array::from_fn(|index| unsafe { self.frame.word(first + index) }))
            }
            _ => None,
        })
    }

    /// The element with this index of an operand that is an array of words.
    ///
    /// # Safety
    /// The array must be null, or have that element.
    pub unsafe fn element(self, array: Operand, index: usize) -> Option<usize> {
        let first = self.get(array).filter(|&first| first != 0)? as *const usize;
        // SAFETY: the caller meets this function's safety requirements.
        Some(unsafe { *first.add(index) })
    }
}
