//! The ways to make a communicator, and to end one.

use std::{mem, ptr};

use crate::{
    Collectives, Communicator, Error, Result, Runtime, UniqueId,
    bindings::nccl::*,
    error::call,
    open_groups::{self, Resource},
};

/// What `NCCL_CONFIG_INITIALIZER` puts in a configuration's `magic`.
const CONFIG_MAGIC: u32 = 0xcafe_beef;
/// The first release that had a configuration. Its only setting is `blocking`, and every later
/// release accepts it.
const FIRST_CONFIG_VERSION: u32 = 21400;

impl Collectives {
    /// Creates the id for a new communicator.
    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = ncclUniqueId { internal: [0; _] };
        // SAFETY: the call only writes to the local variable that it is given.
        unsafe { call!(self.ncclGetUniqueId(&mut id)) }?;
        Ok(id.internal.map(|byte| byte as u8))
    }

    /// Makes one communicator for each of `devices` in one group. `make` gets its index, and where
    /// the library is to write its handle.
    fn make_each(
        &self,
        runtime: Runtime,
        devices: &[u32],
        (ranks, is_blocking): (u32, bool),
        make: impl Fn(usize, *mut ncclComm_t) -> Result<()>,
    ) -> Result<Vec<Communicator>> {
        // The library may write the handles as late as the end of the outermost group. If that is
        // the caller's, their memory must outlive this function.
        let mut storage = vec![ptr::null_mut(); devices.len()];
        let handles = if open_groups::depth() > 0 { storage.leak() } else { &mut storage[..] };
        let ended = self.group(|| {
            devices.iter().enumerate().try_for_each(|(index, &device)| {
                runtime.set_device(device)?;
                let returned = make(index, &raw mut handles[index]);
                self.complete(returned, if is_blocking { &[] } else { handles })
            })
        });
        self.complete(ended, if is_blocking { &[] } else { handles })?;
        let communicators = (handles.iter().zip(devices)).map(|(&handle, &device)| Communicator {
            handle,
            device,
            ranks,
            is_blocking,
        });
        Ok(communicators.collect())
    }

    /// Joins a communicator of `ranks` ranks, once for each `(rank, device)` in `members`.
    pub fn join(
        &self,
        runtime: Runtime,
        id: &UniqueId,
        ranks: u32,
        members: &[(u32, u32)],
    ) -> Result<Vec<Communicator>> {
        let id = ncclUniqueId { internal: id.map(|byte| byte as _) };
        let (own_ranks, devices): (Vec<u32>, Vec<u32>) = members.iter().copied().unzip();
        // SAFETY: `handle` points to memory that outlives the outermost group.
        self.make_each(runtime, &devices, (ranks, true), |index, handle| unsafe {
            call!(self.ncclCommInitRank(handle, ranks as i32, id, own_ranks[index] as i32))
        })
    }

    /// Joins as [`Self::join`] does, with `blocking = 0`. The library may then launch on a thread of
    /// its own. Each call on such a communicator polls it until the library has done so.
    pub fn join_non_blocking(
        &self,
        runtime: Runtime,
        id: &UniqueId,
        ranks: u32,
        members: &[(u32, u32)],
    ) -> Result<Vec<Communicator>> {
        let id = ncclUniqueId { internal: id.map(|byte| byte as _) };
        let (own_ranks, devices): (Vec<u32>, Vec<u32>) = members.iter().copied().unzip();
        self.make_each(runtime, &devices, (ranks, false), |index, handle| {
            let mut config = ncclConfig_t {
                size: mem::offset_of!(ncclConfig_t, cgaClusterSize),
                magic: CONFIG_MAGIC,
                version: FIRST_CONFIG_VERSION,
                blocking: 0,
                // SAFETY: the other fields are integers and pointers, which lie beyond `size`.
                ..unsafe { mem::zeroed() }
            };
            let (ranks, rank) = (ranks as i32, own_ranks[index] as i32);
            // SAFETY: `handle` outlives the outermost group, and the library copies `config` at once.
            unsafe { call!(self.ncclCommInitRankConfig(handle, ranks, id, rank, &mut config)) }
        })
    }

    /// Makes a communicator whose ranks are `devices`, all in this process.
    pub fn join_all(&self, devices: &[u32]) -> Result<Vec<Communicator>> {
        if open_groups::depth() > 0 {
            return Err(Error::Unsupported("ncclCommInitAll cannot be part of a group"));
        }
        let (mut handles, ranks) = (vec![ptr::null_mut(); devices.len()], devices.len() as u32);
        let listed = devices.as_ptr().cast();
        // SAFETY: both arrays have `ranks` elements, and outside a group the call has ended when it
        // returns.
        unsafe { call!(self.ncclCommInitAll(handles.as_mut_ptr(), ranks as i32, listed)) }?;
        let communicators = (handles.into_iter().zip(devices))
            .map(|(handle, &device)| Communicator { handle, device, ranks, is_blocking: true });
        Ok(communicators.collect())
    }

    /// Splits a blocking communicator into parts of `ranks` ranks each. `members` has, for each of
    /// this process's ranks, its communicator, its part's colour and its key.
    pub fn split(
        &self,
        runtime: Runtime,
        ranks: u32,
        members: &[(&Communicator, u32, u32)],
    ) -> Result<Vec<Communicator>> {
        if members.iter().any(|(parent, ..)| !parent.is_blocking) || open_groups::depth() > 0 {
            return Err(Error::Unsupported("a split needs a blocking parent, and no open group"));
        }
        let devices: Vec<u32> = members.iter().map(|(parent, ..)| parent.device).collect();
        self.make_each(runtime, &devices, (ranks, true), |index, handle| {
            let (parent, colour, key) = members[index];
            let (colour, key) = (colour as i32, key as i32);
            // SAFETY: the parent is live, and `handle` outlives the group.
            unsafe {
                call!(self.ncclCommSplit(parent.handle, colour, key, handle, ptr::null_mut()))
            }
        })
    }

    fn end(
        runtime: Runtime,
        communicator: Communicator,
        end: impl FnOnce(ncclComm_t) -> Result<()>,
    ) -> Result<()> {
        if open_groups::is_in_use(Resource::Communicator(communicator.handle as usize)) {
            return Err(Error::Unsupported("an open group still uses the communicator"));
        }
        runtime.with_device(communicator.device, || end(communicator.handle))
    }

    /// Destroys a communicator whose work has ended.
    pub fn destroy(&self, runtime: Runtime, communicator: Communicator) -> Result<()> {
        // SAFETY: the handle is live, no open group uses it, and this function consumes it.
        Self::end(runtime, communicator, |handle| unsafe { call!(self.ncclCommDestroy(handle)) })
    }

    /// Destroys a communicator, and ends any of its kernels that wait for a peer.
    pub fn abort(&self, runtime: Runtime, communicator: Communicator) -> Result<()> {
        // SAFETY: the handle is live, no open group uses it, and this function consumes it.
        Self::end(runtime, communicator, |handle| unsafe { call!(self.ncclCommAbort(handle)) })
    }
}
