//! Emulates HIP's fill kernels. Every unsafe block here relies on one contract: `launch` is a real
//! launch of the kernel, so its addresses are valid.

use super::launch::Launch;
use crate::{memory, queue::Stop};

/// Emulates `fillBufferAligned`. The arguments are the destination, the pattern, its length in
/// elements, an element's size and the destination's end. The rest only divide up the work.
pub unsafe fn aligned(launch: &Launch<'_>) -> Result<(), Stop> {
    let ([8, 8, 4, 4, 8, 4] | [8, 8, 4, 4, 8, 4, 4]) = launch.sizes()[..] else {
        return Err(launch.unknown_arguments());
    };
    let [to, pattern, elements, element, end] = [0, 1, 2, 3, 4].map(|index| launch.number(index));
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { memory::fill(to, end.saturating_sub(to), &memory::read(pattern, elements * element)) };
    Ok(())
}

/// Emulates `fillBufferAligned2D`. The first four arguments are the destination as elements of 1,
/// 2, 4 or 8 bytes, and only one is set. The pattern, its length, the offset, the width, the rows
/// and the pitch follow, and count such elements.
pub unsafe fn rectangle(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 8, 8, 8, 8, 4, 8, 8, 8, 8] = launch.sizes()[..] else {
        return Err(launch.unknown_arguments());
    };
    let [pattern, length, offset, width, rows, pitch] =
        [4, 5, 6, 7, 8, 9].map(|index| launch.number(index));
    if length != 1 {
        return Err(launch.unsupported(&format!("a pattern of {length} elements")));
    }
    let Some(index) = (0..4).rfind(|&index| launch.number(index) != 0) else { return Ok(()) };
    let (to, element) = (launch.number(index), 1 << index);
    // One work-item writes one element, and HIP can pass a width that is larger than its grid.
    let width = width.min(launch.dispatch.grid[0].into());
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe {
        let pattern = memory::read(pattern, element);
        for row in 0..rows {
            memory::fill(to + (offset + row * pitch) * element, width * element, &pattern);
        }
    }
    Ok(())
}

/// Emulates `fillBufferUnAligned`. HIP cuts the range into leading bytes, one 8-byte word, 16-byte
/// tiles, another word and trailing bytes, any of which may be absent. The kernel's earlier form
/// takes the two words' values as separate arguments, and its later form takes them from the tile.
pub unsafe fn unaligned(launch: &Launch<'_>) -> Result<(), Stop> {
    let (words, rest) = match launch.sizes()[..] {
        [8, 8, 16, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8] => ([3, 4], 5),
        [8, 8, 16, 8, 8, 8, 8, 8, 8, 8, 8, 8, 8] => ([2, 2], 3),
        _ => return Err(launch.unknown_arguments()),
    };
    let [
        tiles,
        _passes,
        _stride,
        pattern_bytes,
        tail_phase,
        first_word_at,
        last_word_at,
        tail_at,
        tiles_at,
    ] = std::array::from_fn(|index| launch.number(rest + index));
    let [head_bytes, first_words, last_words, tail_bytes] = launch.vector(rest + 9);
    let [first_word, last_word] = words.map(|index| &launch.arguments[index][..8]);
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe {
        for (at, bytes, phase) in
            [(launch.number(0), head_bytes, 0), (tail_at, tail_bytes, tail_phase)]
        {
            for index in 0..bytes {
                let in_pattern = (phase + index) & (pattern_bytes - 1);
                memory::copy(at + index, launch.number(1) + in_pattern, 1);
            }
        }
        memory::fill(first_word_at, first_words.min(1) * 8, first_word);
        memory::fill(tiles_at, tiles * 16, &launch.arguments[2]);
        memory::fill(last_word_at, last_words.min(1) * 8, last_word);
    }
    Ok(())
}
