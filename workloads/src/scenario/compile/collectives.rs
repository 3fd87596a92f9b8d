//! Compiles the steps that use communicators: collectives, groups, graphs and `remake`.

use std::mem;

use streamgate_gpu::{Collective, ReduceOp};

use super::state::{Checked, Compiler};
use crate::scenario::{
    format::Step,
    program::{CollectiveOp, NULL, Op, StreamId},
};

impl Compiler {
    fn communicator(&self, comm: usize) -> Checked<usize> {
        let count = self.communicators.len();
        if comm < count {
            Ok(comm)
        } else {
            Err(format!(
                "there is no communicator {comm}; they count from 0, and `communicators` is {count}"
            ))
        }
    }

    /// Resolves the names in a collective step, and checks its buffers.
    pub fn collective(
        &self,
        stream: &str,
        comm: usize,
        from: &str,
        to: &str,
    ) -> Checked<CollectiveOp> {
        let (from, to) = (self.array(from)?, self.array(to)?);
        let (input, output) = (&self.arrays[from], &self.arrays[to]);
        let collective = Collective::all_reduce(input.dtype, ReduceOp::Sum, input.elements);
        let lengths = collective.buffer_lengths(self.ranks);
        if input.dtype != output.dtype || lengths != [input.elements, output.elements] {
            return Err(self.mismatch(from, to));
        }
        let (stream, comm) = (self.live(stream)?, self.communicator(comm)?);
        Ok(CollectiveOp { collective, stream, comm, from, to })
    }

    /// Compiles a group of collectives. A lone collective step is a group of one.
    pub fn group(&mut self, steps: &[Step]) -> Checked<Op> {
        let mut collectives: Vec<CollectiveOp> = Vec::new();
        for step in steps {
            let Step::Collective { stream, comm, from, to } = step else {
                return Err(format!("a group holds collectives only, not `{step}`"));
            };
            let new = self.collective(stream, *comm, from, to)?;
            if collectives
                .iter()
                .any(|other| other.to == new.from || other.to == new.to || other.from == new.to)
            {
                return Err("a group's collectives run together, so none may use an array that another writes".into());
            }
            if self.is_per_thread(new.stream)
                && collectives.first().is_some_and(|first| first.stream != new.stream)
            {
                return Err(
                    "a group runs on its first stream's thread, so only that one can be per-thread"
                        .into(),
                );
            }
            collectives.push(new);
        }
        if collectives.is_empty() {
            return Err("the group is empty".into());
        }

        // A communicator's part of a group starts after all its streams, and they all wait for it.
        // The part is modelled on the communicator's own virtual stream, because two communicators
        // that share a stream in one group are promised no order.
        collectives.iter().for_each(|one| _ = self.enqueue(one.stream));
        let virtual_streams: Vec<_> = collectives
            .iter()
            .map(|one| (one.stream, self.communicators[one.comm].virtual_stream))
            .collect();
        let is_ordered_by_streams = |virtual_stream: StreamId| {
            let mut streams = virtual_streams.iter().filter(|&&(_, other)| other == virtual_stream);
            streams.any(|&(stream, _)| {
                self.streams[stream]
                    .clock
                    .follows_all(virtual_stream, &self.streams[virtual_stream].clock)
            })
        };
        self.program.relies_on_call_order |= !virtual_streams
            .iter()
            .all(|&(_, virtual_stream)| is_ordered_by_streams(virtual_stream));
        virtual_streams
            .iter()
            .for_each(|&(stream, virtual_stream)| self.follow(virtual_stream, stream));
        collectives.iter().zip(&virtual_streams).try_for_each(|(&one, &(_, stream))| {
            self.apply_collective(CollectiveOp { stream, ..one })
        })?;
        virtual_streams
            .iter()
            .for_each(|&(stream, virtual_stream)| self.follow(stream, virtual_stream));
        let firsts = collectives
            .iter()
            .filter(|one| mem::take(&mut self.communicators[one.comm].after_destroy));
        Ok(Op::Group { after_destroy: firsts.count() > 0, collectives })
    }

    /// Orders the next work on `follower` after all work so far on `leader`.
    fn follow(&mut self, follower: StreamId, leader: StreamId) {
        let clock = self.streams[leader].clock.clone();
        self.streams[follower].clock.join(&clock);
    }

    pub fn remake(&mut self, comm: usize) -> Checked<Op> {
        self.sync(None)?;
        let comm = self.communicator(comm)?;
        self.communicators[comm].after_destroy = false;
        self.graphs.clear();
        Ok(Op::Remake { comm })
    }

    /// Compiles a capture. No work runs during a capture, so no clock changes.
    pub fn capture(&mut self, graph: &str, call: CollectiveOp) -> Checked<Op> {
        if call.stream == NULL {
            return Err("the null stream cannot be captured".into());
        }
        self.graphs.insert(graph.into(), (self.captures, call));
        self.captures += 1;
        Ok(Op::Capture { call })
    }

    /// Compiles a replay. A library does not order replays, so the host waits for the device before
    /// and after.
    pub fn replay(&mut self, stream: &str, name: &str) -> Checked<Op> {
        let gone = || {
            format!(
                "graph `{name}` has not been captured, or its arrays or a communicator have been made again since"
            )
        };
        let (stream, (graph, captured)) =
            (self.live(stream)?, *self.graphs.get(name).ok_or_else(gone)?);
        self.sync(None)?;
        self.apply_collective(CollectiveOp { stream, ..captured })?;
        self.sync(None)?;
        Ok(Op::Replay { stream, graph, kind: captured.collective.kind })
    }
}
