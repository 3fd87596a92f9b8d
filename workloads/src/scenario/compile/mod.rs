//! Compiles a scenario into a program, and refuses an invalid one.
//!
//! A scenario with a race, a deadlock or an inexact sum is invalid, because it would fail on a
//! correct stack.

mod collectives;
mod communicators;
mod data;
mod state;
mod streams;
mod threads;

use std::sync::Arc;

use self::state::{Checked, Compiler};
use super::{
    Scenario,
    format::NULL_STREAM,
    program::{Expectation, NULL, Need, Op, Program},
    step::Step,
};

const MAX_STEPS: usize = 1_000_000;
const RANKS: std::ops::RangeInclusive<u32> = 2..=256;

/// What is wrong with a scenario, and where.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

impl Scenario {
    /// Checks that the scenario is valid for this many ranks, and returns the bytes that each rank
    /// reduces.
    pub fn validate(&self, ranks: u32) -> Result<u64, Invalid> {
        self.compile(ranks).map(|program| program.reduced_bytes)
    }

    /// Checks the scenario as [`Self::validate`] does, for processes of this many ranks each.
    pub fn validate_for_processes(&self, ranks: u32, per_process: u32) -> Result<(), Invalid> {
        let refuse = |(need, place): (&Need, &Arc<str>)| match need {
            Need::OwnProcess if per_process > 1 => Err(Invalid(format!(
                "{place}: one thread can call for several ranks only in a group, and each process has {per_process}"
            ))),
            Need::OneProcess if per_process != ranks => Err(Invalid(format!(
                "{place}: `init-all` needs all {ranks} ranks in one process, and each process has {per_process}"
            ))),
            _ => Ok(()),
        };
        self.compile(ranks)?.needs.iter().try_for_each(refuse)
    }

    /// Whether the scenario expects more than NCCL's documents promise: an order between a
    /// communicator's calls that their streams do not give, or that a collective waits for no
    /// unrelated stream.
    pub fn is_strict(&self, ranks: u32) -> bool {
        let is_free = |op: &Op| matches!(op, Op::Expect { expectation: Expectation::Free, .. });
        self.compile(ranks).is_ok_and(|program| {
            program.relies_on_call_order || program.ops.iter().any(|(_, op)| is_free(op))
        })
    }

    pub(super) fn compile(&self, ranks: u32) -> Result<Program, Invalid> {
        let refuse = |reason: String| Err(Invalid(reason));
        if self.name.trim().is_empty() {
            return refuse("its name is empty".into());
        }
        if self.ranks.is_some_and(|ranks| !RANKS.contains(&ranks)) {
            return refuse(format!("`ranks` must be from {} to {}", RANKS.start(), RANKS.end()));
        }
        let mut compiler = Compiler { ranks, ..Compiler::default() };
        assert_eq!(compiler.add_stream(NULL_STREAM, None, false), NULL);
        compiler.add_communicators(self).map_err(Invalid)?;
        compiler.stream_ids.retain(|_, id| *id == NULL);
        compiler.program.checks_order = self.check_order;
        compiler.program.allows_blocking_destroy =
            self.control.as_ref().is_some_and(|control| control.unless_destroy_blocks);
        compiler.steps(&label(&self.steps, "step "))?;
        if let Some(name) = compiler.holds.keys().min() {
            return refuse(format!("the hold on `{name}` is never released"));
        }
        let asserts = |op: &Op| match op {
            Op::Expect { expectation, .. } => *expectation != Expectation::FreeForProof,
            Op::Group { collectives, .. } => {
                self.check_order && collectives.iter().any(|call| call.relies_on_call_order)
            }
            op => matches!(op, Op::Check { .. }),
        };
        if !compiler.program.ops.iter().any(|(_, op)| asserts(op)) {
            return refuse("it runs no `check`, `expect-blocked` or `expect-free` step, so a pass would prove nothing".into());
        }
        Ok(compiler.program)
    }
}

/// A step with its label for messages. The label is made once, however often the step repeats.
struct Labelled<'a> {
    place: Arc<str>,
    step: &'a Step,
    /// The steps of a `repeat`, or those of each thread of a `parallel`.
    bodies: Vec<Vec<Labelled<'a>>>,
}

