//! Workloads that issue work on many streams, to check which trace row a profiler puts it on. They
//! make no collective calls.
//!
//! Every launch is inside an annotation that names its stream. The launch record identifies work by
//! that annotation, and not by the stream argument that the profiler saw.

mod copies;
mod graphs;
mod resources;
mod streams;

use std::mem::ManuallyDrop;

use serde::{Deserialize, Serialize};

use self::resources::Resources;
use crate::{
    error::Result,
    journal::{Entry, Signature, Stage},
    world::World,
};

/// A pattern of work to issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// More streams than queues, each waiting for the one before; two threads' own streams; and a
    /// stream made after another is destroyed.
    ManyStreams,
    /// Small and large copies to the device on several streams, while a kernel runs on another.
    HtodCopies,
    /// Graphs captured on one stream and replayed on many, one of them with parallel branches.
    GraphReplay,
}

pub(crate) fn run(patterns: &[Pattern], world: &mut World<'_>) -> Result<()> {
    world.journal.at("allocating", Stage::Stack)?;
    world.runtime.set_device(world.members[0].device)?;
    let mut resources = ManuallyDrop::new(Resources::new(world.runtime, patterns.len())?);
    world.begin()?;
    world.start_tracing()?;
    for (index, &pattern) in patterns.iter().enumerate() {
        world.journal.at(&format!("issuing {pattern:?}"), Stage::Stack)?;
        let mut context = resources.context(index, world);
        let note = match pattern {
            Pattern::ManyStreams => streams::issue(&mut context),
            Pattern::HtodCopies => copies::issue(&mut context),
            Pattern::GraphReplay => graphs::issue(&mut context),
        }?;
        world.runtime.synchronize()?;
        world.journal.write(note)?;
    }
    resources.record(&mut world.members[0].launches);
    world.save()?;
    world.journal.at("checking the data", Stage::Stack)?;
    if let Some(wrong) = resources.check()? {
        world.journal.write(Entry::Mismatch(Signature::WrongData, wrong))?;
    }
    Ok(())
}
