//! Compiles a scenario into a program, and refuses an invalid one.
//!
//! A scenario with a race, a deadlock or an inexact sum is invalid, because it would fail on a
//! correct stack.

mod collectives;
mod data;
mod state;
mod streams;

use std::sync::Arc;

use self::state::{Checked, Communicator, Compiler};
use super::{
    Scenario,
    format::{NULL_STREAM, Step},
    program::{Expectation, NULL, Op, Program},
};

const MAX_STEPS: usize = 1_000_000;
const MAX_COMMUNICATORS: usize = 64;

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
        if !(1..=MAX_COMMUNICATORS).contains(&self.communicators) {
            return refuse(format!("`communicators` must be from 1 to {MAX_COMMUNICATORS}"));
        }
        let mut compiler = Compiler { ranks, ..Compiler::default() };
        assert_eq!(compiler.add_stream(NULL_STREAM, None, false), NULL);
        for comm in 0..self.communicators {
            let virtual_stream = compiler.add_stream(&format!("communicator {comm}"), None, false);
            compiler.communicators.push(Communicator { virtual_stream, after_destroy: false });
        }
        compiler.stream_ids.retain(|_, id| *id == NULL);
        compiler.program.allows_blocking_destroy =
            self.control.as_ref().is_some_and(|control| control.unless_destroy_blocks);
        compiler.steps(&label(&self.steps, "step "))?;
        if let Some(name) = compiler.holds.keys().min() {
            return refuse(format!("the hold on `{name}` is never released"));
        }
        let asserts = |op: &Op| match op {
            Op::Expect { expectation, .. } => *expectation != Expectation::FreeForProof,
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
    body: Vec<Labelled<'a>>,
}

fn label<'a>(steps: &'a [Step], prefix: &str) -> Vec<Labelled<'a>> {
    let one = |(number, step): (usize, &'a Step)| Labelled {
        place: format!("{prefix}{number} ({step})").into(),
        step,
        body: match step {
            Step::Repeat { steps, .. } => label(steps, &format!("{prefix}{number}.")),
            _ => Vec::new(),
        },
    };
    (1..).zip(steps).map(one).collect()
}

impl Compiler {
    fn steps(&mut self, steps: &[Labelled<'_>]) -> Result<(), Invalid> {
        for Labelled { place, step, body } in steps {
            let invalid = |reason| Invalid(format!("{place}: {reason}"));
            self.steps_seen += 1;
            if self.steps_seen > MAX_STEPS {
                return Err(invalid(format!(
                    "with its repeats, the scenario has over {MAX_STEPS} steps"
                )));
            }
            if let Step::Repeat { times, .. } = step {
                if body.is_empty() {
                    return Err(invalid("it repeats no step".into()));
                }
                (0..*times).try_for_each(|_| self.steps(body))?;
            }
            let ops = self.step(step).map_err(invalid)?;
            self.program.ops.extend(ops.into_iter().map(|op| (place.clone(), op)));
        }
        Ok(())
    }

    fn step(&mut self, step: &Step) -> Checked<Vec<Op>> {
        Ok(vec![match step {
            Step::Repeat { .. } => return Ok(Vec::new()),
            Step::Buffers { names, dtype, elements } => {
                return names.iter().map(|name| self.allocate(name, *dtype, *elements)).collect();
            }
            Step::Create { stream, handle_of, kind } => {
                self.create(stream, handle_of.as_deref(), *kind)?
            }
            Step::Destroy { stream } => self.destroy(stream)?,
            Step::Launch { stream, kernel, from, to } => {
                self.launch(stream, *kernel, from.as_deref(), to)?
            }
            Step::Copy { stream, from, to } => self.copy(stream, from, to)?,
            Step::Collective { .. } => self.group(std::slice::from_ref(step))?,
            Step::Group { steps } => self.group(steps)?,
            Step::Remake { comm } => self.remake(*comm)?,
            Step::Capture { stream, graph, comm, from, to } => {
                self.capture(graph, self.collective(stream, *comm, from, to)?)?
            }
            Step::Replay { stream, graph } => self.replay(stream, graph)?,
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
        }])
    }
}
