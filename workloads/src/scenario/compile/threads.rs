//! Compiles `parallel`, whose threads take their steps at the same time, and `pause`.

use std::{collections::HashMap, mem, sync::Arc, time::Duration};

use super::{
    Invalid, Labelled,
    state::{Checked, Compiler},
};
use crate::scenario::{
    program::{NULL, Need, Op, Ops, StreamId},
    step::{Step, StreamKind},
};

const MAX_THREADS: usize = 64;
const LONGEST_PAUSE_MS: u64 = 10_000;

impl Compiler {
    pub fn pause(&self, rank: u32, milliseconds: u64) -> Checked<Op> {
        if rank >= self.ranks {
            return Err(format!("there is no rank {rank}; the ranks are 0 to {}", self.ranks - 1));
        }
        if milliseconds > LONGEST_PAUSE_MS {
            return Err(format!("a pause lasts {LONGEST_PAUSE_MS} milliseconds at most"));
        }
        Ok(Op::Pause { rank, time: Duration::from_millis(milliseconds) })
    }

    /// Refuses in a thread the steps that could link one thread's hardware queues to another's, in
    /// an order that differs between the ranks.
    pub fn check_allowed_in_thread(&self, step: &Step) -> Checked<()> {
        match step {
            _ if !self.is_in_thread => Ok(()),
            Step::Create { handle_of: None, kind: None | Some(StreamKind::HighPriority | StreamKind::LowPriority), .. }
            | Step::Destroy { .. }
            | Step::Launch { .. }
            | Step::Collective(_)
            | Step::Sync { stream: Some(_) }
            | Step::Pause { .. }
            | Step::Repeat { .. } => Ok(()),
            _ => Err("a thread can only `create` a plain or a priority stream, `destroy`, `launch`, call a `collective`, `sync` a stream, `pause` and `repeat`".into()),
        }
    }

    /// Compiles each thread with what the host knew before them all, so that one thread's `sync`
    /// orders nothing for another.
    pub(super) fn parallel(
        &mut self,
        place: &Arc<str>,
        bodies: &[Vec<Labelled<'_>>],
    ) -> Result<(), Invalid> {
        let invalid = |reason: String| Invalid(format!("{place}: {reason}"));
        if !(2..=MAX_THREADS).contains(&bodies.len()) || bodies.iter().any(Vec::is_empty) {
            return Err(invalid(format!("it needs 2 to {MAX_THREADS} threads, each with a step")));
        }
        let (earlier_ops, first_new) = (mem::take(&mut self.program.ops), self.streams.len());
        let (before, mut after, mut threads) = (self.host.clone(), self.host.clone(), Vec::new());
        self.is_in_thread = true;
        for body in bodies {
            self.steps(body)?;
            after.join(&mem::replace(&mut self.host, before.clone()));
            threads.push(mem::take(&mut self.program.ops));
        }
        (self.is_in_thread, self.host, self.program.ops) = (false, after, earlier_ops);
        self.check_ownership(&threads, first_new)?;
        self.check_one_free_caller(&threads).map_err(invalid)?;
        self.program.ops.push((place.clone(), Op::Parallel { threads }));
        Ok(())
    }

    /// Checks that no two threads share a stream or a communicator. Streams from `first_new` on
    /// were made by the threads.
    fn check_ownership(&self, threads: &[Ops], first_new: StreamId) -> Result<(), Invalid> {
        let mut owners: HashMap<StreamId, usize> = HashMap::new();
        for (thread, (place, op)) in
            (1..).zip(threads).flat_map(|(thread, ops)| ops.iter().map(move |op| (thread, op)))
        {
            let Some(stream) = op.stream() else { continue };
            let name = &self.program.stream_names[stream];
            let refuse = |reason: String| Err(Invalid(format!("{place}: {reason}")));
            let mut owned = vec![(stream, "stream ")];
            match op {
                _ if stream == NULL || self.synchronises_with_null(stream) => {
                    return refuse(format!(
                        "stream `{name}` waits for other streams by itself, so a thread cannot use it"
                    ));
                }
                Op::Create { .. } if self.streams[stream].live => {
                    return refuse(format!(
                        "a thread must destroy the stream `{name}` that it creates"
                    ));
                }
                Op::Destroy { pending_holds, .. }
                    if stream < first_new || !pending_holds.is_empty() =>
                {
                    return refuse("a thread can destroy only a stream that it has created, and that is behind no hold".into());
                }
                Op::Group { collectives, .. } => {
                    owned.push((self.communicators[collectives[0].comm].virtual_stream, ""))
                }
                _ => {}
            }
            for (id, noun) in owned {
                let owner = *owners.entry(id).or_insert(thread);
                if owner != thread {
                    return refuse(format!(
                        "thread {owner} uses {noun}`{}` too",
                        self.program.stream_names[id]
                    ));
                }
            }
        }
        Ok(())
    }

    /// NCCL may deadlock if ranks start the kernels of two communicators in different orders. The
    /// calls can still be made at the same time, if a hold decides which kernels run first.
    fn check_one_free_caller(&mut self, threads: &[Ops]) -> Checked<()> {
        let calls = |ops: &Ops| {
            Vec::from_iter(ops.iter().filter_map(|(_, op)| match op {
                Op::Group { collectives, .. } => Some(collectives[0]),
                _ => None,
            }))
        };
        let callers: Vec<_> = threads.iter().map(calls).filter(|calls| !calls.is_empty()).collect();
        if callers.len() > 1 {
            if self.last_launch.is_some() {
                return Err("under `implicit-order`, only one thread may call collectives".into());
            }
            self.need(Need::NoImplicitOrder);
        }
        match callers.iter().filter(|calls| calls.iter().any(|call| !call.is_held)).count() {
            0 | 1 => Ok(()),
            _ => Err("the ranks could start two threads' collectives in different orders, and deadlock; put all but one thread's behind a `hold`".into()),
        }
    }
}
