//! Schedules the waves of one kernel on the calling thread.
//!
//! Workgroups normally run one after another. While one does not finish, more are started beside it,
//! since it may be waiting for them.

use std::arch::{asm, is_x86_feature_detected};

use crate::{
    accesses::Accesses,
    address_space::AddressSpace,
    chip::Chip,
    code::{self, Code},
    device::Device,
    execute,
    launch::{Launch, Setup},
    polling::Wait,
    stop::Stop,
    text,
    wave::{State, Wave},
};

/// The most instructions in one turn of a wave, and about the most in one call of `advance`.
const TURN_INSTRUCTIONS: usize = 20_000;
const CALL_INSTRUCTIONS: usize = 100_000;
/// Another workgroup is started after this many rounds in which none has finished, even if some
/// waves seem to work.
const PATIENT_ROUNDS: u32 = 16;
/// An MI300X holds this many waves at once: 32 on each of 304 compute units.
const MOST_RESIDENT_WAVES: usize = 9728;
const MOST_SPARE_WAVES: usize = 32;

/// Runs kernels one at a time, and keeps their decoded code.
pub struct Interpreter {
    code: Code,
    #[expect(clippy::vec_box, reason = "waves are large, and move between vectors")]
    spare_waves: Vec<Box<Wave>>,
}

/// A kernel that has been started.
pub struct Dispatch<'a> {
    interpreter: &'a mut Interpreter,
    setup: Setup,
    /// The id of the next workgroup to start.
    next: Option<[u32; 3]>,
    resident: Vec<Workgroup>,
    /// In a round, each resident workgroup runs once.
    round: Round,
    rounds_since_start: u32,
    /// If this is set before the kernel runs, it gets the kernel's accesses to global memory.
    pub accesses: Option<Box<Accesses>>,
}

struct Workgroup {
    id: [u32; 3],
    #[expect(clippy::vec_box, reason = "waves are large, and move between vectors")]
    waves: Vec<Box<Wave>>,
    lds: Vec<u64>,
}

#[derive(Default)]
struct Round {
    /// The index of the resident workgroup that runs next.
    position: usize,
    has_progressed: bool,
    wait: Wait,
}

/// What a kernel did in one call of [`Dispatch::advance`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Every wave has ended.
    Finished,
    /// There is more to do.
    Working,
    /// Every wave polls or is at a barrier, and only the host, another kernel or time can end that.
    Waiting,
}

/// Where a wave is that has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct WaveReport {
    /// The id of the wave's workgroup.
    pub workgroup: [u32; 3],
    /// The address of the load with which the wave polls, or else of its next instruction.
    pub pc: u64,
    /// The text of that instruction.
    pub instruction: String,
    /// The flat address that the wave's first active lane polls.
    pub polled: Option<u64>,
    /// Whether the wave waits at `s_barrier`.
    pub is_at_barrier: bool,
}

impl Interpreter {
    /// Returns `None` if this CPU lacks AVX2, FMA or F16C.
    pub fn new(chip: Chip) -> Option<Self> {
        let is_able = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("f16c");
        is_able.then(|| Self { code: Code::new(chip), spare_waves: Vec::new() })
    }

    /// Reads the kernel's descriptor. No instruction runs yet.
    pub fn start(&mut self, launch: &Launch, device: &dyn Device) -> Result<Dispatch<'_>, Stop> {
        let setup = Setup::new(launch, &mut AddressSpace::new(device)).map_err(|cause| {
            let Launch { workgroup, lds_bytes, scratch_bytes, .. } = launch;
            let instruction = format!(
                "launch with workgroups of {workgroup:?}, {lds_bytes} bytes of LDS and {scratch_bytes} of scratch"
            );
            Stop { cause, instruction, pc: launch.descriptor }
        })?;
        self.code.begin_dispatch();
        Ok(Dispatch {
            interpreter: self,
            next: (!setup.workgroups.contains(&0)).then_some([0; 3]),
            setup,
            resident: Vec::new(),
            round: Round::default(),
            rounds_since_start: 0,
            accesses: None,
        })
    }
}

/// Gives the thread IEEE arithmetic. A library that was linked with `-ffast-math` makes all threads
/// of its process flush subnormal numbers.
fn reset_float_mode() {
    const DEFAULT_MXCSR: u32 = 0x1f80;
    // SAFETY: this is the mode that Rust code assumes.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &DEFAULT_MXCSR, options(nostack, readonly)) };
}

