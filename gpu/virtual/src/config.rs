//! The number and the model of the GPUs that the virtual device presents, and how it runs kernels.

use std::{env, sync::LazyLock};

use streamgate_interpreter::Chip as InstructionSet;

use crate::log;

pub const MAX_GPUS: u32 = 8;
pub const FIRMWARE_VERSION: u32 = 177;
pub const XGMI_WEIGHT: u32 = 15;

pub struct Chip {
    pub name: &'static str,
    pub instruction_set: InstructionSet,
    pub target_version: u32,
    pub pci_id: u32,
    pub dies: u32,
    pub lds_kib: u32,
}

const CHIPS: [Chip; 3] = [
    Chip {
        name: "gfx90a",
        instruction_set: InstructionSet::Gfx90a,
        target_version: 90010,
        pci_id: 0x740f,
        dies: 1,
        lds_kib: 64,
    },
    Chip {
        name: "gfx942",
        instruction_set: InstructionSet::Gfx942,
        target_version: 90402,
        pci_id: 0x74a1,
        dies: 8,
        lds_kib: 64,
    },
    Chip {
        name: "gfx950",
        instruction_set: InstructionSet::Gfx950,
        target_version: 90500,
        pci_id: 0x75a0,
        dies: 8,
        lds_kib: 160,
    },
];

pub fn gpus() -> u32 {
    static GPUS: LazyLock<u32> = LazyLock::new(|| {
        let text = env::var("STREAMGATE_VIRTUAL_GPUS").unwrap_or("4".into());
        let count = text.parse().ok().filter(|count| (1..=MAX_GPUS).contains(count));
        count.unwrap_or_else(|| {
            log::exit_unsupported(&format!(
                "STREAMGATE_VIRTUAL_GPUS={text}; it presents 1 to {MAX_GPUS}"
            ))
        })
    });
    *GPUS
}

pub fn chip() -> &'static Chip {
    let name = env::var("STREAMGATE_VIRTUAL_CHIP").unwrap_or("gfx942".into());
    let chip = CHIPS.iter().find(|chip| chip.name == name);
    chip.unwrap_or_else(|| {
        log::exit_unsupported(&format!(
            "STREAMGATE_VIRTUAL_CHIP={name}; it presents gfx90a, gfx942 or gfx950"
        ))
    })
}

/// Which kernels are interpreted. The runtime's own copy and fill kernels always are.
#[derive(Clone, Copy, PartialEq)]
pub enum Kernels {
    /// All but streamgate's own, which run as their host builds.
    Auto,
    Execute,
    /// No others. streamgate's own run as their host builds, and the rest are skipped.
    Skip,
}

pub fn kernels() -> Kernels {
    static KERNELS: LazyLock<Kernels> = LazyLock::new(|| {
        match env::var("STREAMGATE_VIRTUAL_KERNELS").as_deref().unwrap_or("auto") {
            "auto" => Kernels::Auto,
            "execute" => Kernels::Execute,
            "skip" => Kernels::Skip,
            other => log::exit_unsupported(&format!(
                "STREAMGATE_VIRTUAL_KERNELS={other}; it is auto, execute or skip"
            )),
        }
    });
    *KERNELS
}

/// The driver's id for the GPU at this topology node. Node 0 is the CPU.
pub fn gpu_id(node: u32) -> u32 {
    1000 + node
}

/// The PCI bus of the GPU at this node.
pub fn bus(node: u32) -> u32 {
    node << 4
}
