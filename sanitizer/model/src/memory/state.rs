//! Checks each operation's accesses against the earlier ones, in the order in which they were issued.
//!
//! The virtual device tells what a kernel accessed only once it has run. Later operations queue
//! behind it, each with a copy of what was known when it was issued.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

use foldhash::HashMap;

use super::{
    access::{Access, Doubt, Execution, Mode, Operation, Use},
    allocations::Allocations,
    message::{self, Race},
    pinned::Pinned,
    shadow::{Record, Shadow},
};
use crate::{
    Hazard,
    clock::{Clock, Timestamp},
    host::{Host, Relation},
};

/// With more operations than this behind a kernel, its inferred accesses stand for its real ones.
const MOST_QUEUED: usize = 4096;
/// The most earlier operations that one operation is reported to race with.
const MOST_RACES: usize = 8;

/// What was known when an operation was issued.
#[derive(Clone, Copy)]
pub struct Issue<'a> {
    pub timestamp: Timestamp,
    pub clock: &'a Clock,
    pub host: &'a Host,
    pub thread: Option<usize>,
}

struct QueuedOperation {
    operation: Operation,
    /// The accesses that count if the virtual device reports none.
    declared: Vec<Access>,
    /// The number under which the virtual device will report.
    ticket: Option<u64>,
    timestamp: Timestamp,
    clock: Clock,
    host: Host,
    thread: Option<usize>,
}

enum Queued {
    Operation(Box<QueuedOperation>),
    Clear(Range<usize>),
}

#[derive(Default)]
pub struct Memory {
    pub allocations: Allocations,
    pub pinned: Pinned,
    /// For each communicator, the work before its latest call.
    pub communicators: HashMap<usize, Clock>,
    /// The latest work that may write any pinned memory, or wait for the host.
    pub unchecked: Clock,
    /// Whether records of unfinished work had to be dropped.
    pub has_overflowed: bool,
    hazards: Vec<Hazard>,
    shadow: Shadow,
    queue: VecDeque<Queued>,
    /// The virtual device's reports by ticket. `None` is for a kernel that it did not interpret.
    executions: BTreeMap<u64, Option<Execution>>,
}

impl Memory {
    /// Checks an operation now, or queues it.
    #[inline]
    pub fn submit(
        &mut self,
        operation: &Operation,
        accesses: &[Access],
        ticket: Option<u64>,
        issue: Issue<'_>,
    ) {
        if self.queue.is_empty() && ticket.is_none() {
            return self.check(operation, accesses, false, issue);
        }
        self.queue.push_back(Queued::Operation(Box::new(QueuedOperation {
            operation: operation.clone(),
            declared: accesses.into(),
            ticket,
            timestamp: issue.timestamp,
            clock: issue.clock.clone(),
            host: issue.host.clone(),
            thread: issue.thread,
        })));
        self.drain(&issue.host.any);
    }

    /// Forgets the accesses to memory that is new, or that was freed after a wait.
    pub fn clear(&mut self, range: Range<usize>) {
        if self.queue.is_empty() {
            self.shadow.clear(range)
        } else {
            self.queue.push_back(Queued::Clear(range))
        }
    }

    pub fn add_execution(&mut self, ticket: u64, execution: Option<Execution>) {
        self.executions.insert(ticket, execution);
        if self.executions.len() > MOST_QUEUED {
            self.executions.pop_first();
        }
    }

    /// Checks the queued operations up to the first kernel that is neither reported nor `finished`.
    pub fn drain(&mut self, finished: &Clock) {
        while let Some(first) = self.queue.front() {
            if let Queued::Operation(first) = first
                && first.ticket.is_some_and(|ticket| !self.executions.contains_key(&ticket))
                && !finished.follows(first.timestamp)
                && self.queue.len() <= MOST_QUEUED
            {
                return;
            }
            match self.queue.pop_front().expect("the queue has a first") {
                Queued::Clear(range) => self.shadow.clear(range),
                Queued::Operation(queued) => {
                    let QueuedOperation {
                        operation,
                        declared,
                        ticket,
                        timestamp,
                        clock,
                        host,
                        thread,
                    } = *queued;
                    let seen = ticket.and_then(|ticket| self.executions.remove(&ticket)).flatten();
                    let Execution { accesses, polls } =
                        seen.unwrap_or(Execution { accesses: declared, polls: false });
                    self.check(
                        &operation,
                        &accesses,
                        polls,
                        Issue { timestamp, clock: &clock, host: &host, thread },
                    );
                }
            }
        }
    }

