//! The environment that a workload runs in: this process's ranks, its libraries and its peers.

use std::{fs, path::PathBuf};

use streamgate_gpu::{Collectives, Communicator, Group, Kernels, Runtime, UniqueId};
use streamgate_trace::LaunchRecord;

use crate::{
    COLLECTIVE,
    error::{Error, Result},
    journal::{Entry, Journal, Stage},
    peers::Peers,
    tracer::Tracer,
};

/// The parts of a job that a workload needs, worked out for one process.
pub(crate) struct Setup {
    /// The number of ranks in all processes together.
    pub ranks: u32,
    pub processes: u32,
    /// The rank and the device of each of this process's members.
    pub members: Vec<(u32, u32)>,
    /// Whether the sanitizer or the guard keeps destroyed streams alive.
    pub keeps_streams: bool,
    pub trace_path: PathBuf,
    /// Where each member's launch record goes.
    pub launches_paths: Vec<PathBuf>,
}

/// Whether a communicator's calls wait for their work on the host.
pub(crate) enum Joining {
    Blocking,
    NonBlocking,
}

/// One rank of this process.
pub struct Member {
    /// The rank's number among all ranks of the job.
    pub rank: u32,
    /// The GPU that the rank uses.
    pub device: u32,
    /// streamgate's kernels, loaded on that GPU.
    pub kernels: Kernels,
    /// The work that the rank has issued, against which its trace is checked.
    pub launches: LaunchRecord,
}

/// The environment of a workload in one process of a job.
pub struct World<'a> {
    pub(crate) setup: Setup,
    pub(crate) journal: &'a mut Journal,
    /// The HIP or CUDA runtime.
    pub runtime: Runtime,
    /// The collective library.
    pub collectives: Collectives,
    /// This process's ranks.
    pub members: Vec<Member>,
    pub(crate) peers: Peers,
    pub(crate) tracer: Option<Tracer>,
}

impl<'a> World<'a> {
    pub(crate) fn new(
        setup: Setup,
        peers: Peers,
        journal: &'a mut Journal,
        runtime: Runtime,
    ) -> Result<Self> {
        let member = |(rank, device): (u32, u32)| -> Result<Member> {
            runtime.set_device(device)?;
            Ok(Member {
                rank,
                device,
                kernels: Kernels::load(runtime)?,
                launches: LaunchRecord::new(rank, setup.ranks),
            })
        };
        let members = setup.members.iter().copied().map(member).collect::<Result<_>>()?;
        Ok(Self {
            setup,
            journal,
            runtime,
            collectives: Collectives::bind()?,
            members,
            peers,
            tracer: None,
        })
    }

    /// Creates a communicator of all ranks, and returns the handle of each rank in this process.
    pub fn communicator(&mut self) -> Result<Vec<Communicator>> {
        self.join(Joining::Blocking)
    }

    /// Fails if the library lacks the function with this name.
    pub(crate) fn require(&self, function: &str) -> Result<()> {
        let lacks = || Error::Lacks(format!("the library lacks {function}"));
        self.collectives.has(function).then_some(()).ok_or_else(lacks)
    }

    pub(crate) fn join(&mut self, joining: Joining) -> Result<Vec<Communicator>> {
        self.journal.at("creating a communicator", Stage::Stack)?;
        let own_id = if self.members[0].rank == 0 {
            self.collectives.unique_id()?.to_vec()
        } else {
            Vec::new()
        };
        let id = UniqueId::try_from(self.peers.broadcast(&own_id)?)
            .map_err(|_| Error::Harness("the unique id is cut short".into()))?;
        let members: Vec<_> =
            self.members.iter().map(|member| (member.rank, member.device)).collect();
        let shared = self.setup.ranks > self.runtime.device_count()?;
        let join = match joining {
            Joining::Blocking => Collectives::join,
            Joining::NonBlocking => Collectives::join_non_blocking,
        };
        match join(&self.collectives, self.runtime, &id, self.setup.ranks, &members) {
            Err(error) if shared && error.is_invalid_usage() => {
                self.join_alone()?;
                Err(Error::SharingRefused(error))
            }
            joined => Ok(joined?),
        }
    }

    /// Creates a communicator of one rank. If that fails too, the library's refusal was not about
    /// sharing a GPU.
    fn join_alone(&mut self) -> Result<()> {
        self.journal
            .at("creating a communicator of one rank, which shares no GPU", Stage::Stack)?;
        let (id, device) = (self.collectives.unique_id()?, self.members[0].device);
        Ok(self.collectives.join(self.runtime, &id, 1, &[(0, device)]).map(drop)?)
    }

    /// Marks the end of set-up. From here on, an error is a defect of the stack and not a failure
    /// to start.
    pub fn begin(&mut self) -> Result<()> {
        self.journal.position.running = true;
        Ok(self.journal.at("starting the workload", Stage::Stack)?)
    }

    /// Checks and destroys communicators whose work has ended, once every rank has got this far.
    pub fn close(&mut self, communicators: Vec<Communicator>) -> Result<()> {
        self.journal.at("destroying the communicators", Stage::Stack)?;
        communicators.iter().try_for_each(|communicator| self.collectives.check(communicator))?;
        self.peers.barrier()?;
        Ok(communicators
            .into_iter()
            .try_for_each(|communicator| self.collectives.destroy(self.runtime, communicator))?)
    }

    /// Makes `calls` as one NCCL group, inside a trace annotation.
    pub fn with_group<'g>(
        &'g self,
        calls: impl FnOnce(&Group<'g>) -> streamgate_gpu::Result<()>,
    ) -> Result<()> {
        self.annotated(COLLECTIVE, || self.collectives.with_group(calls))
    }

    /// Makes `calls` inside a range of the trace with this name.
    pub(crate) fn annotated(
        &self,
        name: &str,
        calls: impl FnOnce() -> streamgate_gpu::Result<()>,
    ) -> Result<()> {
        Ok(match &self.tracer {
            Some(tracer) => tracer.annotate(name, calls),
            None => calls(),
        }?)
    }

    /// Starts the trace and empties the launch records. If tracing is unavailable, the workload
    /// continues without it.
    pub fn start_tracing(&mut self) -> Result<()> {
        self.members.iter_mut().for_each(|member| member.launches.streams.clear());
        let first = self.members[0].rank;
        match Tracer::start(&self.setup.trace_path, first, self.setup.ranks) {
            Ok(tracer) => self.tracer = Some(tracer),
            Err(reason) => self.journal.write(Entry::Untraced(reason.to_string()))?,
        }
        Ok(())
    }

    /// Returns a function that makes calls inside a named range of the trace. Any thread may use it.
    pub fn annotator(
        &self,
    ) -> impl Fn(&str, &mut dyn FnMut() -> Result<()>) -> Result<()> + Sync + use<> {
        let tracer = self.tracer;
        move |name, calls| match tracer {
            Some(tracer) => tracer.annotate(name, calls),
            None => calls(),
        }
    }

    /// Writes a result to the journal, for the harness to judge.
    pub fn report(&mut self, entry: Entry) -> Result<()> {
        Ok(self.journal.write(entry)?)
    }

    /// Writes the launch records, and the trace if there is one. All work must have ended.
    pub fn save(&mut self) -> Result<()> {
        self.journal.at("writing the launch record and the trace", Stage::Stack)?;
        for (member, path) in self.members.iter().zip(&self.setup.launches_paths) {
            let json = serde_json::to_vec_pretty(&member.launches).map_err(std::io::Error::from)?;
            fs::write(path, json)?;
        }
        self.tracer.take().map_or(Ok(()), Tracer::stop)
    }
}
