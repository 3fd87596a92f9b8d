//! Copy engines: SDMA's packets, which are one or more 32-bit words.
//!
//! The module handles every packet that the HSA runtime builds for gfx9, as its `sdma_registers.h`
//! lays them out. A count or a pitch is stored as one less than its value.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::{
    events, gpu_clock,
    memory::{self, Pitched},
    now,
    queue::{Ring, Stop},
};

// An operation and its sub-operation, as the low half of the first word.
const NOTHING: u16 = 0x0000;
const COPY_LINEAR: u16 = 0x0001;
const COPY_RECTANGLE: u16 = 0x0401;
const COPY_SWAP: u16 = 0x0901;
const FENCE: u16 = 0x0005;
const TRAP: u16 = 0x0006;
const POLL: u16 = 0x0008;
const ATOMIC: u16 = 0x000a;
const FILL: u16 = 0x000b;
const GLOBAL_TIMESTAMP: u16 = 0x020d;

// Options, as the high half of the first word. Unknown options are refused, because they may change
// a packet's length or meaning.
const PLAIN: u16 = 0;
const TWO_DESTINATIONS: u16 = 1 << 11;
const ATOMIC_ADD_64: u16 = 47 << 9;
const FILL_WORDS: u16 = 2 << 14;
const POLL_MEMORY_EQUAL: u16 = 1 << 15 | 3 << 12;
/// The options of a rectangle copy are the logarithm of its element's size, shifted by this.
const ELEMENT_SHIFT: u32 = 13;

/// A pointer to a packet in a ring. The runtime pads the ring so that no packet wraps around.
#[derive(Clone, Copy)]
struct Packet(*const u32);

impl Packet {
    unsafe fn word(self, index: usize) -> u32 {
        // SAFETY: the caller reads only the words that a packet of this kind has.
        unsafe { self.0.add(index).read() }
    }

    unsafe fn field(self, index: usize, first_bit: u32, bits: u32) -> u64 {
        // SAFETY: the caller reads only the words that a packet of this kind has.
        u64::from(unsafe { self.word(index) }) >> first_bit & ((1 << bits) - 1)
    }

    unsafe fn address(self, index: usize) -> u64 {
        // SAFETY: the caller reads only the words that a packet of this kind has.
        unsafe { u64::from(self.word(index)) | u64::from(self.word(index + 1)) << 32 }
    }
}

/// Runs the ring's next SDMA packet.
///
/// # Safety
/// The ring, and all memory that its packets point to, must be valid as they would be for a real
/// device.
pub unsafe fn step(ring: &Ring) -> Result<(), Stop> {
    let packet = Packet(memory::pointer(ring.base + ring.position() % ring.bytes));
    // SAFETY: the caller meets this function's safety requirements.
    ring.advance(unsafe { execute(ring, packet) }? * 4);
    Ok(())
}

/// Runs one packet, and returns its length in words.
unsafe fn execute(ring: &Ring, packet: Packet) -> Result<u64, Stop> {
    // SAFETY: each arm reads only its own packet's words, and the runtime's addresses are valid.
    unsafe {
        let (word, address) = (|index| packet.word(index), |index| packet.address(index));
        let flag = || AtomicU32::from_ptr(memory::pointer(address(1)));
        let copied = || packet.field(1, 0, 30) + 1;
        Ok(match (word(0) as u16, (word(0) >> 16) as u16) {
            (NOTHING, _) => 1 + packet.field(0, 16, 14),
            (COPY_LINEAR, PLAIN) => {
                memory::copy(address(5), address(3), copied());
                7
            }
            (COPY_LINEAR, TWO_DESTINATIONS) => {
                memory::copy(address(5), address(3), copied());
                memory::copy(address(7), address(3), copied());
                9
            }
            (COPY_SWAP, PLAIN) => {
                memory::swap(address(3), address(5), copied());
                7
            }
            (COPY_RECTANGLE, options) if options.trailing_zeros() >= ELEMENT_SHIFT => {
                copy_rectangle(packet, 1 << (options >> ELEMENT_SHIFT));
                13
            }
            (FILL, FILL_WORDS) => {
                memory::fill(address(1), (packet.field(4, 2, 28) + 1) * 4, &word(3).to_le_bytes());
                5
            }
            (FENCE, _) => {
                flag().store(word(3), Ordering::Release);
                4
            }
            (TRAP, PLAIN) => {
                events::set(word(1), true);
                2
            }
            // This form polls a register to flush the host data path, which a CPU does not have.
            (POLL, PLAIN) => 6,
            (POLL, POLL_MEMORY_EQUAL) => {
                ring.wait_until(|| flag().load(Ordering::Acquire) & word(4) == word(3))?;
                6
            }
            (ATOMIC, ATOMIC_ADD_64) => {
                AtomicU64::from_ptr(memory::pointer(address(1)))
                    .fetch_add(address(3), Ordering::Release);
                8
            }
            (GLOBAL_TIMESTAMP, PLAIN) => {
                memory::pointer::<u64>(address(1)).write(gpu_clock(now()));
                3
            }
            _ => return Err(Stop::Unsupported(format!("the SDMA packet {:#010x}", word(0)))),
        })
    }
}

