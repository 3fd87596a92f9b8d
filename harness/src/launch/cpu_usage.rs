//! Reads the CPU time and the run-queue wait of this process's descendants from `/proc`.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

/// CPU use since the last sample, summed over all threads. The times are zero on a kernel that keeps none.
#[derive(Default)]
pub struct Usage {
    pub running: Duration,
    /// Time in which threads were ready to run, but had no CPU.
    pub waiting: Duration,
    /// Whether a signal has stopped any process now.
    pub is_stopped: bool,
}

#[derive(Default)]
pub struct Sampler {
    /// For each thread's folder, the nanoseconds that it has run and waited.
    totals: HashMap<PathBuf, [u64; 2]>,
}

fn threads(process: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// The ids of a process's children. `self` names this process.
pub fn children(process: &str) -> Vec<String> {
    let lists: String = threads(process)
        .filter_map(|thread| fs::read_to_string(thread.join("children")).ok())
        .collect();
    lists.split_whitespace().map(Into::into).collect()
}

fn is_stopped(process: &str) -> bool {
    // The state follows the program's name, which is in parentheses and can hold any bytes.
    let stat = fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" T"))
}

fn times(thread: &Path) -> Option<[u64; 2]> {
    let text = fs::read_to_string(thread.join("schedstat")).ok()?;
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    Some([numbers.next()??, numbers.next()??])
}

impl Sampler {
    pub fn sample(&mut self) -> Usage {
        let (mut usage, before) = (Usage::default(), std::mem::take(&mut self.totals));
        let mut processes = children("self");
        while let Some(process) = processes.pop() {
            usage.is_stopped |= is_stopped(&process);
            processes.extend(children(&process));
            for thread in threads(&process) {
                let Some(now) = times(&thread) else { continue };
                let then = before.get(&thread).copied().unwrap_or_default();
                usage.running += Duration::from_nanos(now[0].saturating_sub(then[0]));
                usage.waiting += Duration::from_nanos(now[1].saturating_sub(then[1]));
                self.totals.insert(thread, now);
            }
        }
        usage
    }
}
