//! What the sanitizer and the guard know, as pure logic: which streams and events are alive, which
//! work is ordered before which, and which streams a communicator may still remember.
#![forbid(unsafe_code)]

mod clock;
mod collectives;
mod events;
mod graveyard;
mod group;
mod guard;
mod habits;
mod hazard;
pub mod log;
mod model;
mod stream_ref;
mod streams;

pub use events::Waited;
pub use group::{Group, Member};
pub use guard::Guard;
pub use habits::Habits;
pub use hazard::{Hazard, Kind, Origin};
pub use model::{Awaited, Model};
pub use stream_ref::On;
