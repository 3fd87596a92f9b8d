//! Runs a `parallel` step. Each thread keeps its current step in a file, so a hang names them all.

use std::{
    collections::HashMap,
    mem::{self, ManuallyDrop},
    sync::Barrier,
    thread,
};

use super::{
    communicators::Shared,
    issuer::Issuer,
    program::{Op, Ops},
    state::{Interpreter, defect},
};
use crate::{
    error::{Error, Result},
    journal::{Entry, Signature, ThreadPosition},
};

impl Interpreter<'_, '_> {
    pub(super) fn parallel(&mut self, threads: &[Ops]) -> Result<()> {
        if self.shares_a_queue {
            return Err(Error::Harness(
                "two streams share a hardware queue, where the threads' collectives could deadlock on any library".into(),
            ));
        }
        // Each thread takes the communicators that it uses, and has empty ones in the other places.
        let mut taken: Vec<Vec<Shared>> = Vec::new();
        for ops in threads {
            let is_used = |comm| {
                ops.iter().any(|(_, op)| matches!(op, Op::Group { collectives, .. } if collectives[0].comm == comm))
            };
            let take = |(comm, shared): (usize, &mut Shared)| {
                if is_used(comm) { mem::take(shared) } else { Shared::default() }
            };
            taken.push(self.session.communicators.iter_mut().enumerate().map(take).collect());
        }
        let (world, program, ranks, clocks) =
            (&*self.world, self.program, &self.ranks, self.clocks);
        let start = Barrier::new(threads.len());
        let run = |number: usize, ops: &Ops, communicators: &mut [Shared]| -> Result<()> {
            let position = ThreadPosition::new(world.journal, number);
            let own_streams = HashMap::new();
            let mut issuer = ManuallyDrop::new(Issuer {
                world,
                program,
                ranks,
                communicators,
                clocks,
                own_streams,
            });
            start.wait();
            let position = position?;
            for (place, op) in ops {
                position.at(&format!("taking {place}"))?;
                let failed = |error| match error {
                    Error::Stack(error) if !error.is_out_of_memory() => {
                        Error::Defect(Signature::Crash, format!("{error}, in {place}"))
                    }
                    other => other,
                };
                let issued = issuer.issue(op).map_err(failed).and_then(|checked| {
                    match checked.faults.first() {
                        Some(fault) => Err(defect(fault, &format!(", in {place}"))),
                        None => Ok(()),
                    }
                });
                // The other threads may now wait for ever, so the defect is reported from here.
                if let Err(Error::Defect(signature, detail)) = &issued {
                    world.journal.append(&Entry::Failure(*signature, detail.clone()))?;
                }
                issued?;
            }
            Ok(position.at("finished")?)
        };
        thread::scope(|scope| {
            let all = (1..).zip(threads).zip(&mut taken);
            let all: Vec<_> = all
                .map(|((number, ops), own)| scope.spawn(move || run(number, ops, own)))
                .collect();
            all.into_iter().try_for_each(|thread| thread.join().expect("the thread does not panic"))
        })?;
        self.world.journal.forget_threads(threads.len())?;

        for (comm, shared) in taken.into_iter().flat_map(|own| own.into_iter().enumerate()) {
            if !shared.members.is_empty() {
                self.session.communicators[comm] = shared;
            }
        }
        threads.iter().flatten().for_each(|(_, op)| self.record_launches(op));
        Ok(())
    }
}
