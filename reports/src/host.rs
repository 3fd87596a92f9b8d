//! Keeps the list of a run's hosts, and describes each in a sentence.

use std::{fmt, time::Duration};

use crate::{Host, Results, view::distinct};

impl Results {
    /// Adds a host, or adds its time to that of the same machine with the same driver and kind of GPU.
    pub fn add_host(&mut self, new: Host) {
        let is_same = |old: &&mut Host| {
            let has_same_gpus = old.driver == new.driver && old.gpus.first() == new.gpus.first();
            old.name == new.name && (has_same_gpus || old.gpus.is_empty() || new.gpus.is_empty())
        };
        let Some(old) = self.hosts.iter_mut().rev().find(is_same) else {
            return self.hosts.push(new);
        };
        old.seconds = ((old.seconds + new.seconds) * 1e3).round() / 1e3;
        if new.gpus.len() > old.gpus.len() {
            (old.gpus, old.driver) = (new.gpus, new.driver);
        }
    }
}

/// The facts in one sentence, such as `Host n1: 8 x MI300X, driver amdgpu 6.12.12, duration 3m 5s.`
impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |kind| self.gpus.iter().filter(|&gpu| gpu == kind).count();
        let mut facts: Vec<_> = distinct(&self.gpus)
            .into_iter()
            .map(|kind| format!("{} x {kind}", count(kind)))
            .collect();
        if !self.gpus.is_empty() {
            facts.push(format!("driver {}", self.driver.as_deref().unwrap_or("unknown")));
        }
        match self.seconds {
            ..=0.0 if !facts.is_empty() => {}
            ..60.0 => facts.push(format!("duration {:.1} s", self.seconds)),
            seconds => {
                let time = humantime::format_duration(Duration::from_secs(seconds.round() as u64));
                facts.push(format!("duration {time}"));
            }
        }
        write!(f, "Host {}: {}.", self.name, facts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_listed_once_unless_its_driver_changes() {
        let host = |name: &str, gpus, driver: Option<&str>, seconds| Host {
            name: name.into(),
            gpus: vec!["MI300X".into(); gpus],
            driver: driver.map(Into::into),
            seconds,
        };
        let mut results = Results::default();
        for host in [
            host("login", 0, None, 0.25),
            host("n1", 0, None, 100.0),
            host("n1", 8, Some("amdgpu 6.12"), 0.0),
            host("n1", 2, Some("amdgpu 6.12"), 85.0),
            host("n1", 8, Some("amdgpu 6.14"), 0.0),
            host("n2", 1, None, 0.0),
            host("login", 0, None, 1.25),
        ] {
            results.add_host(host);
        }
        assert_eq!(
            results.hosts.iter().map(Host::to_string).collect::<Vec<_>>(),
            [
                "Host login: duration 1.5 s.",
                "Host n1: 8 x MI300X, driver amdgpu 6.12, duration 3m 5s.",
                "Host n1: 8 x MI300X, driver amdgpu 6.14.",
                "Host n2: 1 x MI300X, driver unknown."
            ]
        );
    }
}
