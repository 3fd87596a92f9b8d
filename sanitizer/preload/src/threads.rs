//! Keeps what each host thread has waited for apart, until the thread may have told the others.
//!
//! A thread tells another by releasing a lock, signalling, writing to a descriptor, starting a thread or
//! being joined. Those functions are interposed here. An allocator or a signal handler can call them, so
//! they take no lock and allocate nothing.

use std::{
    ffi::{CStr, c_int},
    mem,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
};

use streamgate_hazards::Model;

use crate::{process::THREAD, resolve::real_dlsym};

/// The `pthread_t` of each thread that has waits of its own. Its index is its number in the model.
static WAITERS: [AtomicUsize; u32::BITS as usize] = [const { AtomicUsize::new(0) }; _];
/// A bit for each entry in use, and one for each whose thread has since told the others.
static IN_USE: AtomicU32 = AtomicU32::new(0);
static TOLD: AtomicU32 = AtomicU32::new(0);

fn indices(mut bits: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

#[inline]
fn index_of(thread: usize) -> Option<usize> {
    indices(IN_USE.load(SeqCst)).find(|&index| WAITERS[index].load(SeqCst) == thread)
}

/// This thread's number, if it has waits that it has told no other thread of.
#[inline]
pub fn own_number() -> Option<usize> {
    // SAFETY: the function takes no arguments.
    index_of(unsafe { libc::pthread_self() } as usize)
}

/// This thread's number, which it gets now if it has none. Returns `None` if all are taken. The state
/// must be locked.
pub fn claim_number() -> Option<usize> {
    own_number().or_else(|| {
        let index = indices(!IN_USE.load(SeqCst)).next()?;
        // SAFETY: the function takes no arguments.
        WAITERS[index].store(unsafe { libc::pthread_self() } as usize, SeqCst);
        IN_USE.fetch_or(1 << index, SeqCst);
        Some(index)
    })
}

/// Shares the waits of the threads that have told the others. The state must be locked.
#[inline]
pub fn share_told(model: &mut Model) {
    if TOLD.load(SeqCst) != 0 {
        let told = TOLD.swap(0, SeqCst);
        indices(told).for_each(|index| model.share_waits(index));
        IN_USE.fetch_and(!told, SeqCst);
    }
}

/// Notes that this thread may tell another something. The runtime's own locks tell nothing.
#[inline]
fn tell() {
    if let Some(index) = own_number().filter(|_| !THREAD.with(|thread| thread.in_runtime.get())) {
        TOLD.fetch_or(1 << index, SeqCst);
    }
}

/// Every function here takes at most four integers.
type Real = unsafe extern "C" fn(usize, usize, usize, usize) -> isize;

#[inline]
fn real(cache: &AtomicUsize, name: &CStr) -> Real {
    if cache.load(SeqCst) == 0 {
        // SAFETY: the strings are C strings. A plain look-up can give the condition variables of glibc 2.2.
        let found = unsafe {
            match name.to_bytes().starts_with(b"pthread_cond") {
                true => libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.2".as_ptr()),
                false => real_dlsym()(libc::RTLD_NEXT, name.as_ptr()),
            }
        };
        cache.store(found as usize, SeqCst);
    }
    // SAFETY: the value is the function's address, or zero for `None`.
    unsafe { mem::transmute::<usize, Option<Real>>(cache.load(SeqCst)) }
        .expect("glibc has the function")
}

macro_rules! telling {
    ($($export:ident $name:literal)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export(a: usize, b: usize, c: usize, d: usize) -> isize {
            static REAL: AtomicUsize = AtomicUsize::new(0);
            tell();
            // SAFETY: these are the caller's arguments.
            unsafe { real(&REAL, $name)(a, b, c, d) }
        }
    )*};
}

telling! {
    sanitizer_pthread_create c"pthread_create"
    sanitizer_pthread_mutex_unlock c"pthread_mutex_unlock"
    sanitizer_pthread_rwlock_unlock c"pthread_rwlock_unlock"
    sanitizer_pthread_spin_unlock c"pthread_spin_unlock"
    sanitizer_pthread_cond_signal c"pthread_cond_signal"
    sanitizer_pthread_cond_broadcast c"pthread_cond_broadcast"
    sanitizer_pthread_barrier_wait c"pthread_barrier_wait"
    sanitizer_sem_post c"sem_post"
    sanitizer_write c"write"
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sanitizer_pthread_join(thread: usize, result: usize) -> c_int {
    static REAL: AtomicUsize = AtomicUsize::new(0);
    // SAFETY: these are the caller's arguments.
    let status = unsafe { real(&REAL, c"pthread_join")(thread, result, 0, 0) } as c_int;
    TOLD.fetch_or(index_of(thread).map_or(0, |index| 1 << index), SeqCst);
    status
}
