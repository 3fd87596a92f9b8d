//! Reads call arguments through the generated tables of all three sources.

use crate::signature::{Signature, Table, Values};

fn read(table: Table, name: &str, words: &[u64]) -> Values {
    // SAFETY: each test passes the words that its call reads.
    unsafe { Signature::new(table, name).read(words.as_ptr().cast()) }
}

#[test]
fn a_null_stream_is_the_threads_own_in_the_per_thread_form_of_a_call() {
    let (hip, cuda) = (crate::sdk::CALLS, crate::cupti::CALLS);
    let stream = |table, name, handle| read(table, name, &[handle; 12]).stream;
    assert_eq!(
        [0, 1, 0xa0].map(|handle| stream(hip, "hipLaunchKernel", handle)),
        [0, 1, 0xa0].map(Some)
    );
    assert_eq!(
        [0, 1, 0xa0].map(|handle| stream(hip, "hipLaunchKernel_spt", handle)),
        [2, 2, 0xa0].map(Some)
    );
    assert_eq!([0, 1].map(|handle| stream(cuda, "cuLaunchKernel_ptsz", handle)), [2, 1].map(Some));
    assert_eq!(
        ["hipMemcpy", "hipMemset_spt", "hipMalloc"].map(|name| stream(hip, name, 9)),
        [Some(0), Some(2), None]
    );
}

#[test]
fn a_stream_is_found_inside_a_launch_configuration() {
    let config = [0, 0, 0, 0, 0xa0u64];
    let address = config.as_ptr() as u64;
    assert_eq!(read(crate::sdk::CALLS, "hipLaunchKernelExC", &[0, address]).stream, Some(0xa0));
    assert_eq!(read(crate::cupti::CALLS, "cuLaunchKernelEx", &[address]).stream, Some(0xa0));
    assert_eq!(read(crate::cupti::CALLS, "cuLaunchKernelEx", &[0]).stream, None);
}

#[test]
fn every_table_can_be_searched() {
    for table in [crate::sdk::CALLS, crate::hook::CALLS, crate::cupti::CALLS] {
        assert!(table.is_sorted_by_key(|&(name, _)| name) && table.len() > 70);
    }
}
