//! Compiles the steps that call the collective library: collectives, groups and graphs.

use std::mem;

use streamgate_gpu::{Collective, CollectiveKind, DataType};

use super::state::{Checked, Compiler};
use crate::{
    expected::reduces,
    scenario::{
        program::{CollectiveOp, NULL, Need, Op, StreamId},
        step::{Call, CallKind, MadeBy, Step},
    },
};

impl Compiler {
    /// The `count` argument of a call between two arrays, on `size` ranks.
    fn count(&self, kind: CallKind, from: usize, to: usize, size: usize) -> Checked<usize> {
        let (input, output) = (&self.arrays[from], &self.arrays[to]);
        let (read, written) = (input.elements, output.elements);
        let (count, lengths_fit, rule) = match kind {
            _ if from == to && !kind.works_in_place() => {
                return Err(format!("{kind} cannot work in place"));
            }
            CallKind::AllGather | CallKind::ReduceScatter | CallKind::AllToAll
                if from == to || kind == CallKind::AllToAll && read == written =>
            {
                if !read.is_multiple_of(size) {
                    let name = &self.program.buffer_names[from];
                    return Err(format!(
                        "`{name}` holds {read} elements, which {size} ranks cannot share equally; declare it with `per-rank = true`"
                    ));
                }
                (read / size, true, "")
            }
            CallKind::AllGather => (read, read * size == written, "`to`"),
            CallKind::ReduceScatter => (written, written * size == read, "`from`"),
            _ => (read, read == written, ""),
        };
        match (lengths_fit, rule) {
            (true, _) if input.dtype == output.dtype => Ok(count),
            (true, _) | (false, "") => Err(self.mismatch(from, to)),
            (false, longer) => Err(format!(
                "{}; in {kind} on {size} ranks, {longer} is {size} times as long as the other array",
                self.mismatch(from, to)
            )),
        }
    }

    /// The root of a call on `size` ranks, or the distance of a send.
    fn root(call: &Call, size: u32) -> Checked<u32> {
        let kind = call.kind;
        match (call.root, call.distance) {
            (Some(_), _) if !kind.has_root() => Err(format!("{kind} takes no `root`")),
            (_, Some(_)) if kind != CallKind::SendRecv => {
                Err(format!("{kind} takes no `distance`"))
            }
            (Some(root), _) if root >= size => {
                Err(format!("the root is {root}, and the ranks are 0 to {}", size - 1))
            }
            (_, Some(distance)) if !(1..size).contains(&distance) => {
                Err(format!("with {size} ranks, `distance` is from 1 to {}", size - 1))
            }
            (root, distance) => {
                Ok(root.or(distance).unwrap_or((kind == CallKind::SendRecv).into()))
            }
        }
    }

    /// Resolves the names in a call, and checks its keys and its arrays.
    fn collective(&mut self, call: &Call) -> Checked<CollectiveOp> {
        let (from, to) = (self.array(&call.from)?, self.array(&call.to)?);
        let (comm, function) = (self.communicator(call.comm)?, call.kind.function());
        let size = self.communicators[comm].teams[0].len();
        let (count, root) =
            (self.count(call.kind, from, to, size)?, Self::root(call, size as u32)?);
        if call.operator.is_some() && !reduces(function) {
            return Err(format!("{} takes no `operator`", call.kind));
        }
        let (stream, dtype) = (self.live(&call.stream)?, self.arrays[from].dtype);
        if call.other_device && (stream == NULL || self.is_per_thread(stream)) {
            return Err("with `other-device`, the null or the per-thread handle could mean either device's stream".into());
        }
        if call.legacy && stream != NULL {
            return Err(
                "`legacy` is another handle of the null stream, so it needs `stream = \"null\"`"
                    .into(),
            );
        }
        let operator = call.operator.unwrap_or_default();
        let mut collective = Collective::new(function, dtype, operator.reduction(), count, root);
        collective.factor = operator.factor();
        if collective.factor.is_some() && !operator.is_portable(dtype) {
            return Err(format!("{operator} takes no {dtype}, whose bias differs between GPUs"));
        }
        let is_grouped = call.grouped.unwrap_or(true);
        if call.nested && !is_grouped {
            return Err("a `nested` call cannot have `grouped = false`".into());
        }
        let needs = [
            (Need::Function(function.symbol()), true),
            (Need::Function(CollectiveKind::Recv.symbol()), function == CollectiveKind::Send),
            (Need::Function("ncclRedOpCreatePreMulSum"), collective.factor.is_some()),
            (Need::LegacyHandle, call.legacy),
            (Need::Fp8, DataType::FP8.contains(&dtype)),
            (Need::SecondDevice, call.other_device),
            (Need::OwnProcess, !is_grouped),
        ];
        needs.into_iter().filter(|&(_, is_needed)| is_needed).for_each(|(need, _)| self.need(need));
        Ok(CollectiveOp {
            collective,
            stream,
            comm,
            from,
            to,
            is_grouped,
            is_nested: call.nested,
            on_other_device: call.other_device,
            has_legacy_handle: call.legacy,
            relies_on_call_order: false,
            is_held: false,
        })
    }