/// Runs a rectangle copy. The packet counts its width, its x offsets and its pitches in elements of
/// `element` bytes.
unsafe fn copy_rectangle(packet: Packet, element: u64) {
    // SAFETY: the packet has thirteen words, and the runtime's addresses are valid.
    unsafe {
        let field = |index, first_bit, bits| packet.field(index, first_bit, bits);
        let side = |first: usize| {
            let whole = Pitched {
                start: packet.address(first),
                row_pitch: (field(first + 3, 13, 19) + 1) * element,
                slice_pitch: (field(first + 4, 0, 28) + 1) * element,
            };
            let [x, y, z] =
                [field(first + 2, 0, 14), field(first + 2, 16, 14), field(first + 3, 0, 11)];
            Pitched { start: whole.row(y, z) + x * element, ..whole }
        };
        let extent =
            [(field(11, 0, 14) + 1) * element, field(11, 16, 14) + 1, field(12, 0, 11) + 1];
        memory::copy_pitched(side(6), side(1), extent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{address, closing_ring, counting, unsupported};

    fn address_words<T>(values: &mut [T]) -> [u32; 2] {
        [address(values) as u32, (address(values) >> 32) as u32]
    }

    /// Runs a packet that is given in pieces, and checks the length that the device finds for it.
    fn run(pieces: &[&[u32]]) -> Result<(), Stop> {
        let words = pieces.concat();
        // SAFETY: each test's addresses are those of its own live arrays.
        let length = unsafe { execute(&closing_ring(), Packet(words.as_ptr())) }?;
        assert_eq!(length, words.len() as u64);
        Ok(())
    }

    #[test]
    fn a_linear_copy_goes_to_one_destination_or_to_two() {
        let (mut from, mut one, mut other) = ([1u8, 2, 3, 4], [0u8; 4], [0u8; 4]);
        run(&[&[0x0000_0001, 1, 0], &address_words(&mut from), &address_words(&mut one)]).unwrap();
        assert_eq!(one, [1, 2, 0, 0]);
        run(&[
            &[0x0800_0001, 2, 0],
            &address_words(&mut from),
            &address_words(&mut one),
            &address_words(&mut other),
        ])
        .unwrap();
        assert_eq!([one, other], [[1, 2, 3, 0]; 2]);
    }

    #[test]
    fn a_swap_exchanges_two_ranges() {
        let (mut one, mut other) = ([1u8, 2, 3], [4u8, 5, 6]);
        run(&[&[0x0901, 1, 0], &address_words(&mut one), &address_words(&mut other)]).unwrap();
        assert_eq!([one, other], [[4, 5, 3], [1, 2, 6]]);
    }

    #[test]
    fn a_rectangle_copy_scales_its_offsets_and_pitches_by_the_element() {
        let (mut from, mut to) = (counting::<128>(), [0u8; 26]);
        // The elements have two bytes. The block is two of them wide, and has two rows and two slices.
        let source = [1 | 1 << 16, 1 | (4 - 1) << 13, 16 - 1];
        let destination = [0, (3 - 1) << 13, 7 - 1];
        let extent = [1 | 1 << 16, 1];
        run(&[
            &[0x2000_0401],
            &address_words(&mut from),
            &source,
            &address_words(&mut to),
            &destination,
            &extent,
        ])
        .unwrap();
        assert_eq!(to[..14], [42, 43, 44, 45, 0, 0, 50, 51, 52, 53, 0, 0, 0, 0]);
        assert_eq!(to[14..], [74, 75, 76, 77, 0, 0, 82, 83, 84, 85, 0, 0]);
    }

    #[test]
    fn a_fill_writes_whole_words() {
        let mut to = [0u32; 4];
        run(&[&[0x8000_000b], &address_words(&mut to), &[0x0102_0304, 8]]).unwrap();
        assert_eq!(to, [0x0102_0304, 0x0102_0304, 0x0102_0304, 0]);
    }

    #[test]
    fn a_poll_waits_until_a_fence_has_written_its_value() {
        let mut flag = [0u32];
        let at = address_words(&mut flag);
        let poll = || run(&[&[0xb000_0008], &at, &[7, 0xf, 0]]);
        assert_eq!(poll(), Err(Stop::Closed));
        run(&[&[0x0005], &at, &[0x17]]).unwrap();
        assert_eq!(poll(), Ok(()));
    }

    #[test]
    fn an_atomic_decrements_a_signal_and_a_timestamp_reads_the_gpu_clock() {
        let (mut value, before) = ([1u64 << 32], gpu_clock(now()));
        run(&[&[0x5e00_000a], &address_words(&mut value), &[u32::MAX, u32::MAX, 0, 0, 0]]).unwrap();
        assert_eq!(value, [u64::from(u32::MAX)]);
        run(&[&[0x020d], &address_words(&mut value)]).unwrap();
        assert!((before..=gpu_clock(now())).contains(&value[0]));
    }

    #[test]
    fn padding_and_a_flush_are_stepped_over() {
        for packet in [&[0][..], &[2 << 16, 0, 0], &[8, 0, 1 << 31, 0, 0, 0]] {
            assert_eq!(run(&[packet]), Ok(()));
        }
    }

    #[test]
    fn an_unknown_operation_or_option_is_named_and_not_run() {
        for header in [0x0002, 0x0010_0001, 0x8004_0401, 0x000b, 0xd000_0008, 0x1e00_000a] {
            assert_eq!(run(&[&[header]]), unsupported(&format!("the SDMA packet {header:#010x}")));
        }
    }
}
