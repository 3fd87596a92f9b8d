//! Launches each emulated kernel with arguments as HIP passes them.

use super::*;
use crate::testing::{address, closing_ring, counting, unsupported};

fn longs(values: &[u64]) -> Vec<Vec<u8>> {
    values.iter().map(|value| value.to_le_bytes().into()).collect()
}

fn ints(values: &[u32]) -> Vec<Vec<u8>> {
    values.iter().map(|value| value.to_le_bytes().into()).collect()
}

fn vector(lanes: &[u64]) -> Vec<Vec<u8>> {
    vec![longs(lanes).concat()]
}

/// Launches a kernel on a grid of three by two work-items, in blocks of one.
fn launch(kernel: &str, arguments: &[Vec<Vec<u8>>]) -> Result<(), Stop> {
    let dispatch = &Dispatch { descriptor: 0, arguments: 0, grid: [3, 2, 1], block: [1; 3] };
    let (ring, name) = (&closing_ring(), &format!("{PREFIX}{kernel}"));
    // SAFETY: each test's addresses are those of its own live arrays.
    unsafe { Launch { ring, dispatch, name, arguments: arguments.concat() }.run() }
}

#[test]
fn a_linear_copy_is_known_with_and_without_the_workgroup_size() {
    for rest in [&[256][..], &[256, 256]] {
        let (mut from, mut to) = (counting::<8>(), [9u8; 7]);
        let (source, end) = (address(&mut from) + 1, address(&mut to) + 4);
        let arguments =
            [longs(&[source, address(&mut to), 6]), ints(&[2, 4]), longs(&[end]), ints(rest)];
        launch("copyBuffer", &arguments).unwrap();
        assert_eq!(to, [1, 2, 3, 4, 5, 6, 9]);
    }
}

#[test]
fn a_known_kernel_with_other_arguments_is_named_and_not_run() {
    assert_eq!(
        launch("copyBuffer", &[longs(&[0; 5]), ints(&[0])]),
        unsupported(
            "the kernel __amd_rocclr_copyBuffer with arguments of [8, 8, 8, 8, 8, 4] bytes"
        )
    );
}

#[test]
fn a_kernel_that_is_not_emulated_is_logged() {
    assert_eq!(launch("fillImage", &[]), Ok(()));
    assert_eq!(launch("copyBufferAligned", &[longs(&[8, 8, 0, 0, 0]), ints(&[4])]), Ok(()));
    assert!(log::UNKNOWN_KERNELS.lock().iter().eq(["__amd_rocclr_fillImage"]));
}

#[test]
fn an_aligned_copy_counts_elements() {
    let (mut from, mut to) = ([1u32, 2, 3, 4], [0u32; 5]);
    let arguments = [longs(&[address(&mut from), address(&mut to), 1, 2, 2]), ints(&[4])];
    launch("copyBufferAligned", &arguments).unwrap();
    assert_eq!(to, [0, 0, 2, 3, 0]);
}

#[test]
fn a_batch_has_one_copy_for_each_row_of_blocks() {
    let (mut from, mut to) = (counting::<16>(), [9u8; 9]);
    let (source, destination) = (address(&mut from), address(&mut to));
    let mut list =
        [[source, destination, 1, 4 | 1 << 32], [source + 10, destination + 6, 0, 4 | 2 << 32]];
    launch("copyBufferBatch", &[longs(&[address(&mut list)]), ints(&[1, 3])]).unwrap();
    assert_eq!(to, [0, 1, 2, 3, 4, 9, 10, 11, 9]);
}

#[test]
fn rectangle_copies_count_bytes_or_aligned_elements() {
    for (kernel, element) in
        [("copyBufferRect", 1), ("copyBufferRectAligned", 4), ("copyBufferRectAligned", 16)]
    {
        let (mut from, mut to) = (counting::<256>(), [0u8; 160]);
        let ends = longs(&[address(&mut from), address(&mut to)]);
        let shapes =
            [&[3, 8, 2, 0], &[2, 5, 1, 0], &[1, 2, 2, element as u64]].map(|lanes| vector(lanes));
        launch(kernel, &[ends, shapes.concat()]).unwrap();
        let mut expected = [0u8; 160];
        for (destination, source) in [(1, 2), (3, 5), (6, 10), (8, 13)] {
            expected[destination * element..][..element]
                .copy_from_slice(&from[source * element..][..element]);
        }
        assert_eq!(to, expected, "{kernel} with elements of {element} bytes");
    }
}

