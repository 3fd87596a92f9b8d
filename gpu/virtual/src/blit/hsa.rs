//! Emulates the three kernels that the HSA runtime assembles itself, which have no names and no
//! metadata.

use crate::{dispatch_packet::Dispatch, memory, queue::Stop};

/// The offset of the kernel descriptor's field that holds the distance to the first instruction.
const ENTRY_OFFSET: u64 = 16;
/// The encoding of a scalar load, in the top six bits of its first word.
const SCALAR_LOAD: u64 = 0x30;

/// Identifies the kernel by the number of scalar loads with which it reads its arguments, and does
/// its work.
///
/// # Safety
/// The dispatch must come from a packet that the runtime wrote.
pub unsafe fn run(dispatch: &Dispatch) -> Result<(), Stop> {
    let Dispatch { descriptor, arguments, .. } = *dispatch;
    // SAFETY: the dispatch's addresses are valid, and the scan stops because a kernel's last
    // instruction is not a load.
    unsafe {
        let word = |index: usize| memory::pointer::<u64>(arguments).add(index).read_unaligned();
        let entry = memory::pointer::<i64>(descriptor + ENTRY_OFFSET).read();
        let code = memory::pointer::<u64>(descriptor.wrapping_add_signed(entry));
        // A copy's arguments are a source and a destination for each of its phases, and then the
        // end of each phase.
        match (0..).take_while(|&index| code.add(index).read() >> 26 & 0x3f == SCALAR_LOAD).count()
        {
            6 => memory::copy(word(1), word(0), word(8) - word(0)),
            4 => memory::copy(word(1), word(0), word(4) - word(0)),
            2 => memory::fill(word(0), word(2) - word(0), &(word(3) as u32).to_le_bytes()),
            loads => {
                return Err(Stop::Unsupported(format!(
                    "an unnamed kernel of the HSA runtime that begins with {loads} loads"
                )));
            }
        }
    }
    Ok(())
}
