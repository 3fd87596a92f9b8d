//! One process of a cell, from proving its libraries to its last journal entry.
//!
//! After an error nothing of the GPU is dropped: destroying a stream or freeing memory can wait
//! for a peer that is gone, and the error would never be reported.

use std::{io, mem::ManuallyDrop};

use streamgate_gpu::{Buffer, Collectives, DataType, Kernels, Runtime, Stream, loader};

use crate::{
    Job, Workload, cost, ddp,
    error::{Error, Result},
    identity::{self, Loaded},
    journal::{Entry, Journal},
    scenario,
    tracer::Tracer,
    world::World,
};

/// Runs `job` as the process with this index. Returns whether it got to the end; if it did not, the
/// caller should leave without running exit handlers.
pub fn run(job: &Job, process: u32) -> io::Result<bool> {
    let mut journal = Journal::create(&job.scratch, process)?;
    let Err(error) = attempt(job, process, &mut journal) else {
        return journal.write(Entry::Done).map(|()| true);
    };
    let detail = format!("{error}, while {}", journal.position.place);
    eprintln!("streamgate: {detail}");
    let entry = match error {
        Error::Stack(error) if journal.position.running && !error.is_out_of_memory() => {
            Entry::Failure(journal.position.signature(), detail)
        }
        Error::SharingRefused(_) => Entry::Unavailable(error.to_string()),
        Error::Stack(_) | Error::Harness(_) => Entry::Doubt(detail),
    };
    journal.write(entry).map(|()| false)
}

fn attempt(job: &Job, process: u32, journal: &mut Journal) -> Result<()> {
    journal.at("loading the libraries", false)?;
    // The loader only warns of a preload that it cannot use. Asking again gets its reason.
    job.preloads.iter().try_for_each(loader::load)?;
    job.api.load()?;
    if let Workload::Probe { collectives: Some(library) } = &job.workload {
        let _ = loader::load(library);
    }
    let mut loaded = Loaded {
        runtime: identity::bindings(job.api.key_symbols())?,
        collectives: identity::bindings(Collectives::KEY_SYMBOLS)?,
        ..Loaded::default()
    };
    report(&mut loaded, journal)?;

    journal.at("starting the runtime", false)?;
    let runtime = Runtime::open(job.api)?;
    loaded.runtime_version = Some(runtime.version()?);
    loaded.devices = runtime.device_names()?;
    loaded.collectives_version =
        Collectives::bind().and_then(|library| library.version()).ok().flatten();
    report(&mut loaded, journal)?;

    let mut in_world = |workload: &dyn Fn(&mut World<'_>) -> Result<()>| {
        journal.at("loading the kernels", false)?;
        let mut world = ManuallyDrop::new(World::new(job, process, journal, runtime)?);
        workload(&mut world)
    };
    match &job.workload {
        Workload::Scenario(scenario) => in_world(&|world| scenario::interpret(scenario, world))?,
        Workload::Ddp(shape) => in_world(&|world| ddp::train(*shape, world))?,
        Workload::LaunchCost { traced } => in_world(&|world| cost::measure(*traced, world))?,
        Workload::Probe { .. } => run_one_kernel(runtime, journal)?,
        Workload::ProbeTracer => {
            runtime.set_device(0)?;
            match Tracer::start() {
                Ok(tracer) => tracer.stop(&job.trace_path(0), 0, 1)?,
                Err(reason) => journal.write(Entry::Untraced(reason.to_string()))?,
            }
        }
    }
    // A library can bring in a second runtime at any time.
    report(&mut loaded, journal)?;
    Ok(journal.at("exiting", false)?)
}

fn report(loaded: &mut Loaded, journal: &mut Journal) -> io::Result<()> {
    loaded.refresh()?;
    journal.write(Entry::Loaded(loaded.clone()))
}

/// Shows that the first device can be used: that it has code for our kernels, and computes.
fn run_one_kernel(runtime: Runtime, journal: &mut Journal) -> Result<()> {
    journal.at("running a kernel on device 0", false)?;
    runtime.set_device(0)?;
    let (kernels, stream) = (Kernels::load(runtime)?, Stream::null(runtime));
    let buffer = Buffer::zeroed(runtime, DataType::U8, Kernels::pattern(0).len())?;
    kernels.fill(&buffer, 0, &stream)?;
    if buffer.download(&stream)?.into_iter().map(u64::from).eq(Kernels::pattern(0)) {
        Ok(())
    } else {
        Err(Error::Harness("a plain kernel wrote wrong values".into()))
    }
}
