//! What the device tells whoever started the process, in the file `STREAMGATE_VIRTUAL_LOG`.
//!
//! Each line is a word and a value: `unsupported WHAT`, `unknown-kernel NAME` or `packets COUNT`.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    io::Write,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

/// `EX_UNAVAILABLE`.
const GAVE_UP: i32 = 69;

static PACKETS: AtomicU64 = AtomicU64::new(0);
/// The unknown kernels that have been logged, so that none is logged twice.
pub static UNKNOWN_KERNELS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

fn write(word: &str, value: &str) {
    if let Some(Ok(mut log)) = env::var_os("STREAMGATE_VIRTUAL_LOG")
        .map(|path| File::options().create(true).append(true).open(path))
    {
        let _ = log.write_all(format!("{word} {value}\n").as_bytes());
    }
}

/// Ends the process. Carrying on would leave the runtime waiting for something that never comes.
pub fn give_up(what: &str) -> ! {
    write("unsupported", what);
    eprintln!("streamgate's virtual device does not support {what}");
    // SAFETY: no pointers. Exit handlers are skipped because they wait for the queues.
    unsafe { libc::_exit(GAVE_UP) }
}

pub fn unknown_kernel(name: &str) {
    if UNKNOWN_KERNELS.lock().insert(name.into()) {
        write("unknown-kernel", name);
    }
}

pub fn count_packet() {
    PACKETS.fetch_add(1, Ordering::Relaxed);
}

pub fn report_packets() {
    write("packets", &PACKETS.load(Ordering::Relaxed).to_string());
}
