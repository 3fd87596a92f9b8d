//! Keeps what each host thread has waited for apart, until the thread may have told the others.
//!
//! A thread tells another by releasing a lock, signalling, writing to a descriptor, starting a thread or
//! being joined. Those functions are interposed here. An allocator or a signal handler can call them, so
//! they take no lock and allocate nothing.

use std::{
    arch::naked_asm,
    ffi::{CStr, c_int},
    mem,
    ops::Range,
    sync::atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
};

use streamgate_hazards::Model;

use crate::{in_runtime, resolve::real_dlsym};

/// The `pthread_t` of each thread that has waits of its own. Its index is its number in the model.
static WAITERS: [AtomicUsize; u32::BITS as usize] = [const { AtomicUsize::new(0) }; _];
/// A bit for each entry in use, and one for each whose thread has since told the others.
static IN_USE: AtomicU32 = AtomicU32::new(0);
static TOLD: AtomicU32 = AtomicU32::new(0);
/// The start and the end of each piece of code whose calls tell nothing.
static IGNORED: [[AtomicUsize; 2]; 2] = [const { [const { AtomicUsize::new(0) }; _] }; _];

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
    (IN_USE.load(SeqCst) != 0).then(|| index_of(unsafe { libc::pthread_self() } as usize))?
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

/// Notes that this thread may tell another something.
pub fn tell() {
    if let Some(index) = own_number() {
        TOLD.fetch_or(1 << index, SeqCst);
    }
}

/// Marks the code of CUDA's runtime and of its driver, whose locks tell the program nothing. Both take
/// some outside the interposed calls, as when a thread exits.
pub fn ignore_calls_from(code: [Range<usize>; 2]) {
    for ([start, end], code) in IGNORED.iter().zip(code) {
        start.store(code.start, SeqCst);
        end.store(code.end, SeqCst);
    }
}

/// An interposed function. The stubs rely on `real` being first.
#[repr(C)]
struct Interposed {
    real: AtomicUsize,
    name: &'static CStr,
}

impl Interposed {
    fn resolve(&self) -> usize {
        if self.real.load(SeqCst) == 0 {
            // SAFETY: the strings are C strings. A plain look-up can give the condition variables of glibc 2.2.
            let found = unsafe {
                match self.name.to_bytes().starts_with(b"pthread_cond") {
                    true => {
                        libc::dlvsym(libc::RTLD_NEXT, self.name.as_ptr(), c"GLIBC_2.3.2".as_ptr())
                    }
                    false => real_dlsym()(libc::RTLD_NEXT, self.name.as_ptr()),
                }
            };
            self.real.store(found as usize, SeqCst);
        }
        self.real.load(SeqCst)
    }
}

/// Notes a call by the code at `caller`, and returns the real function.
extern "C" fn before_call(function: &Interposed, caller: usize) -> usize {
    let is_ignored =
        IGNORED.iter().any(|[start, end]| (start.load(SeqCst)..end.load(SeqCst)).contains(&caller));
    if !is_ignored && !in_runtime::get() {
        tell();
    }
    function.resolve()
}

/// Calls [`before_call`] with the [`Interposed`] in `r11`, and jumps to the real function.
#[unsafe(naked)]
unsafe extern "C" fn tell_and_jump() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rdi, r11",
        "mov rsi, [rsp + 56]",
        "call {before_call}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        before_call = sym before_call,
    )
}

/// Defines a stub for each function, and `TELLING`. A stub jumps straight on while no thread has waits of
/// its own, and inside the runtime, whose locks tell the program nothing.
macro_rules! telling {
    ($($export:ident $name:literal)*) => {
        $(mod $export {
            pub(super) static FUNCTION: super::Interposed = super::Interposed { real: super::AtomicUsize::new(0), name: $name };

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $export() {
                std::arch::naked_asm!(
                    "lea r11, [rip + {function}]",
                    "cmp qword ptr [r11], 0",
                    "je {slow}",
                    "cmp dword ptr [rip + {in_use}], 0",
                    "je 2f",
                    "mov r10, [rip + streamgate_in_runtime@gottpoff]",
                    "cmp byte ptr fs:[r10], 0",
                    "je {slow}",
                    "2: jmp [r11]",
                    function = sym FUNCTION,
                    in_use = sym super::IN_USE,
                    slow = sym super::tell_and_jump,
                )
            }
        })*
        static TELLING: &[&Interposed] = &[$(&$export::FUNCTION),*];
    };
}

telling! {
    sanitizer_pthread_create c"pthread_create"
    sanitizer_pthread_mutex_unlock c"pthread_mutex_unlock"
    sanitizer_pthread_rwlock_unlock c"pthread_rwlock_unlock"
    sanitizer_pthread_spin_unlock c"pthread_spin_unlock"
    sanitizer_pthread_cond_signal c"pthread_cond_signal"
    sanitizer_pthread_cond_broadcast c"pthread_cond_broadcast"
    sanitizer_pthread_cond_wait c"pthread_cond_wait"
    sanitizer_pthread_cond_timedwait c"pthread_cond_timedwait"
    sanitizer_pthread_barrier_wait c"pthread_barrier_wait"
    sanitizer_sem_post c"sem_post"
    sanitizer_write c"write"
    sanitizer_writev c"writev"
    sanitizer_send c"send"
    sanitizer_sendto c"sendto"
    sanitizer_sendmsg c"sendmsg"
    sanitizer_eventfd_write c"eventfd_write"
}

static JOIN: Interposed = Interposed { real: AtomicUsize::new(0), name: c"pthread_join" };

#[unsafe(no_mangle)]
unsafe extern "C" fn sanitizer_pthread_join(thread: usize, result: usize) -> c_int {
    /// A look-up takes the loader's lock, which a library's constructor may hold while it waits for the
    /// calling thread. So all are made when this library is loaded. The entry is defined here, so that the
    /// linker takes it with this function.
    #[used]
    #[unsafe(link_section = ".init_array")]
    static RESOLVE_ALL: extern "C" fn() = {
        extern "C" fn resolve_all() {
            TELLING.iter().copied().chain([&JOIN]).for_each(|function| _ = function.resolve());
        }
        resolve_all
    };
    // SAFETY: every glibc has the function, and these are the caller's arguments.
    let status = unsafe {
        mem::transmute::<usize, unsafe extern "C" fn(usize, usize) -> c_int>(JOIN.resolve())(
            thread, result,
        )
    };
    TOLD.fetch_or(index_of(thread).map_or(0, |index| 1 << index), SeqCst);
    status
}
