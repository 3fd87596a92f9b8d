//! The synthetic topology, written as the files that sysfs would have: one CPU node, and GPUs
//! joined by XGMI.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use crate::{
    config::{self, FIRMWARE_VERSION, XGMI_WEIGHT},
    log,
};

const SYSFS_ROOTS: [&str; 2] =
    ["/sys/devices/virtual/kfd/kfd/topology", "/sys/class/kfd/kfd/topology"];
const PCI_BUSES: &str = "/sys/class/pci_bus/0000:";
const MEMORY_BYTES: u64 = 16 << 30;
const LINK_PCIE: u64 = 2;
const LINK_XGMI: u64 = 11;

/// The folder of topology files. It is written when a runtime first reads it, and removed at exit.
static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
    // The harness names a folder that it removes even after a crash.
    let parent = env::var_os("STREAMGATE_VIRTUAL_FOLDER").map_or_else(env::temp_dir, PathBuf::from);
    let root = parent.join(format!("streamgate-topology-{}-{}", process::id(), crate::now()));
    if let Err(error) = fs::create_dir(&root).and_then(|()| write(&root)) {
        log::exit_unsupported(&format!(
            "running without a folder for its topology: {}: {error}",
            root.display()
        ));
    }
    OWNER.store(process::id(), Ordering::Relaxed);
    // SAFETY: this library is never unloaded.
    unsafe { libc::atexit(at_exit) };
    root
});

/// The process that wrote the files. A forked child inherits the exit handler, and must leave them.
static OWNER: AtomicU32 = AtomicU32::new(0);

extern "C" fn at_exit() {
    if OWNER.load(Ordering::Relaxed) != process::id() {
        return;
    }
    log::report_packets();
    let _ = fs::remove_dir_all(&*ROOT);
}

/// The synthetic file to use for a path in the driver's topology, or `None` for any other path.
pub fn redirect(path: &[u8]) -> Option<PathBuf> {
    let rest = SYSFS_ROOTS.iter().find_map(|root| path.strip_prefix(root.as_bytes()))?;
    Some(OsStr::from_bytes(&[ROOT.as_os_str().as_bytes(), rest].concat()).into())
}

/// The synthetic device folder for a path in a GPU's PCI bus. RCCL walks up from there to find the
/// switches.
pub fn pci_device(path: &[u8]) -> Option<PathBuf> {
    let bus = std::str::from_utf8(path.strip_prefix(PCI_BUSES.as_bytes())?.get(..2)?).ok()?;
    let node =
        (1..=config::gpus()).find(|&node| u32::from_str_radix(bus, 16) == Ok(config::bus(node)))?;
    Some(ROOT.join(pci_path(node)))
}

fn pci_path(node: u32) -> String {
    format!("pci0000:00/0000:00:{node:02x}.0/0000:{:02x}:00.0", config::bus(node))
}

fn write_file(path: PathBuf, text: impl std::fmt::Display) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    fs::write(path, format!("{text}\n"))
}

fn properties(path: PathBuf, values: &[(&str, u64)]) -> io::Result<()> {
    write_file(
        path,
        values.iter().map(|(name, value)| format!("{name} {value}")).collect::<Vec<_>>().join("\n"),
    )
}

