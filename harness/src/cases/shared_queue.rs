//! `shared-queue`: threads launch at the same time, on more streams than there are hardware queues.
//! That is when a profiler can give one thread's kernel to another thread's call.

use std::{env, mem::ManuallyDrop, sync::Barrier, thread};

use streamgate_gpu::{Buffer, DataType, Kernel, Stream};
use streamgate_reports::Level;
use streamgate_trace::{Check, WorkKind};
use streamgate_workloads::{
    Error, World,
    journal::{Entry, Signature},
};

use crate::{
    cell::{Case, Control, Needs, Work},
    options::RunOptions,
};

/// HIP's default number of hardware queues.
const DEFAULT_QUEUES: usize = 4;
/// The launches of each thread. A profiler confuses two launches only if they are microseconds
/// apart.
const LAUNCHES: usize = 200;
/// Each kernel adds one to this many floats. The kernel is short, so that the threads race on the
/// host.
const ELEMENTS: usize = 256;

pub fn cases(_: &RunOptions) -> Vec<Case> {
    vec![Case {
        name: "shared-queue".into(),
        description:
            "Threads launch at once on streams that share queues, each on its stream's row".into(),
        needs: Needs::RUNTIME_ONLY,
        level: Some(Level::Promised),
        control: Control::WrongRows(&[Check::SharedRow]),
        work: Work::Code {
            code: launch_from_threads,
            is_traced: true,
            judge: |run, job| run.judge_with_rows(job),
        },
    }]
}

/// A stream, the annotation around its launches, and the array that they count in.
struct Counter {
    name: String,
    stream: Stream,
    array: Buffer,
}

fn launch_from_threads(world: &mut World<'_>) -> Result<(), Error> {
    let (runtime, device) = (world.runtime, world.members[0].device);
    let queues = env::var("GPU_MAX_HW_QUEUES").ok().and_then(|queues| queues.parse().ok());
    let threads = 2 * queues.unwrap_or(DEFAULT_QUEUES).clamp(DEFAULT_QUEUES, 64);
    let counter = |number| {
        let array = Buffer::zeroed(runtime, DataType::F32, ELEMENTS)?;
        Ok(Counter { name: format!("s{number}"), stream: Stream::create(runtime)?, array })
    };
    // Nothing is destroyed, since after an error a destroy could wait for work that never ends.
    let counters =
        ManuallyDrop::new((1..=threads).map(counter).collect::<Result<Vec<_>, Error>>()?);
    world.begin()?;
    world.start_tracing()?;

    let (annotate, kernels) = (world.annotator(), &world.members[0].kernels);
    let launch = |Counter { name, stream, array }: &Counter| {
        annotate(name, &mut || Ok(kernels.scale(array, 1.0, 1.0, stream)?))
    };
    // The first launches come from one thread, so that the numbering of the rows is fixed.
    counters.iter().try_for_each(launch)?;
    let start = Barrier::new(threads);
    let launch_rest = |counter: &Counter| -> Result<(), Error> {
        let has_device = runtime.set_device(device);
        // A thread that has failed must reach the barrier too, or the others would wait for ever.
        start.wait();
        has_device?;
        (1..LAUNCHES).try_for_each(|_| launch(counter))?;
        Ok(counter.stream.synchronize()?)
    };
    thread::scope(|scope| {
        let all: Vec<_> =
            counters.iter().map(|counter| scope.spawn(|| launch_rest(counter))).collect();
        all.into_iter().try_for_each(|thread| thread.join().expect("the thread does not panic"))
    })?;

    let record = &mut world.members[0].launches;
    for Counter { name, .. } in counters.iter() {
        (0..LAUNCHES).for_each(|_| record.add(name, false, WorkKind::Kernel, Kernel::Scale.name()));
    }
    record.streams.iter_mut().for_each(|stream| stream.tag = Some(stream.name.clone()));
    world.save()?;
    for Counter { name, stream, array } in counters.iter() {
        if array.download(stream)? != (LAUNCHES as f32).to_le_bytes().repeat(ELEMENTS) {
            let detail =
                format!("the array of stream `{name}` does not hold {LAUNCHES} throughout");
            world.report(Entry::Mismatch(Signature::WrongData, detail))?;
        }
    }
    let note = format!("{threads} threads launched {LAUNCHES} kernels each, on a stream each");
    world.report(Entry::Note(note))
}
