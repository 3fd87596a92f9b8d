//! How long the probes wait. Each timeout grows with the time that a collective takes on this stack.

use std::time::Duration;

/// How long to wait for something: a floor, plus a number of collective round trips.
#[derive(Clone, Copy)]
pub struct Patience(pub Duration, pub u32);

/// For a stream that should stay blocked. If it is too short, the control passes and says so.
pub const BLOCKED: Patience = Patience(Duration::from_millis(250), 10);
/// For a stream that should finish. Long, since running out of it accuses the stack.
pub const FREE: Patience = Patience(Duration::from_millis(1500), 50);
/// For a plain kernel to overtake a hold. Running out only means taking another stream.
pub const OVERTAKE: Patience = Patience(Duration::from_millis(500), 10);
/// A hold gives up after this, which is longer than all the waits that can fall inside it.
pub const HOLD: Patience = Patience(Duration::from_secs(20), 200);