fn write(root: &Path) -> io::Result<()> {
    write_file(root.join("generation_id"), 1)?;
    properties(
        root.join("system_properties"),
        &[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
    )?;
    for node in 0..=config::gpus() {
        let (folder, is_gpu) = (root.join(format!("nodes/{node}")), node > 0);
        write_file(folder.join("gpu_id"), if is_gpu { config::gpu_id(node) } else { 0 })?;
        write_file(folder.join("name"), if is_gpu { "ip discovery" } else { "" })?;
        let common = [
            ("mem_banks_count", 1),
            ("io_links_count", config::gpus().into()),
            ("max_engine_clk_ccompute", 2000),
            ("cpu_cores_count", if is_gpu { 0 } else { cpu_count() }),
            ("cpu_core_id_base", 0),
        ];
        // The driver lists the GPU keys for a CPU node too, as zeros, and rocprofiler-sdk reads them.
        let mut own = gpu_properties(node);
        if !is_gpu {
            own.iter_mut().for_each(|(_, value)| *value = 0);
        }
        properties(folder.join("properties"), &[&common[..], &own].concat())?;
        let bank = [
            ("heap_type", is_gpu.into()),
            ("size_in_bytes", MEMORY_BYTES),
            ("flags", 0),
            ("width", 8192),
            ("mem_clk_max", 1300),
        ];
        properties(folder.join("mem_banks/0/properties"), &bank)?;
        fs::create_dir_all(folder.join("caches"))?;
        for (index, other) in (0..=config::gpus()).filter(|&other| other != node).enumerate() {
            properties(folder.join(format!("io_links/{index}/properties")), &link(node, other))?;
        }
        if is_gpu {
            write_caches(&folder, node)?;
            write_pci(&root.join(pci_path(node)))?;
        }
    }
    Ok(())
}

fn cpu_count() -> u64 {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as u64
}

fn first_simd(node: u32) -> u64 {
    0x8000_0000 + u64::from(node) * 4096
}

fn gpu_properties(node: u32) -> Vec<(&'static str, u64)> {
    /// The capability bits for a doorbell of type 2, address watch points, and memory with error
    /// correction.
    const CAPABILITY: u64 = 0x0400_2280;
    let chip = config::chip();
    vec![
        ("gfx_target_version", chip.target_version.into()),
        ("vendor_id", 0x1002),
        ("device_id", chip.pci_id.into()),
        ("domain", 0),
        ("location_id", (config::bus(node) << 8).into()),
        ("drm_render_minor", (127 + node).into()),
        ("unique_id", config::gpu_id(node).into()),
        ("hive_id", 1),
        ("capability", CAPABILITY),
        ("fw_version", FIRMWARE_VERSION.into()),
        ("sdma_fw_version", 24),
        ("num_xcc", chip.dies.into()),
        ("simd_id_base", first_simd(node)),
        ("simd_count", 1216),
        ("simd_per_cu", 4),
        ("array_count", 32),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", 10),
        ("max_waves_per_simd", 8),
        ("max_slots_scratch_cu", 32),
        ("wave_front_size", 64),
        ("lds_size_in_kb", chip.lds_kib.into()),
        ("gds_size_in_kb", 0),
        ("num_gws", 0),
        // The room for a queue's preempted waves, in each die. Nothing is preempted here, and without
        // these keys the runtime would map 180 MB for each queue.
        ("cwsr_size", 8192),
        ("ctl_stack_size", 4096),
        ("local_mem_size", 0),
        ("caches_count", 2),
        ("num_cp_queues", 24),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("max_engine_clk_fcompute", 2100),
    ]
}

fn link(from: u32, to: u32) -> [(&'static str, u64); 12] {
    let (kind, weight) =
        if from > 0 && to > 0 { (LINK_XGMI, XGMI_WEIGHT.into()) } else { (LINK_PCIE, 20) };
    let ends = [("node_from", from.into()), ("node_to", to.into())];
    [
        ("type", kind),
        ("version_major", 0),
        ("version_minor", 0),
        ends[0],
        ends[1],
        ("weight", weight),
        ("min_latency", 0),
        ("max_latency", 0),
        ("min_bandwidth", 64000),
        ("max_bandwidth", 64000),
        ("recommended_transfer_size", 0),
        ("flags", 1),
    ]
}

fn write_caches(folder: &Path, node: u32) -> io::Result<()> {
    /// The type bits of a data cache that belongs to a compute unit.
    const KIND: u64 = 9;
    [(1, 32), (2, 4096)].into_iter().try_for_each(|(level, kib)| {
        let values = [
            ("processor_id_low", first_simd(node)),
            ("level", level),
            ("size", kib),
            ("cache_line_size", 128),
            ("cache_lines_per_tag", 1),
            ("association", 16),
            ("latency", 0),
            ("type", KIND),
            ("sibling_map", 1),
        ];
        properties(folder.join(format!("caches/{}/properties", level - 1)), &values)
    })
}

/// Writes the PCI files of a device and of the bridge above it.
fn write_pci(device: &Path) -> io::Result<()> {
    let id = format!("{:#x}", config::chip().pci_id);
    let files = [
        ("class", "0x120000"),
        ("vendor", "0x1002"),
        ("device", &id),
        ("subsystem_vendor", "0x1002"),
        ("subsystem_device", "0x0"),
        ("max_link_speed", "32.0 GT/s PCIe"),
        ("max_link_width", "16"),
        ("numa_node", "0"),
    ];
    device.ancestors().take(2).try_for_each(|folder| {
        files.iter().try_for_each(|(name, text)| write_file(folder.join(name), text))
    })
}
