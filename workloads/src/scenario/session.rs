//! Runs programs one after another in the same processes, on the same communicators.

use std::{env, mem::ManuallyDrop};

use streamgate_gpu::{Buffer, Collective, CollectiveCall, DataType, Mark, ReduceOp, Stream};

use super::{
    Scenario,
    clocks::Clocks,
    communicators::Shared,
    program::{Need, Program},
    state::{Interpreter, Observed, RankResources, Session},
    step::MadeBy,
    worker::Worker,
};
use crate::{
    error::{Error, Result},
    journal::Stage,
    world::World,
};

/// The first release of NCCL that reads `NCCL_LAUNCH_ORDER_IMPLICIT`.
const IMPLICIT_ORDER_SINCE: [u32; 2] = [2, 26];
/// The first release of HIP on which `hipStreamLegacy` is used. Early ones take it for an address.
const LEGACY_HANDLE_SINCE: [u32; 2] = [6, 2];

/// Compiles a scenario, and runs it on this process's ranks.
pub(crate) fn interpret(scenario: &Scenario, world: &mut World<'_>) -> Result<()> {
    let mut session = ManuallyDrop::new(Session::default());
    session.run(scenario, world)?;
    session.close(world)
}

impl Session {
    pub fn for_probes() -> Self {
        Self { is_probing: true, ..Self::default() }
    }

    /// Runs a scenario. Those of one session must agree on how each communicator is made.
    /// Fails with [`Error::Lacks`], before any step, if the stack cannot run the scenario.
    pub fn run(&mut self, scenario: &Scenario, world: &mut World<'_>) -> Result<Observed> {
        let program = compile(scenario, world)?;
        self.leftovers = Default::default();
        self.require_all(&program, world)?;
        self.make_communicators(&program.made_by, world)?;
        world.journal.at("allocating the scenario's streams and arrays", Stage::Stack)?;
        for member in world.members.iter().skip(self.poll_marks.len()) {
            world.runtime.set_device(member.device)?;
            self.poll_marks.push(Mark::new(world.runtime)?);
        }
        let (ranks, workers, observed) = self.interpret(&program, world)?;
        self.leftovers = (ranks, workers);
        Ok(observed)
    }

    /// What the stack lacks to run the scenario, if anything.
    pub fn lacks(&mut self, scenario: &Scenario, world: &mut World<'_>) -> Result<Option<String>> {
        match self.require_all(&compile(scenario, world)?, world) {
            Err(Error::Lacks(what)) => Ok(Some(what)),
            other => other.map(|()| None),
        }
    }

    /// Fails with [`Error::Lacks`] if the stack cannot meet one of the program's needs.
    fn require_all(&mut self, program: &Program, world: &mut World<'_>) -> Result<()> {
        program.needs.keys().try_for_each(|&need| require(need, world))?;
        if program.needs.contains_key(&Need::Fp8) {
            self.make_communicators(&program.made_by[..1], world)?;
            if !self.has_fp8(world)? {
                return Err(Error::Lacks("the library lacks the 8-bit floats on this GPU".into()));
            }
        }
        Ok(())
    }

    fn make_communicators(&mut self, all: &[MadeBy], world: &mut World<'_>) -> Result<()> {
        for &made_by in all.iter().skip(self.communicators.len()) {
            // Once the stack has made a communicator, failing to make one in another way is a defect.
            world.journal.position.running |=
                made_by != MadeBy::InitRank && !self.communicators.is_empty();
            let shared = Shared::make(world, made_by, &self.communicators)?;
            self.communicators.push(shared);
        }
        Ok(())
    }

    fn interpret(
        &mut self,
        program: &Program,
        world: &mut World<'_>,
    ) -> Result<(Vec<RankResources>, Vec<Option<Worker>>, Observed)> {
        let clocks = program.checks_order.then(|| Clocks::bind(world.runtime.api())).transpose()?;
        let ranks = world
            .members
            .iter()
            .map(|member| RankResources::new(world, member, program))
            .collect::<Result<_>>()?;
        world.begin()?;
        let mut interpreter =
            ManuallyDrop::new(Interpreter::new(world, self, program, ranks, clocks));
        let mut workers =
            ManuallyDrop::new(Vec::from_iter(program.stream_kinds.iter().map(|_| None)));
        interpreter.run_all(&mut workers)?;
        let Interpreter { ranks, observed, .. } = ManuallyDrop::into_inner(interpreter);
        Ok((ranks, ManuallyDrop::into_inner(workers), observed))
    }

