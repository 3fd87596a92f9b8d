//! Compares the sanitizer with a brute-force check of happens-before, on seeded random programs of
//! copies, memsets, collectives and waits. Each call has a line of its own, by which findings name it.

use std::{collections::BTreeSet, env, fmt::Write, ops::Range};

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::Value;

use crate::{races::sanitize, support::Sandbox};

const PROGRAMS: usize = 100;
const STEPS: Range<usize> = 3..24;
const BYTES: usize = 96;
/// Stream 0 is the null stream, 1 and 2 synchronise with it, and the others do not.
const STREAMS: usize = 5;
const EVENTS: usize = 2;

const START: &str = r#"#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>
typedef struct { char bytes[128]; } Id;
int hipMalloc(void *, size_t), hipStreamCreateWithFlags(void **, unsigned), hipEventCreate(void **), hipDeviceSynchronize(void);
int hipMemsetAsync(void *, int, size_t, void *), hipMemcpyAsync(void *, void *, size_t, int, void *), hipEventRecord(void *, void *);
int hipStreamWaitEvent(void *, void *, unsigned), hipStreamSynchronize(void *), hipEventSynchronize(void *);
int ncclGetUniqueId(Id *), ncclCommInitRank(void **, int, Id, int), ncclAllReduce(void *, void *, size_t, int, int, void *, void *);
int ncclAllGather(void *, void *, size_t, int, void *, void *), ncclBroadcast(void *, void *, size_t, int, int, void *, void *);
int main(void) {
  Id id;
  char *m;
  void *s[5] = {0}, *e[2], *comm;
  ncclGetUniqueId(&id);
  int rank = !fork();
  ncclCommInitRank(&comm, 2, id, rank), hipMalloc(&m, 4096), hipEventCreate(e), hipEventCreate(e + 1);
  for (int i = 1; i < 5; i++) hipStreamCreateWithFlags(s + i, i > 2);
"#;

/// A range, and whether it is written. Of a broadcast, these are the root's, which include the others'.
type Access = (Range<usize>, bool);

struct Call {
    line: usize,
    stream: usize,
    is_collective: bool,
    accesses: Vec<Access>,
    /// The calls that this one directly follows.
    after: Vec<usize>,
}

fn blocks(one: usize, other: usize) -> bool {
    one == other || one.min(other) == 0 && one.max(other) <= 2
}

/// Appends a program to `source`, and returns its calls that are queued on a stream.
fn generate(random: &mut ChaCha8Rng, source: &mut String) -> Vec<Call> {
    let (mut calls, mut awaited, mut recorded) = (Vec::<Call>::new(), Vec::new(), [None; EVENTS]);
    for _ in 0..random.random_range(STEPS) {
        let (stream, event, bytes) = (
            random.random_range(0..STREAMS),
            random.random_range(0..EVENTS),
            random.random_range(1..12),
        );
        // The source and the destination are in different halves of the array.
        let mut starts =
            [0, BYTES / 2].map(|half| half + random.random_range(0..=BYTES / 2 - 2 * bytes));
        starts.rotate_left(random.random_range(0..2));
        let ([from, to], mut after) = (starts, awaited.clone());
        let (read, write) = ((from..from + bytes, false), (to..to + bytes, true));
        let buffers = format!("m + {from}, m + {to}, {bytes}, 0");
        let (text, accesses) = match (random.random_range(0..14), recorded[event]) {
            (0..2, _) => {
                (format!("hipMemsetAsync(m + {to}, 0, {bytes}, s[{stream}])"), vec![write])
            }
            (2..5, _) => (
                format!("hipMemcpyAsync(m + {to}, m + {from}, {bytes}, 4, s[{stream}])"),
                vec![read, write],
            ),
            (5, _) => {
                (format!("ncclAllReduce({buffers}, 0, comm, s[{stream}])"), vec![read, write])
            }
            (6, _) => (
                format!("ncclAllGather({buffers}, comm, s[{stream}])"),
                vec![read, (to..to + 2 * bytes, true)],
            ),
            (7, _) => {
                (format!("ncclBroadcast({buffers}, 1, comm, s[{stream}])"), vec![read, write])
            }
            (8..11, Some(record)) => {
                after.push(record);
                (format!("hipStreamWaitEvent(s[{stream}], e[{event}], 0)"), vec![])
            }
            (11, Some(record)) => {
                awaited.push(record);
                writeln!(source, "hipEventSynchronize(e[{event}]);").unwrap();
                continue;
            }
            (12, _) => {
                let is_covered =
                    |call: &Call| call.stream == stream || stream == 0 && blocks(0, call.stream);
                awaited.extend((0..calls.len()).filter(|&index| is_covered(&calls[index])));
                writeln!(source, "hipStreamSynchronize(s[{stream}]);").unwrap();
                continue;
            }
            _ => {
                recorded[event] = Some(calls.len());
                (format!("hipEventRecord(e[{event}], s[{stream}])"), vec![])
            }
        };
        let is_collective = text.starts_with("nccl");
        let is_before =
            |call: &Call| blocks(call.stream, stream) || call.is_collective && is_collective;
        after.extend((0..calls.len()).filter(|&index| is_before(&calls[index])));
        writeln!(source, "{text};").unwrap();
        calls.push(Call { line: source.lines().count(), stream, is_collective, accesses, after });
    }
    source.push_str("hipDeviceSynchronize();\n");
    calls
}

fn follows(calls: &[Call], later: usize, earlier: usize) -> bool {
    later == earlier
        || later > earlier
            && calls[later].after.iter().any(|&before| follows(calls, before, earlier))
}

/// The lines of each pair of calls that race, the later first.
fn races(calls: &[Call]) -> Vec<[usize; 2]> {
    let conflict = |(one, writes): &Access, (other, also_writes): &Access| {
        (*writes || *also_writes) && one.start < other.end && other.start < one.end
    };
    let pairs = (0..calls.len()).flat_map(|later| (0..later).map(move |earlier| [later, earlier]));
    let racing = pairs.filter(|&[later, earlier]| {
        let (ours, theirs) = (&calls[later].accesses, &calls[earlier].accesses);
        ours.iter().any(|one| theirs.iter().any(|other| conflict(one, other)))
            && !follows(calls, later, earlier)
    });
    racing.map(|pair| pair.map(|index| calls[index].line)).collect()
}

/// `STREAMGATE_TEST_RACE_SEEDS` sets how many sets of 100 programs run.
#[test]
fn the_sanitizer_reports_exactly_the_calls_that_race() {
    let seeds = env::var("STREAMGATE_TEST_RACE_SEEDS").map_or(2, |count| count.parse().unwrap());
    let sandbox = Sandbox::new();
    for seed in 0..seeds {
        let (mut random, mut source) = (ChaCha8Rng::seed_from_u64(seed), START.to_owned());
        let programs =
            Vec::from_iter((0..PROGRAMS).map(|_| races(&generate(&mut random, &mut source))));
        sandbox.write("random.c", source + "return rank ? 0 : wait(NULL) < 0; }\n");
        sandbox.build_client(
            sandbox.path("random.c"),
            &sandbox.unpacked("sim-7").join("libamdhip64.so.7"),
            "random",
        );
        let (ran, findings) = sanitize(&sandbox, "--target sim", "./random");
        ran.expect(1, &["exited with status 0"]);
        let line = |stack: &Value| {
            stack["frames"][0]["source"]
                .as_str()
                .unwrap()
                .rsplit(':')
                .next()
                .unwrap()
                .parse()
                .unwrap()
        };
        assert!(findings.iter().all(|finding| finding["kind"] == "memory-race"), "{}", ran.stderr);
        let reported = BTreeSet::from_iter(
            findings.iter().map(|one| [0, 1].map(|index| line(&one["stacks"][index]))),
        );
        let expected = BTreeSet::from_iter(programs.concat());
        // An access that a later one follows and overwrites is forgotten, so not every pair is named.
        let later_lines =
            |pairs: &BTreeSet<[usize; 2]>| BTreeSet::from_iter(pairs.iter().map(|pair| pair[0]));
        assert_eq!(later_lines(&reported), later_lines(&expected), "seed {seed}");
        assert!(reported.is_subset(&expected), "seed {seed}");
        assert!(
            (10..PROGRAMS - 10).contains(&programs.iter().filter(|races| races.is_empty()).count())
        );
    }
}
