//! Starts and ends recordings: when the program asks, or for the whole process under `streamgate
//! profile`.

use std::{
    env, fs, io, mem,
    path::{Path, PathBuf},
    process, ptr,
    sync::{
        Mutex, Once, OnceLock,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use streamgate_trace::spool::Header;

use crate::{
    recording,
    source::{Result, Source},
};

/// The variable that names the folder from which `streamgate profile` collects spools.
const FOLDER_VARIABLE: &str = "STREAMGATE_PROFILE";
/// How often the source is flushed. A crash loses at most this much, and the records that the
/// source still holds.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
/// The longest wait for the next record at the end. Completion is reported on another thread, so a
/// record can arrive after the program has seen its work finish.
const RECORD_TIMEOUT: Duration = Duration::from_secs(3);
/// The wait at exit is shorter, since a launch that failed never gets a record.
const RECORD_TIMEOUT_AT_EXIT: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(2);

/// The number of the recording under way, or 0.
static CURRENT: AtomicU32 = AtomicU32::new(0);
/// The process whose writing thread runs, or 0. A child of `vfork` shares this memory.
static WRITER_PROCESS: AtomicU32 = AtomicU32::new(0);
/// How many milliseconds the writing thread is to wait for late records before it ends, or 0 to
/// keep it running.
static END_TIMEOUT_MS: AtomicU32 = AtomicU32::new(0);
/// Counts each time that a late record arrives, so that [`end`] can distinguish progress from a
/// stall.
static ARRIVALS: AtomicU32 = AtomicU32::new(0);
/// Whether the process's next runtime call opens a spool. Only `profile` sets this.
static OPEN_AT_NEXT_CALL: AtomicBool = AtomicBool::new(false);
static PROFILE_SOURCE: OnceLock<&'static dyn Source> = OnceLock::new();

/// The number of the recording under way. Under `profile`, the first call starts one.
#[inline]
pub fn current() -> Option<u32> {
    match CURRENT.load(SeqCst) {
        0 if OPEN_AT_NEXT_CALL.load(SeqCst) => open_at_first_call(),
        0 => None,
        number => Some(number),
    }
}

pub fn is_profiled() -> bool {
    env::var_os(FOLDER_VARIABLE).is_some()
}

/// Under `profile`, traces the rest of the process with `source`, unless another source has already
/// started.
pub fn attach(source: Result<&'static dyn Source>) {
    if !is_profiled() {
        return;
    }
    let started = source.and_then(|source| {
        if PROFILE_SOURCE.set(source).is_err() {
            return Ok(());
        }
        register_fork_handlers();
        OPEN_AT_NEXT_CALL.store(true, SeqCst);
        source.start()
    });
    started.unwrap_or_else(|problem| report_problem(&problem));
}

/// Under `profile`, ends the recording before the process ends, and says why.
pub fn abandon(reason: &str) {
    if is_profiled() {
        OPEN_AT_NEXT_CALL.store(false, SeqCst);
        end(RECORD_TIMEOUT);
        report_problem(reason);
    }
}

/// Tells `profile` why this process is not traced.
fn report_problem(problem: &str) {
    let path = Path::new(&env::var_os(FOLDER_VARIABLE).unwrap_or_default())
        .join(format!("{}.problem", process::id()));
    if fs::write(path, problem).is_err() {
        eprintln!("streamgate: process {} is not traced: {problem}", process::id());
    }
}

/// Opens the spool at the process's first runtime call. A process that never calls the runtime
/// leaves no file, and gets no thread.
#[cold]
fn open_at_first_call() -> Option<u32> {
    static OPENING: AtomicU32 = AtomicU32::new(0);
    // `OPENING` is used in place of a lock, since a lock that the parent held at a fork would stay
    // held.
    if OPENING.swap(process::id(), SeqCst) == process::id() {
        while OPEN_AT_NEXT_CALL.load(SeqCst) && CURRENT.load(SeqCst) == 0 {
            thread::yield_now();
        }
    } else if let (Some(&source), Some(folder)) =
        (PROFILE_SOURCE.get(), env::var_os(FOLDER_VARIABLE))
    {
        let number =
            |names: [&str; 4]| names.into_iter().find_map(|name| env::var(name).ok()?.parse().ok());
        let rank = number(["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"]);
        let size = number(["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS"]);
        // The name has a counter, since a process keeps its id across an exec, and ids repeat
        // between hosts.
        let paths =
            (1..).map(|copy| Path::new(&folder).join(format!("{}-{copy}.spool", process::id())));
        let mut attempts = paths.map(|path| open(source, path, rank, size));
        match attempts.find(|attempt| {
            !attempt.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
        }) {
            Some(Err(error)) => report_problem(&format!("cannot start a recording: {error}")),
            _ => register_exit_handlers(),
        }
    }
    OPEN_AT_NEXT_CALL.store(false, SeqCst);
    Some(CURRENT.load(SeqCst)).filter(|&number| number != 0)
}

fn open(
    source: &'static dyn Source,
    path: PathBuf,
    rank: Option<u32>,
    world_size: Option<u32>,
) -> io::Result<()> {
    static OPENED: AtomicU32 = AtomicU32::new(0);
    let source_name = recording::permanent_name(&source.name());
    recording::open(
        path,
        Header {
            process: process::id(),
            source: source_name,
            rank,
            world_size,
            ..Header::default()
        },
    )?;
    END_TIMEOUT_MS.store(0, SeqCst);
    let writer = without_signals(|| {
        thread::Builder::new().name("streamgate".into()).spawn(move || write(source))
    })?;
    recording::set_writer(writer.thread().clone());
    WRITER_PROCESS.store(process::id(), SeqCst);
    CURRENT.store(OPENED.fetch_add(1, SeqCst) + 1, SeqCst);
    Ok(())
}

/// Runs `work` with all signals blocked, so that a thread that it starts receives none of the
/// program's signals.
fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are valid, and the thread's own mask is put back.
    unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        result
    }
}

