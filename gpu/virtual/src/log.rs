//! The device's log, which goes to the file that `STREAMGATE_VIRTUAL_LOG` names.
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

/// The exit status for an unsupported feature, `EX_UNAVAILABLE`.
const EXIT_UNSUPPORTED: i32 = 69;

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

/// Logs an unsupported feature and ends the process. Continuing would leave the runtime waiting for
/// ever.
pub fn exit_unsupported(what: &str) -> ! {
    write("unsupported", what);
    eprintln!("streamgate's virtual device does not support {what}");
    // SAFETY: the call takes no pointers. It skips the exit handlers, which would wait for the
    // queues.
    unsafe { libc::_exit(EXIT_UNSUPPORTED) }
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
