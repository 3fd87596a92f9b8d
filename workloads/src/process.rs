//! The main function of a cell's processes: identifies the loaded libraries, runs the workload and
//! journals the outcome.
//!
//! After an error, no GPU resource is dropped. Destroying a stream or freeing memory can wait for a
//! peer that is gone, and the error would then never be reported.

use std::{io, mem::ManuallyDrop};

use streamgate_gpu::{Buffer, Collectives, DataType, Kernels, Runtime, Stream, loader};

use crate::{
    Job, Workload, conformance, cost, ddp,
    error::{Error, Result},
    identity::{self, Loaded},
    journal::{Entry, Journal, Stage},
    latency,
    peers::Peers,
    rows, scenario, self_test,
    tracer::Tracer,
    world::{Setup, World},
};

/// How a process should exit. A runtime's exit handlers can wait for work that will never end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// Exit with success, and run the exit handlers.
    Normally,
    /// Exit with success, and skip the exit handlers.
    AtOnce,
    /// Skip the exit handlers, and exit with the status that tells the harness to find the reason
    /// in the journal.
    GivingUp,
}

/// Runs `job` as the process with this index.
pub fn run(job: &Job, process: u32) -> io::Result<Exit> {
    run_with(job, process, None)
}

/// Runs `job` as the process with this index. If the job is a [`Workload::Supplied`], `supplied` is
/// its code.
pub fn run_with(
    job: &Job,
    process: u32,
    supplied: Option<fn(&mut World<'_>) -> Result<()>>,
) -> io::Result<Exit> {
    let mut journal = Journal::create(&job.scratch, process)?;
    let error = match attempt(job, process, supplied, &mut journal) {
        Ok(can_exit_normally) => {
            return journal
                .write(Entry::Done)
                .map(|()| if can_exit_normally { Exit::Normally } else { Exit::AtOnce });
        }
        Err(error) => error,
    };
    let detail = format!("{error}, while {}", journal.position.place);
    eprintln!("streamgate: {detail}");
    let entry = match error {
        Error::Stack(error) if journal.position.running && !error.is_out_of_memory() => {
            Entry::Failure(journal.position.signature(), detail)
        }
        Error::Defect(signature, _) => Entry::Failure(signature, detail),
        Error::SharingRefused(_) | Error::Lacks(_) => Entry::Unavailable(error.to_string()),
        Error::Stack(_) | Error::Harness(_) => Entry::Doubt(detail),
    };
    journal.write(entry).map(|()| Exit::GivingUp)
}

/// Runs the job, and returns whether the runtime's exit handlers are safe to run afterwards.
fn attempt(
    job: &Job,
    process: u32,
    supplied: Option<fn(&mut World<'_>) -> Result<()>>,
    journal: &mut Journal,
) -> Result<bool> {
    journal.at("loading the libraries", Stage::Stack)?;
    // The loader only warns about a preload that it cannot use. Loading it again gives the reason
    // as an error.
    job.preloads.iter().try_for_each(loader::load)?;
    job.api.load()?;
    let collectives_error = match &job.workload {
        Workload::Probe { collectives: Some(name) } => {
            // The loader's error names the missing file, which may be the library or one of its
            // dependencies.
            let is_absent = |error: &String| {
                error.contains(&format!(": {}: cannot open shared object", name.display()))
            };
            loader::load(name)
                .err()
                .map(|error| error.to_string())
                .filter(|error| !is_absent(error))
        }
        _ => None,
    };
    let mut loaded = Loaded {
        runtime: identity::bindings(job.api.key_symbols())?,
        collectives: identity::bindings(Collectives::KEY_SYMBOLS)?,
        collectives_error,
        ..Loaded::default()
    };
    report(&mut loaded, journal)?;

    journal.at("starting the runtime", Stage::Stack)?;
    let runtime = Runtime::open(job.api)?;
    loaded.runtime_version = Some(runtime.version()?);
    loaded.devices = runtime.device_names()?;
    loaded.collectives_version =
        Collectives::bind().and_then(|library| library.version()).ok().flatten();
    report(&mut loaded, journal)?;

    let mut in_world = |workload: &dyn Fn(&mut World<'_>) -> Result<()>| {
        journal.at("loading the kernels", Stage::Stack)?;
        let mut world = ManuallyDrop::new(new_world(job, process, journal, runtime)?);
        workload(&mut world)
    };
    match &job.workload {
        Workload::Scenario(scenario) => in_world(&|world| {
            scenario::interpret(scenario, world)?;
            world.save()
        })?,
        Workload::Scenarios(all) => {
            in_world(&|world| all.iter().try_for_each(|one| scenario::interpret(one, world)))?
        }
        Workload::Explore(exploration) => in_world(&|world| exploration.run(world))?,
        Workload::Paths(probing) => in_world(&|world| probing.run(world))?,
        Workload::Fsdp(shape) => in_world(&|world| ddp::train_sharded(*shape, world))?,
        Workload::Ddp(shape) => in_world(&|world| ddp::train(*shape, world))?,
        Workload::LaunchCost(pass) => in_world(&|world| cost::measure(*pass, world))?,
        Workload::Rows(patterns) => in_world(&|world| rows::run(patterns, world))?,
        Workload::Supplied { .. } if let Some(supplied) = supplied => in_world(&supplied)?,
        Workload::Torch(..) | Workload::Command(_) | Workload::Supplied { .. } => {
            return Err(Error::Harness("this job is for another program".into()));
        }
        Workload::Latency(sweep) => in_world(&|world| latency::measure(sweep, world))?,
        Workload::Health => {
            for device in job.devices(process, runtime.device_count()?) {
                run_one_kernel(runtime, device, journal)?;
            }
        }
        Workload::Ask(question) => {
            conformance::ask(*question, runtime, journal)?;
            // The runtime may be in no state to run its exit handlers.
            return Ok(false);
        }
        Workload::Examine(test) => self_test::run(*test, runtime, journal)?,
        Workload::Probe { .. } => run_one_kernel(runtime, 0, journal)?,
        Workload::ProbeTracer => {
            runtime.set_device(0)?;
            match Tracer::start(&job.trace_path(0), 0, 1) {
                Ok(tracer) => tracer.stop()?,
                Err(reason) => journal.write(Entry::Untraced(reason.to_string()))?,
            }
        }
    }
    // Report the libraries again, because a library can load a second runtime at any time.
    report(&mut loaded, journal)?;
    journal.at("exiting", Stage::Stack)?;
    Ok(true)
}

fn new_world<'a>(
    job: &Job,
    process: u32,
    journal: &'a mut Journal,
    runtime: Runtime,
) -> Result<World<'a>> {
    let first_rank = process * job.gpus_per_process;
    let members: Vec<_> =
        (first_rank..).zip(job.devices(process, runtime.device_count()?)).collect();
    let setup = Setup {
        ranks: job.ranks,
        processes: job.processes(),
        keeps_streams: job.keeps_streams,
        trace_path: job.trace_path(first_rank),
        launches_paths: members.iter().map(|&(rank, _)| job.launches_path(rank)).collect(),
        members,
    };
    let peers = Peers::new(job.scratch.clone(), process, job.processes());
    World::new(setup, peers, journal, runtime)
}

fn report(loaded: &mut Loaded, journal: &mut Journal) -> io::Result<()> {
    loaded.refresh()?;
    journal.write(Entry::Loaded(loaded.clone()))
}

/// Checks that a device can load our kernels and computes the right values.
fn run_one_kernel(runtime: Runtime, device: u32, journal: &mut Journal) -> Result<()> {
    journal.at(&format!("running a kernel on device {device}"), Stage::Stack)?;
    runtime.set_device(device)?;
    let (kernels, stream) = (Kernels::load(runtime)?, Stream::null(runtime));
    let buffer = Buffer::zeroed(runtime, DataType::U8, Kernels::pattern(0).len())?;
    kernels.fill(&buffer, 0, &stream)?;
    if buffer.download(&stream)?.into_iter().map(u64::from).eq(Kernels::pattern(0)) {
        Ok(())
    } else {
        Err(Error::Harness("a plain kernel wrote wrong values".into()))
    }
}
