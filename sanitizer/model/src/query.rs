//! Questions that a workload asks of the model, to check an order without waiting to see it.

use crate::{Model, StreamRef, clock::Timestamp};

/// A place in one stream's work. The layout is part of the sanitizer's C interface.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Point {
    slot: usize,
    tick: u64,
}

impl Point {
    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp { slot: self.slot, tick: self.tick }
    }

    pub(crate) fn at(Timestamp { slot, tick }: Timestamp) -> Self {
        Self { slot, tick }
    }
}

/// Why a stream's next work comes after a point.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Nothing orders the two.
    None,
    /// Streams and events order the two.
    OnDevice,
    /// The host has waited for the point, which shows nothing of the waits on the device.
    OnHost,
}

impl Model {
    /// Marks the place that the stream has reached, as a piece of work would.
    pub fn point(&mut self, on: StreamRef) -> Point {
        let slot = self.slot(on);
        Point::at(self.advance(slot))
    }

    /// Whether the next work on the stream comes after `point`.
    pub fn order(&mut self, on: StreamRef, point: Point) -> Order {
        let (own, point) = (self.slot(on), point.timestamp());
        if self.host.any.follows(point) {
            Order::OnHost
        } else if self.streams[own].clock.follows(point) {
            Order::OnDevice
        } else {
            Order::None
        }
    }
}
