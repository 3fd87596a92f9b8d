//! How long the probes wait. Each timeout grows with the time that a collective takes on this stack.

use std::time::Duration;

/// A timeout: a fixed duration, plus a multiple of the time that one collective takes.
#[derive(Clone, Copy)]
pub struct Timeout(pub Duration, pub u32);

/// How long to watch a stream that should stay blocked. If this is too short, the control passes,
/// which exposes the problem.
pub const BLOCKED: Timeout = Timeout(Duration::from_millis(250), 10);
/// How long to wait for a stream that should finish. This is long, because exceeding it fails the
/// stack.
pub const FREE: Timeout = Timeout(Duration::from_millis(1500), 50);
/// How long to wait for a plain kernel to overtake a hold. Exceeding this only means trying another
/// stream.
pub const OVERTAKE: Timeout = Timeout(Duration::from_millis(500), 10);
/// The time limit of a hold, which is longer than all the waits that can happen during one.
pub const HOLD: Timeout = Timeout(Duration::from_secs(20), 200);
