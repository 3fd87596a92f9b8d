//! Logs where a long-running kernel is, so that a hang can be explained after its process is killed.

use std::{
    process,
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use streamgate_interpreter::{LDS_APERTURE, WaveReport};

use crate::log;

/// A kernel is first looked at after this long, and then as often.
const INTERVAL: Duration = Duration::from_millis(500);
/// The most polled addresses that one line names.
const MOST_NAMED: usize = 2;

/// The log's entry for one dispatch. It is withdrawn when this is dropped.
pub struct StuckReport<'a> {
    kernel: &'a str,
    looked_at: Instant,
    /// The entry's id and its last text, once it has been written.
    written: Option<(String, String)>,
}

impl<'a> StuckReport<'a> {
    pub fn new(kernel: &'a str) -> Self {
        Self { kernel, looked_at: Instant::now(), written: None }
    }

    pub fn update(&mut self, waves: impl FnOnce() -> Vec<WaveReport>) {
        static IDS: AtomicU64 = AtomicU64::new(0);
        if self.looked_at.elapsed() < INTERVAL {
            return;
        }
        self.looked_at = Instant::now();
        let text = format!("the kernel {} {}", self.kernel, describe(&waves()));
        let new_id = || format!("{}.{}", process::id(), IDS.fetch_add(1, Ordering::Relaxed));
        let (id, last) = self.written.get_or_insert_with(|| (new_id(), String::new()));
        if *last != text {
            log::write("running", &format!("{id} {text}"));
            *last = text;
        }
    }
}

impl Drop for StuckReport<'_> {
    fn drop(&mut self) {
        if let Some((id, _)) = &self.written {
            log::write("ended", id);
        }
    }
}

/// Says what the waves poll. Global addresses come first, since a wave that polls LDS waits for one
/// of the others.
fn describe(waves: &[WaveReport]) -> String {
    let mut polls: Vec<_> = waves.iter().filter_map(|wave| Some((wave.polled?, wave))).collect();
    polls.sort_by_key(|&(address, _)| address);
    polls.dedup_by_key(|(address, _)| *address);
    let named = polls.iter().take(MOST_NAMED).map(|(address, wave)| {
        let place = match address.checked_sub(LDS_APERTURE) {
            Some(offset) => format!("LDS offset {offset:#x}"),
            None => format!("{address:#x}"),
        };
        format!("{place} with `{}` at {:#x}", wave.instruction, wave.pc)
    });
    let named = named.collect::<Vec<_>>().join(" and ");
    match polls.len() {
        0 => "is still running, and polls nothing".into(),
        1..=MOST_NAMED => format!("polls {named}"),
        count => format!("polls {named}, and {} more", count - MOST_NAMED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wave(polled: Option<u64>) -> WaveReport {
        WaveReport {
            workgroup: [0; 3],
            pc: 0x40,
            instruction: "load".into(),
            polled,
            is_at_barrier: false,
        }
    }

    #[test]
    fn each_polled_address_is_named_once_with_global_ones_first() {
        let of = |polled: &[_]| describe(&polled.iter().copied().map(wave).collect::<Vec<_>>());
        assert_eq!(of(&[None]), "is still running, and polls nothing");
        assert_eq!(
            of(&[Some(LDS_APERTURE + 8), Some(0x100), None, Some(0x100)]),
            "polls 0x100 with `load` at 0x40 and LDS offset 0x8 with `load` at 0x40"
        );
        assert!(of(&[Some(1), Some(2), Some(3)]).ends_with("0x2 with `load` at 0x40, and 1 more"));
    }
}
