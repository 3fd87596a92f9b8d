//! Emulates HIP's copy kernels. Every unsafe block here relies on one contract: `launch` is a real
//! launch of the kernel, so its addresses are valid.

use super::launch::Launch;
use crate::{
    memory::{self, Pitched},
    queue::Stop,
};

/// Emulates `copyBuffer`. The arguments are the source, the destination and the size in bytes. The
/// rest only divide up the work.
pub unsafe fn linear(launch: &Launch<'_>) -> Result<(), Stop> {
    let ([8, 8, 8, 4, 4, 8, 4] | [8, 8, 8, 4, 4, 8, 4, 4]) = launch.sizes()[..] else {
        return Err(launch.unknown_arguments());
    };
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { memory::copy(launch.number(1), launch.number(0), launch.number(2)) };
    Ok(())
}

/// Emulates `copyBufferAligned`. The arguments are the source, the destination, an offset into
/// each, a count and the alignment.
pub unsafe fn aligned(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 8, 8, 8, 8, 4] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    let [from, to, from_offset, to_offset, count, alignment] =
        [0, 1, 2, 3, 4, 5].map(|index| launch.number(index));
    let element = element_bytes(alignment);
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe {
        memory::copy(to + to_offset * element, from + from_offset * element, count * element)
    };
    Ok(())
}

/// The size of an aligned kernel's elements: 16 bytes where the alignment allows, and otherwise 4.
fn element_bytes(alignment: u64) -> u64 {
    if alignment == 16 { 16 } else { 4 }
}

/// The layout of HIP's `CopyBufferBatchDescriptor`.
#[repr(C)]
struct BatchEntry {
    from: u64,
    to: u64,
    elements: u64,
    element_bytes: u32,
    trailing_bytes: u32,
}

/// Emulates `copyBufferBatch`. The first argument is a list with one copy for each row of blocks.
pub unsafe fn batch(launch: &Launch<'_>) -> Result<(), Stop> {
    let [8, 4, 4] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    for index in 0..launch.dispatch.blocks(1) as usize {
        // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
        unsafe {
            let entry = memory::pointer::<BatchEntry>(launch.number(0)).add(index).read_unaligned();
            let bytes =
                entry.elements * u64::from(entry.element_bytes) + u64::from(entry.trailing_bytes);
            memory::copy(entry.to, entry.from, bytes);
        }
    }
    Ok(())
}

pub unsafe fn rectangle(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { emulate_rectangle_copy(launch, |_| 1) }
}

pub unsafe fn aligned_rectangle(launch: &Launch<'_>) -> Result<(), Stop> {
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { emulate_rectangle_copy(launch, element_bytes) }
}

/// Emulates both rectangle copies. The arguments are the source, the destination, the pitches and
/// the offset of each, and the extent with the alignment. Widths, pitches and offsets count
/// elements.
unsafe fn emulate_rectangle_copy(
    launch: &Launch<'_>,
    element_bytes: fn(u64) -> u64,
) -> Result<(), Stop> {
    let [8, 8, 32, 32, 32] = launch.sizes()[..] else { return Err(launch.unknown_arguments()) };
    let [width, rows, slices, alignment] = launch.vector(4);
    let element = element_bytes(alignment);
    let [from, to] = [0, 1].map(|side| {
        let [row_pitch, slice_pitch, offset, _] =
            launch.vector(2 + side).map(|count| count.wrapping_mul(element));
        Pitched { start: launch.number(side) + offset, row_pitch, slice_pitch }
    });
    // SAFETY: the launch is a real one of this kernel, so its addresses are valid.
    unsafe { memory::copy_pitched(to, from, [width * element, rows, slices]) };
    Ok(())
}