#[test]
fn an_aligned_fill_stops_at_its_end_address() {
    let (mut pattern, mut to) = ([1u16, 2], [0u16; 5]);
    let (ends, end) = (longs(&[address(&mut to), address(&mut pattern)]), address(&mut to) + 8);
    launch("fillBufferAligned", &[ends, ints(&[2, 2]), longs(&[end]), ints(&[256])]).unwrap();
    assert_eq!(to, [1, 2, 1, 2, 0]);
}

#[test]
fn a_rectangle_fill_is_no_wider_than_its_width_or_its_grid() {
    let fill = |length, width| {
        let (mut pattern, mut to) = ([7u16], [0u16; 9]);
        let ends = longs(&[0, address(&mut to), 0, 0, address(&mut pattern)]);
        launch("fillBufferAligned2D", &[ends, ints(&[length]), longs(&[1, width, 2, 4])])
            .map(|()| to)
    };
    assert_eq!(fill(1, 2), Ok([0, 7, 7, 0, 0, 7, 7, 0, 0]));
    assert_eq!(fill(1, 6), Ok([0, 7, 7, 7, 0, 7, 7, 7, 0]));
    assert_eq!(
        fill(2, 2),
        unsupported("the kernel __amd_rocclr_fillBufferAligned2D with a pattern of 2 elements")
    );
}

#[test]
fn both_forms_of_the_unaligned_fill_write_all_five_parts() {
    for (own_words, words) in
        [(&[0x0505_0505_0505_0505, 0x0606_0606_0606_0606][..], [5, 6]), (&[], [3, 3])]
    {
        let (mut pattern, mut to) = ([1u8, 2], [0u8; 55]);
        let at = address(&mut to);
        let arguments = [
            longs(&[at, address(&mut pattern)]),
            vec![[[3; 8], [4; 8]].concat()],
            longs(own_words),
            longs(&[2, 1, 256, 2, 51, at + 3, at + 43, at + 51, at + 11]),
            longs(&[3 | 1 << 16 | 1 << 32 | 3 << 48]),
        ];
        launch("fillBufferUnAligned", &arguments).unwrap();
        let middle = [words[0], 3, 4, 3, 4, words[1]].map(|byte| [byte; 8]).concat();
        assert_eq!(to[..], [&[1, 2, 1], &middle[..], &[2, 1, 2, 0]].concat());
    }
}

#[test]
fn stream_operations_change_32_or_64_bits() {
    let mut value = [u64::MAX];
    let at = address(&mut value);
    let mut after = |kernel, arguments: [u64; 3]| {
        launch(kernel, &[longs(&arguments)]).unwrap();
        // SAFETY: the array is live, and the launch has written to it through its address.
        unsafe { value.as_mut_ptr().read_volatile() }
    };
    assert_eq!(after("streamOpsIncrement", [at, 0, 3]), 0xffff_ffff_0000_0002);
    assert_eq!(after("streamOpsWrite", [0, at, 1 << 32]), 1 << 32);
    assert_eq!(after("streamOpsDecrement", [0, at, 1]), 0xffff_ffff);
    assert_eq!(after("streamOpsWrite", [at + 4, 0, 7]), 0x7_ffff_ffff);
}

#[test]
fn a_wait_holds_the_queue_unless_its_condition_is_met() {
    let mut value = [0x16u32];
    let mut wait = |wanted, condition| {
        launch("streamOpsWait", &[longs(&[address(&mut value), 0, wanted, condition, 0xf])])
    };
    for (condition, met, unmet) in [(0, 6, 7), (1, 6, 5), (2, 3, 9), (3, 1, 9)] {
        assert_eq!([wait(met, condition), wait(unmet, condition)], [Ok(()), Err(Stop::Closed)]);
    }
    assert_eq!(
        wait(0, 4),
        unsupported("the kernel __amd_rocclr_streamOpsWait with the condition 4")
    );
}

#[test]
fn a_wait_in_a_batch_sees_the_batchs_own_writes() {
    for (written, outcome) in [(5, Ok(())), (4, Err(Stop::Closed))] {
        let mut value = [0u64];
        let mut list =
            [[4, address(&mut value), 5, 1, 0, 0], [2, address(&mut value), written, 0, 0, 0]];
        assert_eq!(launch("batchMemOp", &[longs(&[address(&mut list)]), ints(&[2])]), outcome);
        assert_eq!(value, [written]);
    }
}
