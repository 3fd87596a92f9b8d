//! A job's deadline, which counts only the time in which the job could run.
//!
//! Time is left out when this process was suspended, when any of its descendants was stopped, and
//! when those processes waited for a CPU that something outside the job had.

use std::{
    fmt, thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    cpu_usage::{Sampler, Usage},
    processes::EndReason,
};

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
/// The shortest pause that counts as a suspension. A shorter pause exceeds none of a workload's own
/// time limits.
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(1);
/// The kernel reports a thread's wait only when it ends, so samples are pooled over this long.
const WINDOW: Duration = Duration::from_secs(2);
/// A job that has been starved or stopped for this many times its deadline is abandoned.
const MOST_DEADLINES_LOST: u32 = 4;
/// However short its deadline, a stopped job has this long to be continued.
const LEAST_TIME_STOPPED: Duration = Duration::from_secs(120);

/// The time that did not count against a deadline.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LostTime {
    pub suspended: Duration,
    pub starved: Duration,
}

pub struct Deadline {
    limit: Duration,
    cpus: f64,
    sampler: Sampler,
    sampled: Instant,
    /// All time in which nothing was suspended or stopped.
    awake: Duration,
    /// Time in which this process was suspended, and so presumably the job was.
    frozen: Duration,
    /// Time in which this process ran, and one of the job's was stopped.
    stopped: Duration,
    /// Time lost to waiting for a CPU, before the present window.
    starved: Duration,
    window: Window,
}

/// The job's use of the CPUs over the last few samples.
#[derive(Default)]
struct Window {
    length: Duration,
    running: Duration,
    waiting: Duration,
}

impl Window {
    /// The CPU time that the job wanted and did not get, spread over the CPUs that it could have
    /// used. Threads that wait only for each other are not starved.
    fn starved(&self, cpus: f64) -> Duration {
        let wanted = (self.running + self.waiting).min(self.length.mul_f64(cpus));
        let withheld = wanted.saturating_sub(self.running);
        if wanted > self.length {
            self.length.mul_f64(withheld.div_duration_f64(wanted))
        } else {
            withheld
        }
    }
}

impl LostTime {
    pub fn was_suspended(self) -> bool {
        self.suspended >= SHORTEST_SUSPENSION
    }

    pub fn total(self) -> Duration {
        self.suspended + self.starved
    }
}

impl fmt::Display for LostTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [("suspended", self.suspended), ("starved of CPU time", self.starved)];
        let parts = parts
            .iter()
            .filter(|(_, time)| *time * 10 >= self.total())
            .map(|(how, time)| format!("{how} for {:.1} s", time.as_secs_f64()));
        write!(f, "the job was {}", parts.collect::<Vec<_>>().join(" and "))
    }
}

impl Deadline {
    pub fn start(limit: Duration) -> Self {
        Self {
            limit,
            cpus: thread::available_parallelism().map_or(1, usize::from) as f64,
            sampler: Sampler::default(),
            sampled: Instant::now(),
            awake: Duration::ZERO,
            frozen: Duration::ZERO,
            stopped: Duration::ZERO,
            starved: Duration::ZERO,
            window: Window::default(),
        }
    }

    /// The longest that a job with this deadline can be waited for, unless the waiter is suspended too.
    pub fn longest_wait(limit: Duration) -> Duration {
        limit.saturating_mul(2 * MOST_DEADLINES_LOST + 1).saturating_add(LEAST_TIME_STOPPED)
    }

    /// Says why the job must end, once it must. The caller polls every few milliseconds.
    pub fn poll(&mut self) -> Option<EndReason> {
        let step = self.sampled.elapsed();
        if step < SAMPLE_PERIOD.min(self.limit) {
            return None;
        }
        self.sampled += step;
        let usage = self.sampler.sample();
        self.advance(step, &usage)
    }

    fn advance(&mut self, step: Duration, usage: &Usage) -> Option<EndReason> {
        if step > SHORTEST_SUSPENSION {
            self.frozen += step;
        } else if usage.is_stopped {
            self.stopped += step;
        } else {
            self.awake += step;
            self.window.length += step;
            self.window.running += usage.running;
            self.window.waiting += usage.waiting;
        }
        if self.window.length >= WINDOW {
            self.starved += std::mem::take(&mut self.window).starved(self.cpus);
        }
        let (starved, most_lost) =
            (self.lost().starved, self.limit.saturating_mul(MOST_DEADLINES_LOST));
        if self.awake.saturating_sub(starved) > self.limit {
            Some(EndReason::Deadline)
        } else {
            (starved > most_lost || self.stopped > most_lost.max(LEAST_TIME_STOPPED))
                .then_some(EndReason::Stalled)
        }
    }

    pub fn lost(&self) -> LostTime {
        LostTime {
            suspended: self.frozen + self.stopped,
            starved: self.starved + self.window.starved(self.cpus),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ten_seconds_on_two_cpus() -> Deadline {
        Deadline { cpus: 2.0, ..Deadline::start(Duration::from_secs(10)) }
    }

    /// How and after how many seconds a job ends, with this many threads running and waiting.
    fn end(
        mut deadline: Deadline,
        [running, waiting]: [f64; 2],
        is_stopped: bool,
    ) -> (EndReason, u32) {
        let [running, waiting] = [running, waiting].map(|threads| SAMPLE_PERIOD.mul_f64(threads));
        let usage = Usage { running, waiting, is_stopped };
        (1..).find_map(|step| Some((deadline.advance(SAMPLE_PERIOD, &usage)?, step / 4))).unwrap()
    }

    #[test]
    fn a_job_that_sleeps_or_competes_only_with_itself_meets_its_deadline_on_time() {
        for threads in [[0.0, 0.0], [1.0, 0.0], [2.0, 14.0]] {
            assert_eq!(end(ten_seconds_on_two_cpus(), threads, false), (EndReason::Deadline, 10));
        }
    }

    #[test]
    fn a_job_with_half_the_cpus_gets_twice_the_time_and_one_with_almost_none_is_given_up() {
        assert_eq!(end(ten_seconds_on_two_cpus(), [1.0, 1.0], false), (EndReason::Deadline, 20));
        assert_eq!(end(ten_seconds_on_two_cpus(), [0.02, 4.0], false), (EndReason::Stalled, 40));
    }

    #[test]
    fn a_suspension_of_any_length_does_not_count() {
        let mut deadline = ten_seconds_on_two_cpus();
        assert!(!deadline.lost().was_suspended());
        assert_eq!(deadline.advance(Duration::from_secs(86_400), &Usage::default()), None);
        assert!(deadline.lost().was_suspended());
        assert_eq!(end(deadline, [0.0, 0.0], false), (EndReason::Deadline, 10));
    }

    #[test]
    fn a_job_that_stays_stopped_is_given_up_and_is_no_hang() {
        assert_eq!(end(ten_seconds_on_two_cpus(), [0.0, 0.0], true), (EndReason::Stalled, 120));
    }
}