impl Dispatch<'_> {
    /// The address of the kernel's first instruction.
    pub fn entry(&self) -> u64 {
        self.setup.entry
    }

    /// Runs the kernel for a few milliseconds at most. The thread's floating-point mode is reset.
    pub fn advance(&mut self, device: &dyn Device) -> Result<Progress, Stop> {
        reset_float_mode();
        let mut memory = AddressSpace::new(device);
        memory.accesses = self.accesses.take();
        let progress = self.advance_in(&mut memory);
        self.accesses = memory.accesses;
        progress
    }

    fn advance_in(&mut self, memory: &mut AddressSpace<'_>) -> Result<Progress, Stop> {
        let (mut count, mut has_worked) = (0, false);
        while count < CALL_INSTRUCTIONS {
            if self.resident.is_empty() && !self.start_workgroup() {
                return Ok(Progress::Finished);
            }
            if self.round.position < self.resident.len() {
                count += self.run_workgroup(memory)?;
                continue;
            }
            let round = std::mem::take(&mut self.round);
            self.rounds_since_start = self.rounds_since_start.saturating_add(1);
            let is_idle = !round.has_progressed;
            has_worked |= !is_idle;
            if (is_idle || self.rounds_since_start > PATIENT_ROUNDS) && self.start_workgroup() {
                continue;
            }
            if is_idle && round.wait == Wait::Outside {
                return Ok(if has_worked { Progress::Working } else { Progress::Waiting });
            }
        }
        Ok(Progress::Working)
    }

    /// Starts the next workgroup, if there is one and it has room.
    fn start_workgroup(&mut self) -> bool {
        let Some(id @ [x, y, z]) = self.next else { return false };
        let count = self.setup.waves_in(id);
        if (self.resident.len() + 1) * count as usize > MOST_RESIDENT_WAVES {
            return false;
        }
        let wave = |index| {
            let mut wave = self.interpreter.spare_waves.pop().unwrap_or_else(Wave::new);
            self.setup.start(&mut wave, id, index);
            wave
        };
        let waves = (0..count).map(wave).collect();
        self.resident.push(Workgroup { id, waves, lds: vec![0; self.setup.lds_bytes / 8] });
        let [width, height, depth] = self.setup.workgroups;
        let later = [
            ([x + 1, y, z], x + 1 < width),
            ([0, y + 1, z], y + 1 < height),
            ([0, 0, z + 1], z + 1 < depth),
        ];
        self.next = later.into_iter().find_map(|(id, exists)| exists.then_some(id));
        self.rounds_since_start = 0;
        true
    }

    /// Gives each ready wave of the round's next workgroup a turn. Returns the instructions run.
    fn run_workgroup(&mut self, memory: &mut AddressSpace<'_>) -> Result<usize, Stop> {
        let (workgroup, mut count) = (&mut self.resident[self.round.position], 0);
        // SAFETY: only this workgroup's waves use the space until this function is called again.
        unsafe { memory.set_lds(&mut workgroup.lds) };
        for wave in workgroup.waves.iter_mut().filter(|wave| wave.state == State::Ready) {
            (wave.polling.has_progressed, wave.polling.wait) = (false, Wait::Nothing);
            // SAFETY: an interpreter exists only if the CPU has the features.
            count += unsafe {
                execute::turn(wave, &mut self.interpreter.code, memory, TURN_INSTRUCTIONS)
            }?;
            self.round.has_progressed |= wave.polling.has_progressed;
            self.round.wait = self.round.wait.max(wave.polling.wait);
        }
        let is_any = |state| workgroup.waves.iter().any(|wave| wave.state == state);
        if !is_any(State::Ready) && !is_any(State::AtBarrier) {
            let spare = &mut self.interpreter.spare_waves;
            spare.extend(self.resident.remove(self.round.position).waves);
            spare.truncate(MOST_SPARE_WAVES);
            self.rounds_since_start = 0;
            return Ok(count);
        }
        if !is_any(State::Ready) {
            let waiting = workgroup.waves.iter_mut().filter(|wave| wave.state == State::AtBarrier);
            waiting.for_each(|wave| wave.state = State::Ready);
        }
        self.round.position += 1;
        Ok(count)
    }

    /// Reports on each wave that has started and not ended.
    pub fn waves(&self, device: &dyn Device) -> Vec<WaveReport> {
        let (chip, mut memory) = (self.interpreter.code.chip, AddressSpace::new(device));
        let mut reports = Vec::new();
        for workgroup in &self.resident {
            for wave in workgroup.waves.iter().filter(|wave| wave.state != State::Ended) {
                let is_at_barrier = wave.state == State::AtBarrier;
                let polled = wave.polling.polled().filter(|_| !is_at_barrier);
                let pc = polled.map_or(wave.pc, |(pc, _)| pc);
                let instruction = code::fetch(chip, pc, &mut memory).map_or_else(
                    |stop| stop.instruction,
                    |(decoded, _)| text::instruction(chip, &decoded),
                );
                let polled = polled.map(|(_, address)| address);
                reports.push(WaveReport {
                    workgroup: workgroup.id,
                    pc,
                    instruction,
                    polled,
                    is_at_barrier,
                });
            }
        }
        reports
    }
}
