//! The calls of one process, what each of them does, and which of them lack GPU work.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::{
    GpuKind, Label, Span,
    events::{Events, FileFacts},
    links::Links,
};

/// In real CUDA traces a memset's call takes over 3 us if it queues work, and about 0.2 us if not.
const LEAST_QUEUEING_TIME: i64 = 1_000;

/// What a call tells about GPU work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Issues(GpuKind),
    Replays,
    BeginsCapture,
    EndsCapture,
    RecordsEvent,
    AwaitsDevice,
    AwaitsStream,
    AwaitsEvent,
    Other,
}

impl Role {
    pub const ISSUING: [Self; 4] = [
        Self::Issues(GpuKind::Kernel),
        Self::Issues(GpuKind::Copy),
        Self::Issues(GpuKind::Memset),
        Self::Replays,
    ];

    fn of(call: &str) -> Self {
        let parts = [
            ("GraphLaunch", Self::Replays),
            ("BeginCapture", Self::BeginsCapture),
            ("EndCapture", Self::EndsCapture),
            ("EventRecord", Self::RecordsEvent),
            ("DeviceSynchronize", Self::AwaitsDevice),
            ("CtxSynchronize", Self::AwaitsDevice),
            ("StreamSynchronize", Self::AwaitsStream),
            ("EventSynchronize", Self::AwaitsEvent),
        ];
        let named = parts.into_iter().find(|(part, _)| call.contains(part)).map(|(_, role)| role);
        named.or(GpuKind::issued_by(call).map(Self::Issues)).unwrap_or(Self::Other)
    }
}

/// Each call's index with that of each of its GPU events, in order.
pub struct WorkOfCalls(Vec<(u32, u32)>);

impl WorkOfCalls {
    pub fn new(links: &Links) -> Self {
        let mut pairs: Vec<_> =
            links.pairs().map(|(event, call)| (call as u32, event as u32)).collect();
        pairs.sort_unstable();
        Self(pairs)
    }

    pub fn of(&self, call: usize) -> impl Iterator<Item = usize> {
        let from = self.0.partition_point(|&(other, _)| (other as usize) < call);
        let pairs = self.0[from..].iter().take_while(move |&&(other, _)| other as usize == call);
        pairs.map(|&(_, event)| event as usize)
    }
}

pub struct Process<'a, T> {
    pub trace: &'a T,
    pub links: &'a Links,
    pub work: &'a WorkOfCalls,
    /// The index and the role of each call, in time order.
    pub calls: Vec<(u32, Role)>,
}

impl<'a, T: Events> Process<'a, T> {
    pub fn all(trace: &'a T, links: &'a Links, work: &'a WorkOfCalls) -> Vec<Self> {
        let (mut roles, mut processes) = (HashMap::default(), BTreeMap::<_, Vec<_>>::new());
        for &index in &links.order {
            let call = trace.call(index);
            let name = &*call.shared.name;
            let role = *roles.entry(name).or_insert_with(|| Role::of(name));
            if !call.span.is_wrapped() {
                processes
                    .entry((call.rank, call.thread.device))
                    .or_default()
                    .push((index as u32, role));
            }
        }
        processes.into_values().map(|calls| Self { trace, links, work, calls }).collect()
    }

    /// The calls that should have GPU work and have none.
    pub fn calls_without_work(&self) -> Vec<(u32, Role)> {
        let mut empty = Vec::new();
        let mut captures = 0u32;
        // For each thread, its latest outermost call that issues work. A runtime's call and the
        // driver's call inside it are one launch, whichever of them has the work.
        let mut outermost: HashMap<Label, (u32, Span)> = HashMap::default();
        for &(index, role) in &self.calls {
            match role {
                Role::BeginsCapture => captures += 1,
                // The capture began before the trace did.
                Role::EndsCapture if captures == 0 => empty.clear(),
                Role::EndsCapture => captures -= 1,
                Role::Issues(_) | Role::Replays => {
                    let call = self.trace.call(index as usize);
                    let has_work = self.links.has_work(index as usize);
                    let (outer, span) =
                        *outermost.entry(call.thread.number).or_insert((index, call.span));
                    if outer != index && call.span.start < span.end && call.span.end <= span.end {
                        if has_work
                            && let Ok(at) = empty
                                .binary_search_by_key(&self.position(outer), |&(call, _)| {
                                    self.position(call)
                                })
                        {
                            empty.remove(at);
                        }
                        continue;
                    }
                    outermost.insert(call.thread.number, (index, call.span));
                    let is_excused = |facts: &FileFacts| {
                        facts.calls_without_work.contains(&(call.rank, call.correlation))
                    };
                    // A launch into a graph that is being captured runs nothing.
                    if !has_work
                        && captures == 0
                        && call.correlation != 0
                        && !self.trace.facts().is_some_and(is_excused)
                    {
                        empty.push((index, role));
                    }
                }
                _ => {}
            }
        }
        [GpuKind::Copy, GpuKind::Memset]
            .into_iter()
            .for_each(|kind| self.excuse_empty_transfers(&mut empty, Role::Issues(kind)));
        empty
    }

    /// Removes the copies or memsets that returned too soon to have queued anything. That is how one
    /// of no bytes looks, and cuBLASLt issues many.
    fn excuse_empty_transfers(&self, empty: &mut Vec<(u32, Role)>, role: Role) {
        let is_quick = |&(index, its_role): &(u32, Role)| {
            let span = self.trace.call(index as usize).span;
            its_role == role && span.end.saturating_sub(span.start) < LEAST_QUEUEING_TIME
        };
        let quick = empty.iter().filter(|call| is_quick(call)).count();
        let has_work = |call: &(u32, Role)| self.links.has_work(call.0 as usize);
        if quick > 0 && !self.calls.iter().any(|call| is_quick(call) && has_work(call)) {
            // An interrupt makes the odd one slow.
            let slow = empty.iter().filter(|call| call.1 == role).count() - quick;
            empty.retain(|call| !is_quick(call) && (call.1 != role || slow * 20 > quick));
        }
    }

    /// The key by which the calls are in time order.
    fn position(&self, index: u32) -> (i64, u64, u32) {
        let call = self.trace.call(index as usize);
        (call.span.start, call.correlation, index)
    }
}