    /// Whether the library takes the 8-bit floats. Only a call can tell.
    fn has_fp8(&mut self, world: &mut World<'_>) -> Result<bool> {
        if let Some(known) = self.has_fp8 {
            return Ok(known);
        }
        world.journal.at("trying an all-reduce of 8-bit floats", Stage::Stack)?;
        let runtime = world.runtime;
        let zeroed =
            |device| runtime.with_device(device, || Buffer::zeroed(runtime, DataType::E4m3, 1));
        let buffers = world
            .members
            .iter()
            .map(|member| zeroed(member.device))
            .collect::<streamgate_gpu::Result<Vec<_>>>()?;
        let (buffers, stream) = (ManuallyDrop::new(buffers), Stream::null(runtime));
        let tried = world.with_group(|group| {
            (world.members.iter().zip(&*buffers).zip(&self.communicators[0].members)).try_for_each(
                |((member, buffer), (communicator, _))| {
                    runtime.set_device(member.device)?;
                    let collective = Collective::all_reduce(DataType::E4m3, ReduceOp::Sum, 1);
                    group.enqueue(CollectiveCall {
                        collective,
                        input: (buffer, 0),
                        output: (buffer, 0),
                        communicator,
                        stream: &stream,
                    })
                },
            )
        });
        let has_fp8 = match tried {
            Err(Error::Stack(error)) if error.is_invalid_argument() => false,
            other => other.map(|()| true)?,
        };
        self.communicators[0].calls += 1;
        drop(ManuallyDrop::into_inner(buffers));
        Ok(*self.has_fp8.insert(has_fp8))
    }

    /// Destroys the communicators, and then all else. All work must have ended.
    pub fn close(&mut self, world: &mut World<'_>) -> Result<()> {
        world.close(self.communicators.drain(..).flat_map(Shared::into_handles).collect())?;
        *self = Self::default();
        Ok(())
    }
}

fn compile(scenario: &Scenario, world: &World<'_>) -> Result<Program> {
    scenario.compile(world.setup.ranks).map_err(|invalid| Error::Harness(invalid.to_string()))
}

fn is_older(version: &str, than: [u32; 2]) -> bool {
    version.split('.').flat_map(str::parse::<u32>).lt(than)
}

/// Fails with [`Error::Lacks`] if the stack cannot meet a need that takes no call to tell.
fn require(need: Need, world: &World<'_>) -> Result<()> {
    let lacks = match need {
        Need::Function(name) => return world.require(name),
        Need::LegacyHandle => {
            let runtime = world.runtime.version()?;
            let version = runtime.strip_prefix("HIP ");
            let lacks = version.is_some_and(|version| is_older(version, LEGACY_HANDLE_SINCE));
            lacks.then(|| format!("hipStreamLegacy needs HIP 6.2, and this is {runtime}"))
        }
        Need::ImplicitOrder => {
            let version = world.collectives.version()?;
            let version = version.filter(|version| is_older(version, IMPLICIT_ORDER_SINCE));
            version.map(|version| format!("the library lacks NCCL_LAUNCH_ORDER_IMPLICIT, which is newer than its version {version}"))
        }
        Need::NoImplicitOrder => {
            (env::var(Scenario::IMPLICIT_ORDER).is_ok_and(|value| value == "1")).then(|| {
                format!(
                    "under {}=1, two threads may not call collectives at once",
                    Scenario::IMPLICIT_ORDER
                )
            })
        }
        Need::SecondDevice => (world.runtime.device_count()? < 2)
            .then(|| "making another device current needs two GPUs".into()),
        Need::OwnProcess => (world.members.len() > 1)
            .then(|| "an ungrouped call needs a process for each rank".into()),
        Need::OneProcess => (world.setup.processes > 1)
            .then(|| "ncclCommInitAll needs all ranks in one process".into()),
        Need::Fp8 => None,
    };
    lacks.map_or(Ok(()), |reason| Err(Error::Lacks(reason)))
}
