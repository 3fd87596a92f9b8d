//! Controls what happens to a destroyed stream's memory, so that scenarios are repeatable.
//!
//! A handle is the address of an object on the C heap. Left alone, that memory may stay intact, or
//! go to another object before the next stream is created. No verdict relies on this module,
//! because the probes check what really happened.

use std::{env, hint::black_box};

use streamgate_gpu::StreamHandle;

/// The sizes that glibc keeps in a thread's cache of freed blocks.
const CACHED_SIZES: std::ops::RangeInclusive<usize> = 24..=1032;
/// How many blocks of each size are searched. Others may have been freed after the stream's.
const DEPTH: usize = 32;

/// Makes glibc overwrite the memory that `work` frees, so that a use after free cannot succeed by
/// luck.
pub fn with_freed_memory_poisoned<T>(work: impl FnOnce() -> T) -> T {
    let users_choice = env::var("MALLOC_PERTURB_").ok().and_then(|value| value.parse().ok());
    // SAFETY: mallopt takes plain numbers and locks the allocator itself.
    let perturb = |byte| unsafe { libc::mallopt(libc::M_PERTURB, byte) };
    perturb(0xa5);
    let result = work();
    perturb(users_choice.unwrap_or(0));
    result
}

/// A destroyed stream's heap block, held so that nothing else gets it. Once dropped, it serves the
/// next allocation of its size.
pub struct Reserved {
    _block: Vec<u8>,
}

/// Allocates the block at `handle`, if this thread has just freed it.
pub fn reserve(handle: StreamHandle) -> Option<Reserved> {
    // Keep the blocks in an array on the stack, because a growing `Vec` could take the wanted block
    // itself.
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