    fn eager(&mut self, call: &Call) -> Checked<CollectiveOp> {
        match call.graph {
            Some(_) => Err("only a `capture` step takes `graph`".into()),
            None => self.collective(call),
        }
    }

    pub fn single_call(&mut self, call: &Call) -> Checked<Op> {
        let call = self.eager(call)?;
        self.launch_together(vec![call])
    }

    pub fn group(&mut self, steps: &[Step]) -> Checked<Op> {
        let mut collectives: Vec<CollectiveOp> = Vec::new();
        for step in steps {
            let Step::Collective(call) = step else {
                return Err(format!("a group holds collectives only, not `{step}`"));
            };
            let new = self.eager(call)?;
            if !new.is_grouped {
                return Err("a member of a group cannot have `grouped = false`".into());
            }
            let is_blocking =
                |call: &CollectiveOp| self.program.made_by[call.comm] != MadeBy::NonBlocking;
            if collectives.first().is_some_and(|first| is_blocking(first) != is_blocking(&new)) {
                return Err(
                    "NCCL allows no group of both blocking and non-blocking communicators".into()
                );
            }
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
        self.launch_together(collectives)
    }

    fn launch_together(&mut self, mut collectives: Vec<CollectiveOp>) -> Checked<Op> {
        self.order(&mut collectives)?;
        let firsts = collectives
            .iter()
            .filter(|one| mem::take(&mut self.communicators[one.comm].after_destroy));
        Ok(Op::Group { after_destroy: firsts.count() > 0, collectives })
    }

    /// Orders calls that are launched together, and applies them to their arrays.
    ///
    /// A communicator's part of a group starts after all its streams, and they all wait for it. The
    /// part is modelled on the communicator's own virtual stream, because two communicators that
    /// share a stream in one group are promised no order.
    fn order(&mut self, calls: &mut [CollectiveOp]) -> Checked<()> {
        calls.iter().for_each(|one| _ = self.enqueue(one.stream));
        let pairs: Vec<_> = calls
            .iter()
            .map(|one| (one.stream, self.communicators[one.comm].virtual_stream))
            .collect();
        for (call, &(_, own)) in calls.iter_mut().zip(&pairs) {
            let mut streams = pairs.iter().filter(|&&(_, other)| other == own);
            call.relies_on_call_order = !streams.any(|&(stream, _)| {
                self.streams[stream].clock.follows_all(own, &self.streams[own].clock)
            });
            self.program.relies_on_call_order |= call.relies_on_call_order;
        }
        pairs.iter().for_each(|&(stream, own)| self.follow(own, stream));
        // Implicit order lets a kernel start once the last one has started, and not only once it has
        // ended. So a call follows what the last launch waited for, but not that launch itself.
        if let Some(last_launch) = &mut self.last_launch {
            pairs.iter().for_each(|&(_, own)| self.streams[own].clock.join(last_launch));
            pairs.iter().for_each(|&(_, own)| last_launch.join(&self.streams[own].clock));
        }
        (calls.iter().zip(&pairs)).try_for_each(|(&one, &(_, stream))| {
            self.apply_collective(CollectiveOp { stream, ..one })
        })?;
        pairs.iter().for_each(|&(stream, own)| self.follow(stream, own));
        for call in calls {
            call.is_held = self.not_behind_a_hold(&self.streams[call.stream].clock).is_err();
        }
        Ok(())
    }

    /// Orders the next work on `follower` after all work so far on `leader`.
    fn follow(&mut self, follower: StreamId, leader: StreamId) {
        let clock = self.streams[leader].clock.clone();
        self.streams[follower].clock.join(&clock);
    }

    /// Compiles a capture. No work runs during a capture, so no clock changes.
    pub fn capture(&mut self, call: &Call) -> Checked<Op> {
        let graph =
            call.graph.clone().ok_or("a capture needs `graph`, the name for its `replay` steps")?;
        let call = self.collective(call)?;
        if call.stream == NULL {
            return Err("the null stream cannot be captured".into());
        }
        self.graphs.insert(graph, (self.captures, call));
        self.captures += 1;
        Ok(Op::Capture { call })
    }

    /// Compiles a replay. Unless it `is_alone` on the device, it is ordered as an eager call is.
    pub fn replay(&mut self, stream: &str, name: &str, is_alone: bool) -> Checked<Op> {
        let gone = || {
            format!(
                "graph `{name}` has not been captured, or its arrays or a communicator have been made again since"
            )
        };
        let (stream, (graph, captured)) =
            (self.live(stream)?, *self.graphs.get(name).ok_or_else(gone)?);
        let call = CollectiveOp { stream, ..captured };
        if is_alone {
            self.sync(None)?;
            self.apply_collective(call)?;
            self.sync(None)?;
        } else {
            let last_launch = self.last_launch.take();
            self.order(&mut [call])?;
            self.last_launch = last_launch;
        }
        Ok(Op::Replay { stream, graph, kind: call.collective.kind, comm: call.comm, is_alone })
    }
}
