//! The device's log, which goes to the file that `STREAMGATE_VIRTUAL_LOG` names.
//!
//! Each line is a word and a value. `docs/virtual.md` lists them.

use std::{
    collections::BTreeSet,
    env,
    fs::File,
    io::Write,
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

/// The exit statuses for an unsupported feature and for a kernel's fault: `EX_UNAVAILABLE` and
/// `EX_SOFTWARE`.
const EXIT_UNSUPPORTED: i32 = 69;
const EXIT_FAULT: i32 = 70;

static PACKETS: AtomicU64 = AtomicU64::new(0);

pub fn write(word: &str, value: &str) {
    if let Some(Ok(mut log)) = env::var_os("STREAMGATE_VIRTUAL_LOG")
        .map(|path| File::options().create(true).append(true).open(path))
    {
        let _ = log.write_all(format!("{word} {value}\n").as_bytes());
    }
}

/// Writes a line unless this process has written it before.
pub fn once(word: &'static str, value: &str) {
    static WRITTEN: Mutex<BTreeSet<(&str, String)>> = Mutex::new(BTreeSet::new());
    if WRITTEN.lock().insert((word, value.into())) {
        write(word, value);
    }
}

fn exit(status: i32) -> ! {
    // SAFETY: the call takes no pointers. It skips the exit handlers, which would wait for the
    // queues.
    unsafe { libc::_exit(status) }
}

/// Logs an unsupported feature and ends the process. Continuing would leave the runtime waiting for
/// ever.
pub fn exit_unsupported(what: &str) -> ! {
    write("unsupported", what);
    eprintln!("streamgate's virtual device does not support {what}");
    exit(EXIT_UNSUPPORTED)
}

/// Logs a kernel's fault and ends the process, as the HSA runtime does on a GPU.
pub fn exit_for_fault(what: &str) -> ! {
    write("fault", what);
    eprintln!("GPU fault on streamgate's virtual device: {what}");
    exit(EXIT_FAULT)
}

/// Logs a kernel that was skipped, or was not run to its end.
pub fn unknown_kernel(name: &str) {
    once("unknown-kernel", name);
}

pub fn count_packet() {
    PACKETS.fetch_add(1, Ordering::Relaxed);
}

pub fn report_packets() {
    write("packets", &PACKETS.load(Ordering::Relaxed).to_string());
}
