//! Slows the loops in which RCCL retries a socket call, or sleeps for a microsecond at a time. They would
//! take the cores from the peers and the queues that they wait for.
//!
//! Each call gives the result that it would give anyway, but may take longer.

use std::{
    cell::RefCell,
    ffi::{c_int, c_short, c_uint},
    ptr,
};

use libc::{MSG_DONTWAIT, POLLIN, POLLOUT, sockaddr, socklen_t};

use crate::{backoff, zeros};

/// A `recv` that has room for more than this takes its data in pieces of this size.
const PIECE_BYTES: usize = 1 << 20;

thread_local! {
    static PIECE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// Returns the `result` of a call on a socket. If the call was in vain and is part of a loop, this first
/// waits a while for the socket.
fn paced(result: isize, socket: c_int, events: c_short) -> isize {
    // SAFETY: every thread has an errno.
    let errno = unsafe { &mut *libc::__errno_location() };
    if result != -1 || *errno != libc::EAGAIN {
        backoff::succeed();
        return result;
    }
    backoff::retry(|pause| {
        let mut limit = libc::timespec { tv_sec: 0, tv_nsec: pause.subsec_nanos().into() };
        let mut awaited = libc::pollfd { fd: socket, events, revents: 0 };
        // SAFETY: the call only accesses the local variables that it is given. Unlike the C library's
        // `ppoll`, it is no point at which the thread can be cancelled.
        unsafe { libc::syscall(libc::SYS_ppoll, &mut awaited, 1, &mut limit, 0usize, 0usize) };
    });
    *errno = libc::EAGAIN;
    result
}

fn is_stream(socket: c_int) -> bool {
    let (mut kind, mut bytes) = (0, size_of::<c_int>() as socklen_t);
    let out = ptr::from_mut::<c_int>(&mut kind).cast();
    // SAFETY: the call only writes to the local variables that it is given.
    unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_TYPE, out, &mut bytes) };
    kind == libc::SOCK_STREAM
}

type Transfer = unsafe extern "C" fn(c_int, *mut u8, usize, c_int) -> isize;

/// Receives one piece, and leaves untouched memory untouched where the data is zero.
/// Returns `None` if the thread is exiting, and has no buffer left.
unsafe fn receive_piece(real: Transfer, socket: c_int, to: *mut u8) -> Option<isize> {
    let receive = |piece: &RefCell<Vec<u8>>| {
        let mut piece = piece.borrow_mut();
        piece.reserve(PIECE_BYTES);
        // SAFETY: the piece and the caller's buffer both have room for `PIECE_BYTES`.
        unsafe {
            let received = real(socket, piece.as_mut_ptr(), PIECE_BYTES, MSG_DONTWAIT);
            zeros::copy(to, piece.as_ptr(), received.max(0) as usize);
            received
        }
    };
    PIECE.try_with(receive).ok()
}

hooks! {
    fn [virtual_recv](socket: c_int, to: *mut u8, bytes: usize, flags: c_int) -> isize {
        let real = next!(c"recv" as Transfer);
        let is_large = bytes > PIECE_BYTES && flags == MSG_DONTWAIT && is_stream(socket);
        let received = is_large.then(|| receive_piece(real, socket, to)).flatten();
        paced(received.unwrap_or_else(|| real(socket, to, bytes, flags)), socket, POLLIN)
    }

    fn [virtual_send](socket: c_int, from: *mut u8, bytes: usize, flags: c_int) -> isize {
        paced(next!(c"send" as Transfer)(socket, from, bytes, flags), socket, POLLOUT)
    }

    fn [virtual_accept](socket: c_int, peer: *mut sockaddr, bytes: *mut socklen_t) -> c_int {
        let real = next!(c"accept" as unsafe extern "C" fn(c_int, *mut sockaddr, *mut socklen_t) -> c_int);
        paced(real(socket, peer, bytes) as isize, socket, POLLIN) as c_int
    }

    fn [virtual_usleep](microseconds: c_uint) -> c_int {
        let real = next!(c"usleep" as unsafe extern "C" fn(c_uint) -> c_int);
        // A longer sleep is no busy wait, and a program may count such sleeps to tell the time.
        if microseconds > 1 {
            return real(microseconds);
        }
        backoff::retry(|pause| real(microseconds.max(pause.subsec_micros())))
    }
}