/// Why the source could not be flushed or stopped at the end.
static STOP_ERROR: Mutex<Option<String>> = Mutex::new(None);

/// The body of the writing thread. This thread also ends the recording, so that a signal handler
/// can safely ask for the end.
fn write(source: &'static dyn Source) {
    let mut flushed = Instant::now();
    while END_TIMEOUT_MS.load(SeqCst) == 0 {
        thread::park_timeout(FLUSH_EVERY / 10);
        if flushed.elapsed() >= FLUSH_EVERY {
            // A source that is busy is flushed in the next iteration.
            let _ = source.flush();
            flushed = Instant::now();
        }
        recording::drain(false);
    }
    await_records(source, Duration::from_millis(END_TIMEOUT_MS.load(SeqCst).into()));
    CURRENT.store(0, SeqCst);
    let unannounced = source.unannounced();
    let stop_error = source.stop().err();
    recording::add_dropped(
        (unannounced + recording::outstanding()).max(stop_error.is_some().into()),
    );
    *recording::lock(&STOP_ERROR) = stop_error;
    recording::drain(true);
    WRITER_PROCESS.store(0, SeqCst);
}

/// Waits until all work has its record, or until no record has arrived for `timeout`.
fn await_records(source: &dyn Source, timeout: Duration) {
    let (mut least, mut since) = (u64::MAX, Instant::now());
    while source.flush().is_ok() {
        let missing = source.unannounced() + recording::outstanding();
        if missing < least {
            (least, since) = (missing, Instant::now());
            ARRIVALS.fetch_add(1, SeqCst);
        }
        if missing == 0 && recording::is_complete() || since.elapsed() >= timeout {
            return;
        }
        source.release_held_records();
        thread::sleep(POLL);
    }
}

fn is_recording() -> bool {
    WRITER_PROCESS.load(SeqCst) == process::id()
}

/// Asks the writing thread to end the recording, and returns whether it did. This function makes
/// only system calls, so it is safe in a signal handler. It gives up eventually, since the caller
/// may hold a lock that the source needs.
fn end(timeout: Duration) -> bool {
    if is_recording() {
        END_TIMEOUT_MS.store(timeout.as_millis() as u32, SeqCst);
        let longest_wait = 10 * timeout.max(RECORD_TIMEOUT_AT_EXIT);
        let (mut arrivals, mut since) = (ARRIVALS.load(SeqCst), Instant::now());
        while is_recording() && since.elapsed() < longest_wait {
            thread::sleep(POLL);
            if mem::replace(&mut arrivals, ARRIVALS.load(SeqCst)) != arrivals {
                since = Instant::now();
            }
        }
    }
    !is_recording()
}

/// Ends the recording when the process exits through `exit`, `quick_exit` or `_exit`.
pub extern "C" fn end_on_exit() {
    end(RECORD_TIMEOUT_AT_EXIT);
}

/// Ends the recording without waiting, for a source that has shut down and can deliver no more
/// records.
pub fn finish() {
    end(POLL);
}

/// The exit handler. With rocprofiler-sdk it only waits for late records, since the SDK's own
/// handler runs later and ends the recording. Some SDK releases wait there for running work, and
/// others abandon it.
extern "C" fn at_exit() {
    match PROFILE_SOURCE.get() {
        Some(&source) if source.ends_recording_at_exit() => {
            if is_recording() {
                await_records(source, RECORD_TIMEOUT_AT_EXIT);
            }
        }
        _ => end_on_exit(),
    }
}

/// Registers the exit handlers. This happens after the runtime has started, so that they run before
/// the runtime is torn down.
fn register_exit_handlers() {
    unsafe extern "C" {
        fn at_quick_exit(handler: extern "C" fn()) -> libc::c_int;
    }
    // SAFETY: this library is never unloaded.
    unsafe { (libc::atexit(at_exit), at_quick_exit(end_on_exit)) };
}

fn register_fork_handlers() {
    static ONCE: Once = Once::new();
    extern "C" fn before() {
        recording::before_fork();
    }
    extern "C" fn in_parent() {
        recording::after_fork(false);
    }
    extern "C" fn in_child() {
        recording::after_fork(true);
        CURRENT.store(0, SeqCst);
        OPEN_AT_NEXT_CALL.store(PROFILE_SOURCE.get().is_some(), SeqCst);
    }
    ONCE.call_once(|| {
        // SAFETY: this library is never unloaded.
        _ = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) }
    });
}

/// Starts a recording that the program has asked for.
pub fn start(source: &'static dyn Source, spool: &Path, rank: u32, world_size: u32) -> Result<()> {
    if CURRENT.load(SeqCst) != 0 || is_profiled() {
        return Err("tracing has started already".into());
    }
    register_fork_handlers();
    open(source, spool.into(), Some(rank), Some(world_size))
        .map_err(|error| format!("cannot write {}: {error}", spool.display()))?;
    source.start().inspect_err(|_| {
        end(RECORD_TIMEOUT_AT_EXIT);
        let _ = fs::remove_file(spool);
    })
}

/// Ends the recording that the program asked for. The program must have waited for its GPU work.
pub fn stop() -> Result<()> {
    if !end(RECORD_TIMEOUT) {
        return Err("the source of the trace did not stop".into());
    }
    recording::lock(&STOP_ERROR).take().map_or(Ok(()), Err)
}
