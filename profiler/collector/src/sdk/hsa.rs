//! HSA's table of core functions, through which HIP and the SDK call the HSA runtime.
//!
//! The pinned headers lack the table. Its offsets are from `hsa_api_trace.h`, which only appends to it.

use std::{
    ffi::c_void,
    marker::PhantomData,
    mem,
    sync::atomic::{AtomicUsize, Ordering},
};

use crate::ffi::field;

/// The offset in `HsaApiTable` of the pointer to the core table.
const CORE_TABLE: u32 = 16;
/// The core table's major version in ROCm 6 and 7.
const KNOWN_VERSION: u32 = 2;

/// HSA's `hsa_queue_t *`.
pub type Queue = *const c_void;

#[derive(Clone, Copy)]
pub struct CoreTable(*mut c_void);

impl CoreTable {
    /// Finds the core table. Returns `None` if its layout is not known.
    ///
    /// # Safety
    /// `api_table` must be HSA's `HsaApiTable`, and no other thread may be calling HSA yet.
    pub unsafe fn of(api_table: *const c_void) -> Option<Self> {
        // SAFETY: the caller passes HSA's table, and every table starts with its major version.
        unsafe {
            let core = field::<*mut c_void>(api_table, CORE_TABLE);
            (field::<u32>(core, 0) == KNOWN_VERSION).then_some(Self(core))
        }
    }
}

/// One entry of the table. `F` is the type of its function pointer.
pub struct Entry<F> {
    offset: usize,
    original: AtomicUsize,
    function: PhantomData<F>,
}

impl<F: Copy> Entry<F> {
    pub const fn at(offset: usize) -> Self {
        assert!(size_of::<F>() == size_of::<usize>());
        Self { offset, original: AtomicUsize::new(0), function: PhantomData }
    }

    fn place(&self, table: CoreTable) -> *mut usize {
        table.0.wrapping_byte_add(self.offset).cast()
    }

    /// Remembers the function that the table holds.
    pub fn save(&self, table: CoreTable) {
        // SAFETY: the offset is inside every table of the known version.
        self.original.store(unsafe { *self.place(table) }, Ordering::Release);
    }

    /// Puts `wrapper` in the table. The SDK can announce one table twice, so a wrapper that is there stays.
    pub fn wrap(&self, table: CoreTable, wrapper: F) {
        // SAFETY: the offset is inside every table of the known version, and `F` is a function
        // pointer.
        unsafe {
            let wrapper: usize = mem::transmute_copy(&wrapper);
            if *self.place(table) != wrapper {
                self.save(table);
                *self.place(table) = wrapper;
            }
        }
    }

    /// # Safety
    /// [`Self::save`] or [`Self::wrap`] must have been called.
    #[inline]
    pub unsafe fn original(&self) -> F {
        // SAFETY: the caller promises that the entry's function has been saved.
        unsafe { mem::transmute_copy(&self.original.load(Ordering::Acquire)) }
    }
}
