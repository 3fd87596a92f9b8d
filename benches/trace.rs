//! Measures how attribution and the row checks scale with the length of a trace.
#![allow(missing_docs)]

#[path = "../profiler/trace/tests/trace/support.rs"]
mod support;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use streamgate_trace::{Attribution, Options, check};

fn scaling(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("rows");
    for steps in [1_000, 10_000] {
        let mut run = support::Run::ddp(steps);
        group.throughput(Throughput::Elements(run.trace.gpu.len() as u64));
        group.bench_function(format!("attribute/{steps}"), |bencher| {
            bencher.iter(|| Attribution::ByStream.apply(&mut run.trace))
        });
        group.bench_function(format!("check/{steps}"), |bencher| {
            bencher.iter(|| {
                check(&run.trace, Options { records: &[&run.record], ..Options::default() })
            })
        });
    }
}

criterion_group!(benches, scaling);
criterion_main!(benches);
