//! Maps each stub to the real function that it intercepts.
//!
//! Every stub has a slot. The first slots belong to the exported names, in the table's order. The
//! rest belong to a pool of unnamed stubs, which wrap the addresses that programs look up.

use std::sync::OnceLock;

use crate::{resolve, role::Function, table::ENTRIES};

pub const POOL: usize = 2048;
pub const STUB_BYTES: usize = 16;

unsafe extern "C" {
    safe static streamgate_pool: [[u8; STUB_BYTES]; POOL];
}

static SLOTS: [OnceLock<Function>; ENTRIES.len() + POOL] = [const { OnceLock::new() }; _];

/// The function that the stub with this slot intercepts, or `None` if no loaded library has it.
#[inline]
pub fn function(slot: usize) -> Option<&'static Function> {
    SLOTS[slot].get().or_else(|| exported(slot))
}

/// Resolves the real function for an exported name, once some loaded library has it.
#[inline]
fn exported(entry: usize) -> Option<&'static Function> {
    // Resolve outside `get_or_init`: a look-up takes the loader's lock, and the thread that holds
    // that lock may be calling this function.
    SLOTS[entry].get().or_else(|| {
        resolve::find(ENTRIES[entry].0)
            .map(|real| SLOTS[entry].get_or_init(|| Function::new(entry, real)))
    })
}

/// The address of an unnamed stub that intercepts `real`, or `None` if the pool is used up.
pub fn pooled_stub(entry: usize, real: usize) -> Option<usize> {
    let is_ours = |slot: &OnceLock<Function>| {
        let function = slot.get_or_init(|| Function::new(entry, real));
        (function.name, function.real) == (ENTRIES[entry].0, real)
    };
    SLOTS[ENTRIES.len()..]
        .iter()
        .position(is_ours)
        .map(|index| streamgate_pool[index].as_ptr() as usize)
}
