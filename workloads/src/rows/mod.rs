//! Work on many streams, for judging a profiler's rows. No collective library takes part.
//!
//! Every launch stands inside an annotation that names its stream. That, and not the stream
//! argument that the profiler saw, is what the launch record ties it to.

mod copies;
mod graphs;
mod lane;
mod streams;
mod threads;

use std::mem::ManuallyDrop;

use serde::{Deserialize, Serialize};

use self::lane::Bench;
use crate::{
    error::Result,
    journal::{Entry, Signature, Stage},
    world::World,
};

/// What to issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// More streams than queues, each waiting for the one before; two threads' own streams; and a
    /// stream made after another is destroyed.
    ManyStreams,
    /// Small and large copies to the device on several streams, while a kernel runs on another.
    HtodCopies,
    /// Graphs captured on one stream and replayed on many, one of them with parallel branches.
    GraphReplay,
    /// Threads that launch at the same time, on more streams than there are queues.
    SharedQueue,
}

pub(crate) fn run(patterns: &[Pattern], world: &mut World<'_>) -> Result<()> {
    world.journal.at("allocating", Stage::Stack)?;
    world.runtime.set_device(world.members[0].device)?;
    let mut bench = ManuallyDrop::new(Bench::new(world.runtime, patterns.len())?);
    world.begin()?;
    world.start_tracing()?;
    for (index, &pattern) in patterns.iter().enumerate() {
        world.journal.at(&format!("issuing {pattern:?}"), Stage::Stack)?;
        let mut stage = bench.stage(index, world);
        let note = match pattern {
            Pattern::ManyStreams => streams::issue(&mut stage),
            Pattern::HtodCopies => copies::issue(&mut stage),
            Pattern::GraphReplay => graphs::issue(&mut stage),
            Pattern::SharedQueue => threads::issue(&mut stage),
        }?;
        world.runtime.synchronize()?;
        world.journal.write(note)?;
    }
    bench.record(&mut world.members[0].launches);
    world.save()?;
    world.journal.at("checking the data", Stage::Stack)?;
    if let Some(wrong) = bench.check()? {
        world.journal.write(Entry::Mismatch(Signature::WrongData, wrong))?;
    }
    Ok(())
}
