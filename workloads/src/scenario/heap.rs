//! Takes chance out of what becomes of a destroyed stream's memory.
//!
//! A handle is the address of an object on the C heap. Left alone, that memory may stay intact, or go
//! to some other object before the next stream asks for it. Nothing here is needed for soundness: the
//! probes look at what really happened.

use std::{env, hint::black_box};

use streamgate_gpu::StreamHandle;

/// The sizes that glibc keeps in a thread's cache of freed blocks.
const CACHED_SIZES: std::ops::RangeInclusive<usize> = 24..=1032;
/// How many blocks of a size may have been freed after the stream.
const DEPTH: usize = 32;

/// Has glibc overwrite what `work` frees, so that a use after free cannot succeed by luck.
pub fn scribbling<T>(work: impl FnOnce() -> T) -> T {
    let users_choice = env::var("MALLOC_PERTURB_").ok().and_then(|value| value.parse().ok());
    // SAFETY: mallopt takes plain numbers and locks the allocator itself.
    let perturb = |byte| unsafe { libc::mallopt(libc::M_PERTURB, byte) };
    perturb(0xa5);
    let result = work();
    perturb(users_choice.unwrap_or(0));
    result
}

/// A destroyed stream's block, kept from everyone else. Once dropped, it is the next of its size.
pub struct Reserved {
    _block: Vec<u8>,
}

/// Takes the block at `handle`, if this thread has just freed it.
pub fn reserve(handle: StreamHandle) -> Option<Reserved> {
    // On the stack, since a growing list could take the very block.
    let blocks =
        |bytes| std::array::from_fn::<Vec<u8>, DEPTH, _>(|_| black_box(Vec::with_capacity(bytes)));
    let at_handle = |block: &Vec<u8>| block.as_ptr() as usize == handle.0;
    CACHED_SIZES
        .step_by(16)
        .find_map(|bytes| blocks(bytes).into_iter().find(at_handle))
        .map(|block| Reserved { _block: block })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_freed_block_is_kept_from_others_and_then_comes_back_first() {
        let allocate = || black_box(Vec::<u8>::with_capacity(520));
        let first = allocate();
        let handle = StreamHandle(first.as_ptr() as usize);
        drop(first);
        let reserved = reserve(handle).unwrap();
        let others: [_; 2 * DEPTH] = std::array::from_fn(|_| allocate());
        assert!(others.iter().all(|other| other.as_ptr() as usize != handle.0));
        drop(reserved);
        let next = allocate();
        assert_eq!(next.as_ptr() as usize, handle.0);
        assert!(reserve(StreamHandle(others[0].as_ptr() as usize)).is_none());
    }
}
