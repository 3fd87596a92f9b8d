//! Counts the live streams and events that each call stack has made.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use foldhash::HashMap;
use streamgate_hazards::{Hazard, Kind, Origin};

/// This many from one call stack on one device are more than a pool has. PyTorch's has 128 streams.
const MANY_STREAMS: usize = 256;
const MANY_EVENTS: usize = 1024;

struct Site {
    live: usize,
    many: usize,
    /// The counter of the site's provisional finding, once it has one.
    counter: Option<&'static AtomicU64>,
}

#[derive(Default)]
pub struct Leaks {
    sites: Vec<Site>,
    /// Each site's index, by its stack and its device.
    indices: HashMap<(Arc<[usize]>, usize), usize>,
    /// The site of each live handle.
    owners: HashMap<usize, usize>,
}

impl Site {
    /// The finding counts for as long as there are many, and so stands only if there are at the end.
    fn publish(&self) {
        self.counter.into_iter().for_each(|counter| {
            counter.store(if self.live >= self.many { self.live as u64 } else { 0 }, Relaxed)
        });
    }
}

impl Leaks {
    /// Adds a handle. The first time that its site has many, returns the provisional finding, whose
    /// counter goes to [`Self::set_counter`].
    pub fn create(
        &mut self,
        handle: usize,
        is_stream: bool,
        origin: &Origin,
        device: usize,
    ) -> Option<Hazard> {
        self.destroy(handle);
        let (many, noun) =
            if is_stream { (MANY_STREAMS, "streams") } else { (MANY_EVENTS, "events") };
        let index = *self.indices.entry((origin.stack.clone(), device)).or_insert_with(|| {
            self.sites.push(Site { live: 0, many, counter: None });
            self.sites.len() - 1
        });
        self.owners.insert(handle, index);
        let site = &mut self.sites[index];
        site.live += 1;
        site.publish();
        (site.live == many && site.counter.is_none()).then(|| {
            let message = format!(
                "{many} or more {noun} from this call were alive at once, and were never destroyed"
            );
            Hazard { used: Some(origin.clone()), ..Hazard::new(Kind::Leak, message) }
        })
    }

    pub fn set_counter(&mut self, handle: usize, counter: &'static AtomicU64) {
        if let Some(&index) = self.owners.get(&handle) {
            self.sites[index].counter = Some(counter);
            self.sites[index].publish();
        }
    }

    pub fn destroy(&mut self, handle: usize) {
        if let Some(index) = self.owners.remove(&handle) {
            self.sites[index].live -= 1;
            self.sites[index].publish();
        }
    }
}
