//! Reads a kernel descriptor, and gives each wave the registers that it starts with.
//!
//! LLVM's `AMDGPUUsage` specifies both, under "Kernel Descriptor" and "Initial Kernel Execution State".

use crate::{
    address_space::AddressSpace,
    lanes::{LANES, Row},
    operand::{BUFFER_ADDS_LANE, EXEC},
    polling::Polling,
    stop::Cause,
    wave::{MODE_ROUNDING, State, Wave},
};

/// A kernel whose arguments are preloaded starts with code for firmware that cannot preload them.
const PRELOAD_PROLOGUE_BYTES: u64 = 256;
/// The units in which the hardware allocates a workgroup's LDS and a work-item's scratch memory.
const LDS_UNIT_BYTES: usize = 512;
const SCRATCH_UNIT_BYTES: usize = 16;
/// The most that any of the chips can give.
const MOST_WORK_ITEMS: u64 = 1024;
const MOST_LDS_BYTES: u32 = 160 << 10;
const MOST_SCRATCH_BYTES: u32 = 128 << 10;

/// One launch of a kernel, as an AQL dispatch packet describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch {
    /// The address of the kernel descriptor.
    pub descriptor: u64,
    /// The address of the arguments, with the hidden ones.
    pub arguments: u64,
    /// The size of the grid in work-items. The last workgroup on an axis can be partial.
    pub grid: [u32; 3],
    /// The size of a workgroup in work-items.
    pub workgroup: [u16; 3],
    /// A workgroup's static and dynamic LDS together. The descriptor's size applies if it is larger.
    pub lds_bytes: u32,
    /// A work-item's scratch memory. The descriptor's size applies if it is larger.
    pub scratch_bytes: u32,
    /// The address of the dispatch packet, from which a kernel can read its sizes.
    pub packet: u64,
    /// The address of the queue.
    pub queue: u64,
    /// The packet's index in its queue.
    pub index: u64,
}

/// What all waves of a launch start with.
pub struct Setup {
    pub entry: u64,
    pub lds_bytes: usize,
    /// The number of workgroups on each axis.
    pub workgroups: [u32; 3],
    launch: Launch,
    scratch_words: usize,
    mode: u32,
    user_registers: Vec<u32>,
    /// The descriptor's `COMPUTE_PGM_RSRC2`, which selects the registers after the user registers.
    resources: u32,
}

impl Setup {
    pub fn new(launch: &Launch, memory: &mut AddressSpace<'_>) -> Result<Self, Cause> {
        let mut descriptor = [0; 16];
        memory.read(launch.descriptor, &mut descriptor)?;
        let [
            lds_bytes,
            scratch_bytes,
            _,
            _,
            entry_low,
            entry_high,
            ..,
            modes,
            resources,
            enabled,
            _,
        ] = descriptor;
        let (lds_bytes, scratch_bytes) =
            (lds_bytes.max(launch.lds_bytes), scratch_bytes.max(launch.scratch_bytes));
        let work_items: u64 = launch.workgroup.iter().map(|&size| u64::from(size)).product();
        let mode = modes >> 12 & 0xff | (modes >> 21 & 1) << 8 | (modes >> 23 & 1) << 9;
        if !(1..=MOST_WORK_ITEMS).contains(&work_items)
            || lds_bytes > MOST_LDS_BYTES
            || scratch_bytes > MOST_SCRATCH_BYTES
            || mode & MODE_ROUNDING != 0
        {
            return Err(Cause::Unsupported);
        }

        let pair = |value: u64| vec![value as u32, (value >> 32) as u32];
        // Each wave has scratch memory of its own, so its base is zero wherever one is asked for.
        let offered = [
            vec![0, 0, u32::MAX, BUFFER_ADDS_LANE],
            pair(launch.packet),
            pair(launch.queue),
            pair(launch.arguments),
            pair(launch.index),
            pair(0),
            vec![scratch_bytes],
        ];
        let chosen = offered.into_iter().zip(0..).filter(|(_, bit)| enabled >> bit & 1 == 1);
        let mut user_registers: Vec<_> = chosen.flat_map(|(words, _)| words).collect();
        let mut entry =
            launch.descriptor.wrapping_add(u64::from(entry_high) << 32 | u64::from(entry_low));
        let mut preloaded = vec![0; (enabled >> 16 & 0x7f) as usize];
        if !preloaded.is_empty() {
            memory.read(
                launch.arguments.wrapping_add(4 * u64::from(enabled >> 23)),
                &mut preloaded,
            )?;
            user_registers.extend(preloaded);
            entry = entry.wrapping_add(PRELOAD_PROLOGUE_BYTES);
        }
        user_registers.resize((resources >> 1 & 31) as usize, 0);

        Ok(Self {
            entry,
            lds_bytes: (lds_bytes as usize).next_multiple_of(LDS_UNIT_BYTES),
            workgroups: [0, 1, 2]
                .map(|axis| launch.grid[axis].div_ceil(launch.workgroup[axis].into())),
            launch: *launch,
            scratch_words: (scratch_bytes as usize).next_multiple_of(SCRATCH_UNIT_BYTES) / 4,
            mode,
            user_registers,
            resources,
        })
    }

    fn size_of(&self, workgroup: [u32; 3]) -> [u32; 3] {
        let full = self.launch.workgroup.map(u32::from);
        [0, 1, 2].map(|axis| full[axis].min(self.launch.grid[axis] - workgroup[axis] * full[axis]))
    }

    pub fn waves_in(&self, workgroup: [u32; 3]) -> u32 {
        self.size_of(workgroup).iter().product::<u32>().div_ceil(LANES as u32)
    }

    /// Makes `wave` the wave with this index in its workgroup. As on a GPU, the other registers and
    /// scratch memory keep what an earlier wave left there.
    pub fn start(&self, wave: &mut Wave, workgroup: [u32; 3], index: u32) {
        (wave.pc, wave.state, wave.mode) = (self.entry, State::Ready, self.mode);
        wave.polling = Polling::default();
        wave.scratch.resize(self.scratch_words, Row::ZERO);

        let [x, y, z] = workgroup;
        let information = u32::from(index == 0) << 31 | index << 6 | self.waves_in(workgroup);
        let system = [(7, x), (8, y), (9, z), (10, information), (0, 0)];
        let enabled = system.into_iter().filter(|(bit, _)| self.resources >> bit & 1 == 1);
        let values = self.user_registers.iter().copied().chain(enabled.map(|(_, value)| value));
        wave.scalars.iter_mut().zip(values).for_each(|(register, value)| *register = value);

        let ([width, height, depth], first) = (self.size_of(workgroup), index * LANES as u32);
        let lanes = (width * height * depth - first).min(LANES as u32);
        wave.set_pair(EXEC, u64::MAX >> (LANES as u32 - lanes));
        // The first register holds the work-item's three ids, in ten bits each.
        let (mut x, mut y, mut z) = (first % width, first / width % height, first / width / height);
        for ids in wave.rows[0].iter_mut() {
            *ids = x | y << 10 | z << 20;
            x += 1;
            if x == width {
                (x, y, z) = if y + 1 == height { (0, 0, z + 1) } else { (0, y + 1, z) };
            }
        }
    }
}
