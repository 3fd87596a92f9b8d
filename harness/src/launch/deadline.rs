//! A job's deadline, which counts only the time in which the job could run.
//!
//! Time is left out when this process was suspended, when any process below it was stopped, and
//! when those processes waited for a CPU that something outside the job had.

use std::{
    fmt, thread,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{
    Cause,
    cpu_usage::{Sampler, Usage},
};

const SAMPLE_PERIOD: Duration = Duration::from_millis(250);
/// A shorter pause trips none of a workload's own time limits.
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(1);
/// The kernel reports a thread's wait only when it ends, so samples are pooled over this long.
const WINDOW: Duration = Duration::from_secs(2);
/// A job that has been starved or stopped for this many deadlines is given up.
const MOST_DEADLINES_LOST: u32 = 4;
/// However short its deadline, a stopped job has this long to be continued.
const LEAST_TIME_STOPPED: Duration = Duration::from_secs(120);

/// The time that did not count.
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
    /// This process was suspended, and so presumably was the job.
    frozen: Duration,
    /// This process ran, and one of the job's was stopped.
    stopped: Duration,
    /// Before the present window.
    starved: Duration,
    window: Window,
}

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

    /// Says why the job must end, once it must. It is to be called every few milliseconds.
    pub fn poll(&mut self) -> Option<Cause> {
        let step = self.sampled.elapsed();
        if step < SAMPLE_PERIOD.min(self.limit) {
            return None;
        }
        self.sampled += step;
        let usage = self.sampler.sample();
        self.advance(step, &usage)
    }

    fn advance(&mut self, step: Duration, usage: &Usage) -> Option<Cause> {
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
        let (starved, patience) =
            (self.lost().starved, self.limit.saturating_mul(MOST_DEADLINES_LOST));
        if self.awake.saturating_sub(starved) > self.limit {
            Some(Cause::Deadline)
        } else {
            (starved > patience || self.stopped > patience.max(LEAST_TIME_STOPPED))
                .then_some(Cause::Stalled)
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
    fn end(mut deadline: Deadline, [running, waiting]: [f64; 2], is_stopped: bool) -> (Cause, u32) {
        let [running, waiting] = [running, waiting].map(|threads| SAMPLE_PERIOD.mul_f64(threads));
        let usage = Usage { running, waiting, is_stopped };
        (1..).find_map(|step| Some((deadline.advance(SAMPLE_PERIOD, &usage)?, step / 4))).unwrap()
    }

    #[test]
    fn a_job_that_sleeps_or_competes_only_with_itself_meets_its_deadline_on_time() {
        for threads in [[0.0, 0.0], [1.0, 0.0], [2.0, 14.0]] {
            assert_eq!(end(ten_seconds_on_two_cpus(), threads, false), (Cause::Deadline, 10));
        }
    }

    #[test]
    fn a_job_with_half_the_cpus_gets_twice_the_time_and_one_with_almost_none_is_given_up() {
        assert_eq!(end(ten_seconds_on_two_cpus(), [1.0, 1.0], false), (Cause::Deadline, 20));
        assert_eq!(end(ten_seconds_on_two_cpus(), [0.02, 4.0], false), (Cause::Stalled, 40));
    }

    #[test]
    fn a_suspension_of_any_length_does_not_count() {
        let mut deadline = ten_seconds_on_two_cpus();
        assert!(!deadline.lost().was_suspended());
        assert_eq!(deadline.advance(Duration::from_secs(86_400), &Usage::default()), None);
        assert!(deadline.lost().was_suspended());
        assert_eq!(end(deadline, [0.0, 0.0], false), (Cause::Deadline, 10));
    }

    #[test]
    fn a_job_that_stays_stopped_is_given_up_and_is_no_hang() {
        assert_eq!(end(ten_seconds_on_two_cpus(), [0.0, 0.0], true), (Cause::Stalled, 120));
    }
}
