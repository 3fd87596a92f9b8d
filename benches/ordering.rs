//! Times each variant's own logic, without the runtime calls that it makes.
#![allow(missing_docs)]

use std::{convert::Infallible, hint::black_box};

use criterion::{Criterion, criterion_group, criterion_main};
use streamgate_ordering::{Device, Event, Ordering, Runtime, Stream, Variant};

struct Idle;

fn call<T>(arguments: T) -> Result<(), Infallible> {
    black_box(arguments);
    Ok(())
}

impl Device for Idle {
    type Error = Infallible;

    fn record(&mut self, event: Event, stream: Stream) -> Result<(), Infallible> {
        call((event, stream))
    }

    fn wait(&mut self, stream: Stream, event: Event) -> Result<(), Infallible> {
        call((stream, event))
    }

    fn launch(&mut self, stream: Stream, stop: Option<Event>) -> Result<(), Infallible> {
        call((stream, stop))
    }
}

fn alternate_streams(criterion: &mut Criterion) {
    let runtime = Runtime { stop_events: true, destroy_blocks: true };
    for variant in Variant::ALL {
        let mut ordering = Ordering::new(variant, runtime, Stream(8)).unwrap();
        let mut stream = 16;
        criterion.bench_function(&format!("switch/{variant}"), |bencher| {
            bencher.iter(|| {
                stream ^= 32;
                ordering.launch(&mut Idle, black_box(Stream(stream)), &[], false)
            })
        });
    }
}

criterion_group!(benches, alternate_streams);
criterion_main!(benches);