fn label<'a>(steps: &'a [Step], prefix: &str) -> Vec<Labelled<'a>> {
    let one = |(number, step): (usize, &'a Step)| Labelled {
        place: format!("{prefix}{number} ({step})").into(),
        step,
        bodies: match step {
            Step::Repeat { steps, .. } => vec![label(steps, &format!("{prefix}{number}."))],
            Step::Parallel { threads } => ((1..).zip(threads))
                .map(|(thread, steps)| {
                    label(steps, &format!("{prefix}{number}, thread {thread}, step "))
                })
                .collect(),
            _ => Vec::new(),
        },
    };
    (1..).zip(steps).map(one).collect()
}

impl Compiler {
    fn steps(&mut self, steps: &[Labelled<'_>]) -> Result<(), Invalid> {
        for Labelled { place, step, bodies } in steps {
            let invalid = |reason| Invalid(format!("{place}: {reason}"));
            self.steps_seen += 1;
            if self.steps_seen > MAX_STEPS {
                return Err(invalid(format!(
                    "with its repeats, the scenario has over {MAX_STEPS} steps"
                )));
            }
            self.place = place.clone();
            self.check_allowed_in_thread(step).map_err(invalid)?;
            match step {
                Step::Repeat { .. } if bodies[0].is_empty() => {
                    return Err(invalid("it repeats no step".into()));
                }
                Step::Repeat { times, .. } => {
                    (0..*times).try_for_each(|_| self.steps(&bodies[0]))?
                }
                Step::Parallel { .. } => self.parallel(place, bodies)?,
                _ => {}
            }
            let op = self.step(step).map_err(invalid)?;
            self.program.ops.extend(op.map(|op| (place.clone(), op)));
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Checked<Option<Op>> {
        Ok(Some(match step {
            Step::Repeat { .. } | Step::Parallel { .. } => return Ok(None),
            Step::Buffers { names, dtype, elements, per_rank } => {
                let elements =
                    elements.saturating_mul(if *per_rank { self.ranks as usize } else { 1 });
                return names
                    .iter()
                    .try_for_each(|name| self.allocate(name, *dtype, elements))
                    .map(|()| None);
            }
            Step::Create { stream, handle_of, kind } => {
                self.create(stream, handle_of.as_deref(), *kind)?
            }
            Step::Destroy { stream } => self.destroy(stream)?,
            Step::Launch { stream, kernel, from, to, up_to } => {
                self.launch(stream, *kernel, from.as_deref(), to, *up_to)?
            }
            Step::Copy { stream, from, to } => self.copy(stream, from, to)?,
            Step::Collective(call) => self.single_call(call)?,
            Step::Group { steps } => self.group(steps)?,
            Step::Remake { comm } => self.remake(*comm)?,
            Step::Abort { comm, stream } => self.abort(*comm, stream.as_deref())?,
            Step::Capture(call) => self.capture(call)?,
            Step::Replay { stream, graph, sync } => {
                self.replay(stream, graph, sync.unwrap_or(true))?
            }
            Step::Poll { stream } => self.poll(stream)?,
            Step::Pause { rank, milliseconds } => self.pause(*rank, *milliseconds)?,
            Step::Record { stream, event } => self.record(stream, event)?,
            Step::Wait { stream, event } => self.wait(stream, event)?,
            Step::Sync { stream } => self.sync(stream.as_deref())?,
            Step::Hold { stream } => self.hold(stream)?,
            Step::Release { hold } => self.release(hold)?,
            Step::ProveDangling { stream } => Op::ProveDangling { stream: self.destroyed(stream)? },
            Step::ProveIndependent { stream, hold } => self.prove_independent(stream, hold)?,
            Step::ProveFree { stream, hold } => {
                self.expect_during_hold(stream, hold, Expectation::FreeForProof)?
            }
            Step::ExpectBlocked { stream, hold } => {
                self.expect_during_hold(stream, hold, Expectation::Blocked)?
            }
            Step::ExpectFree { stream, hold } => {
                self.expect_during_hold(stream, hold, Expectation::Free)?
            }
            Step::Check { buffer, signature } => self.check(buffer, *signature)?,
        }))
    }
}
