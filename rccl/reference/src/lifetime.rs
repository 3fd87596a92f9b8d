//! Makes, finds and ends communicators by their handles.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use streamgate_gpu::{UniqueId, bindings::nccl::ncclComm_t};

use crate::{
    communicator::{self, Communicator, PEER_TIMEOUT},
    error::{Error, Result},
};

/// The colour of a rank that is to be in none of a split's communicators.
const NO_COLOUR: i32 = -1;

pub type SharedCommunicator = Arc<Mutex<Communicator>>;

/// Live communicators by handle, so that a stale handle is an error and not a crash.
static COMMUNICATORS: Mutex<BTreeMap<usize, SharedCommunicator>> = Mutex::new(BTreeMap::new());

pub fn handle_of(communicator: &SharedCommunicator) -> ncclComm_t {
    Arc::as_ptr(communicator) as _
}

pub fn find(handle: ncclComm_t) -> Result<SharedCommunicator> {
    let found = COMMUNICATORS.lock().get(&(handle as usize)).cloned();
    found.ok_or_else(|| Error::InvalidArgument("the communicator is null or destroyed".into()))
}

/// Joins a communicator on the current device, without waiting for its peers.
pub fn join(id: &UniqueId, rank: i32, ranks: i32, is_blocking: bool) -> Result<SharedCommunicator> {
    let communicator = Arc::new(Mutex::new(Communicator::join(id, rank, ranks, is_blocking)?));
    COMMUNICATORS.lock().insert(handle_of(&communicator) as usize, communicator.clone());
    Ok(communicator)
}

/// Destroys or aborts a communicator. Dropping the last reference to it waits for its device.
pub fn destroy(handle: ncclComm_t, abort: bool) -> Result<()> {
    if handle.is_null() {
        return Ok(());
    }
    let communicator = find(handle)?;
    if abort {
        communicator.lock().state.segment.fail();
    }
    COMMUNICATORS.lock().remove(&(handle as usize));
    Ok(())
}

/// One rank's call of `ncclCommSplit`, which its peers may have yet to make.
pub struct Split {
    parent: SharedCommunicator,
    number: u32,
}

impl Split {
    pub fn request(parent: SharedCommunicator, colour: i32, key: i32) -> Self {
        let number = {
            let state = &parent.lock().state;
            state.segment.request_split(state.planner.rank, colour, key)
        };
        Self { parent, number }
    }

    /// Waits for the peers' requests, and joins the ranks of the same colour in the order of their
    /// keys. Returns `None` for a rank without a colour.
    pub fn join(self) -> Result<Option<SharedCommunicator>> {
        let parent = self.parent.lock();
        let (segment, own) = (&parent.state.segment, parent.state.planner.rank as usize);
        let choices = segment.split_choices(self.number, *PEER_TIMEOUT)?;
        let [colour, key] = choices[own];
        if colour == NO_COLOUR {
            return Ok(None);
        }
        let alike = || choices.iter().enumerate().filter(|(_, [other, _])| *other == colour);
        let rank = alike().filter(|&(peer, &[_, other])| (other, peer) < (key, own)).count();
        let id = segment.child_id(self.number, colour);
        let join = || join(&id, rank as i32, alike().count() as i32, true);
        communicator::runtime()?.with_device(parent.device, join).map(Some)
    }
}
