//! Adds arrows (flow events, in Chrome's trace format) from each launch to its work, and between
//! streams that wait for each other.

use foldhash::{HashMap, HashSet};

use crate::{
    ArrowEnd, ArrowKind, Call, Row, Trace,
    links::{CallStream, Links, Stream},
};

/// A launch's first arrow has the launch's correlation id, as in Kineto. All other arrows get ids
/// from here up.
const FIRST_SPARE_ID: u64 = 1 << 40;

/// Where an arrow ends: a row, and a time inside an event on that row.
type Anchor = (Row, i64);
/// A stream, and the device that was current if it is the default or a per-thread stream.
type Key = (Stream, u32);

#[derive(Default)]
struct StreamState {
    /// The end of the stream's latest work.
    last: Option<Anchor>,
    /// The work that the stream's next work must wait for.
    awaited: Vec<Anchor>,
}

/// Tracks event records and waits through a trace that may come in parts, and draws the arrows.
#[derive(Default)]
pub struct ArrowBuilder {
    streams: HashMap<Key, StreamState>,
    /// For each event handle, the work that it was last recorded after.
    events: HashMap<u64, Anchor>,
    /// Each stream that is in a graph capture, with the stream that began the capture. Captured
    /// calls order no work outside the graph.
    capturing: HashMap<Key, Key>,
    /// Each event that was recorded in a capture, with the stream that began the capture.
    captured: HashMap<u64, Key>,
    spare_ids: u64,
}

impl ArrowBuilder {
    pub fn draw(&mut self, trace: &mut Trace, links: &Links) {
        let work = links.work_of_calls(trace);
        for &index in &links.order {
            let call = &trace.calls[index];
            let heads = work[index]
                .iter()
                .map(|&event| (trace.gpu[event].row, trace.gpu[event].span.start));
            for (piece, head) in heads.clone().enumerate() {
                let id = if piece == 0 { call.correlation } else { self.spare_id() };
                trace.arrows.extend(ends(
                    ArrowKind::Launch,
                    id,
                    (call.thread, call.span.start),
                    head,
                ));
            }
            let Some(CallStream { stream, .. }) = links.stream_of_call(index) else {
                // A destroyed event is forgotten, since its handle may be reused.
                let destroyed = call.event.filter(|_| call.name.contains("EventDestroy"));
                destroyed.inspect(|event| _ = self.events.remove(event));
                continue;
            };
            let key =
                (stream, if matches!(stream, Stream::Created(..)) { 0 } else { call.context });
            let latest = work[index]
                .iter()
                .map(|&event| &trace.gpu[event])
                .max_by_key(|event| event.span.end);
            if let (Some(head), Some(latest)) = (heads.clone().next(), latest) {
                let state = self.streams.entry(key).or_default();
                state.last = Some((latest.row, latest.span.last()));
                for tail in
                    std::mem::take(&mut state.awaited).into_iter().filter(|tail| tail.0 != head.0)
                {
                    trace.arrows.extend(ends(ArrowKind::Wait, self.spare_id(), tail, head));
                }
            }
            self.track_event_call(call, key);
        }
    }

    fn spare_id(&mut self) -> u64 {
        self.spare_ids += 1;
        FIRST_SPARE_ID + self.spare_ids
    }

    /// Updates the state for a call that records or waits for an event, captures, or destroys a
    /// stream.
    fn track_event_call(&mut self, call: &Call, key: Key) {
        match call.event {
            Some(event) if call.name.contains("StreamWaitEvent") => {
                if let Some(&origin) = self.captured.get(&event) {
                    self.capturing.insert(key, origin);
                } else if let Some(&tail) = self.events.get(&event) {
                    let awaited = &mut self.streams.entry(key).or_default().awaited;
                    // A wait for later work on a row replaces a wait for earlier work there.
                    awaited.retain(|earlier| earlier.0 != tail.0);
                    awaited.push(tail);
                }
            }
            Some(event) => {
                self.events.remove(&event);
                self.captured.remove(&event);
                if let Some(&origin) = self.capturing.get(&key) {
                    self.captured.insert(event, origin);
                } else if let Some(last) = self.streams.get(&key).and_then(|state| state.last) {
                    self.events.insert(event, last);
                }
            }
            None if call.name.contains("BeginCapture") => _ = self.capturing.insert(key, key),
            None if call.name.contains("EndCapture") => {
                self.capturing.retain(|_, origin| *origin != key);
                self.captured.retain(|_, origin| *origin != key);
            }
            None if call.name.contains("StreamDestroy") => _ = self.streams.remove(&key),
            None => {}
        }
    }
}

fn ends(kind: ArrowKind, id: u64, tail: Anchor, head: Anchor) -> [ArrowEnd; 2] {
    [(false, tail), (true, head)].map(|(is_head, (row, at))| ArrowEnd {
        kind,
        id,
        is_head,
        row,
        at,
    })
}

/// Moves arrow ends along with the GPU events, which were on the rows `before`.
pub fn move_with_events(trace: &mut Trace, before: &[Row]) {
    let mut moves: HashMap<(bool, Anchor), Vec<Row>> = HashMap::default();
    for (event, &row) in trace.gpu.iter().zip(before).rev() {
        for (is_head, at) in [(true, event.span.start), (false, event.span.last())] {
            moves.entry((is_head, (row, at))).or_default().push(event.row);
        }
    }
    let mut used_anchors = HashSet::default();
    for end in &mut trace.arrows {
        let key = (end.is_head, (end.row, end.at));
        let Some(rows) = moves.get_mut(&key) else { continue };
        // Events that start together on one row are matched to their launch arrows in order.
        if end.kind == ArrowKind::Launch && !used_anchors.insert(key) && rows.len() > 1 {
            rows.pop();
        }
        end.row = rows[rows.len() - 1];
    }
}
