//! The model behind the sanitizer and the guard, as pure logic. It tracks which streams and events
//! are alive, which work is ordered before which, which memory it accesses, and which streams a communicator may still use.
#![forbid(unsafe_code)]

mod behaviour;
mod clock;
mod collectives;
mod destroyed;
mod events;
mod group;
mod guard;
mod hazard;
mod host;
#[doc(hidden)]
pub mod journal;
pub mod log;
pub mod memory;
mod model;
mod query;
mod races;
mod stream_ref;
mod streams;

pub use behaviour::Behaviours;
pub use events::WaitOutcome;
pub use group::{CollectiveCall, Group};
pub use guard::Guard;
pub use hazard::{Hazard, Kind, Origin};
pub use model::{Awaited, Model};
pub use query::{Order, Point};
pub use stream_ref::StreamRef;

// These aliases keep compatibility with release 0.1.0.
#[doc(hidden)]
pub use {
    behaviour::Behaviours as Habits, events::WaitOutcome as Waited,
    group::CollectiveCall as Member, stream_ref::StreamRef as On,
};