    pub fn after_wait(&mut self, host: &Host) {
        self.drain(&host.any);
        self.pinned.settle_finished(&host.any);
        self.allocations.remove_freed(&host.any);
    }

    /// Whether GPU work that is not `finished` may write `range`.
    pub fn may_be_written(&self, range: &Range<usize>, finished: &Clock) -> bool {
        let writes = |access: &Access| {
            access.mode != Mode::Read
                && access.range.start < range.end
                && range.start < access.range.end
        };
        self.shadow.any(range.clone(), |one| {
            one.how.mode != Mode::Read && !finished.follows(one.timestamp)
        }) || self
            .queue
            .iter()
            .any(|one| matches!(one, Queued::Operation(one) if one.declared.iter().any(writes)))
    }

    #[inline]
    fn check(&mut self, operation: &Operation, accesses: &[Access], polls: bool, issue: Issue<'_>) {
        let Issue { timestamp, clock, host, thread } = issue;
        let has_atomics = accesses.iter().any(|access| access.mode == Mode::Atomic);
        let mut races = Vec::<Race>::new();
        for &Access { ref range, mode, evidence } in
            accesses.iter().filter(|one| !one.range.is_empty())
        {
            let how = Use { mode, evidence, polls, has_atomics };
            self.shadow.update(range.clone(), |bytes, records| {
                // A loop makes the same access again and again.
                if let [only] = &mut records[..]
                    && (only.timestamp.slot, only.how) == (timestamp.slot, how)
                    && only.operation.is_same(operation)
                    && clock.follows(only.timestamp)
                {
                    return only.timestamp = timestamp;
                }
                records.retain(|earlier| {
                    let relation = host.relation(earlier.timestamp, clock, thread);
                    if relation == Relation::Ordered {
                        return !how.replaces(earlier.how);
                    }
                    let is_same_communicator = operation.communicator.is_some()
                        && operation.communicator == earlier.operation.communicator;
                    if let Some(doubt) = how.conflict(earlier.how).filter(|_| !is_same_communicator)
                    {
                        let doubt = doubt
                            .or((relation == Relation::PossiblyOrdered)
                                .then_some(Doubt::HostMayKnow));
                        let is_known_elsewhere = relation == Relation::KnownElsewhere;
                        note(
                            &mut races,
                            Race {
                                earlier: earlier.clone(),
                                how,
                                bytes: bytes.clone(),
                                doubt,
                                is_known_elsewhere,
                            },
                        );
                    }
                    true
                });
                records.push(Record { timestamp, how, operation: operation.clone() });
            });
        }
        for race in races {
            let allocation = self.allocations.holding(race.bytes.start);
            self.hazards.push(race.hazard(operation, allocation));
        }
        self.has_overflowed |= self.shadow.sweep(&host.any);
    }

    /// Turns the changed sources into hazards. Call this before their allocation is removed.
    pub fn report_changes(&mut self) {
        for source in self.pinned.changed.drain(..) {
            let allocation = self.allocations.holding(source.range.start);
            self.hazards.push(message::host_write(
                &source.copy,
                &source.range,
                allocation,
                source.is_certain,
            ));
        }
    }

    #[inline]
    pub fn take_hazards(&mut self) -> Vec<Hazard> {
        if !self.pinned.changed.is_empty() {
            self.report_changes();
        }
        std::mem::take(&mut self.hazards)
    }
}

/// Adds a race to an operation's list, which has one entry for each earlier operation. That entry is
/// the most certain, with the first consecutive bytes that race.
#[cold]
fn note(races: &mut Vec<Race>, race: Race) {
    let known = races.iter().position(|known| known.earlier.timestamp == race.earlier.timestamp);
    let is_full = races.len() >= MOST_RACES;
    match known.or_else(|| races.iter().position(|known| is_full && known.doubt.is_some())) {
        Some(index) if races[index].doubt.is_some() && race.doubt.is_none() => races[index] = race,
        Some(index) if known.is_some() && races[index].bytes.end == race.bytes.start => {
            races[index].bytes.end = race.bytes.end
        }
        None if !is_full => races.push(race),
        _ => {}
    }
}
