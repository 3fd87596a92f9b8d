//! Checks the kernel driver: its device nodes, the GPUs behind them, and its settings.
//!
//! Paths start from a root, so that tests can use a folder as the machine.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use nix::{errno::Errno, unistd::Group};

use streamgate_reports::counted;

use super::finding::Finding;
use crate::target::CHIPS;

pub const TOPOLOGY: &str = "sys/class/kfd/kfd/topology/nodes";
pub const PARAMETERS: &str = "sys/module/amdgpu/parameters";
pub const NUMA_BALANCING: &str = "proc/sys/kernel/numa_balancing";

/// Opens the device node, since a container's or Slurm's device filter does not show in the permissions.
pub fn open(node: &Path) -> Result<String, String> {
    match File::options().read(true).write(true).open(node) {
        Ok(_) => Ok(format!("{} opens", node.display())),
        Err(error) => {
            Err(format!("cannot open {}: {error}; {}", node.display(), remedy(node, &error)))
        }
    }
}

fn remedy(node: &Path, error: &io::Error) -> String {
    let group = || {
        let id = fs::metadata(node).ok()?.gid();
        Some(Group::from_gid(id.into()).ok().flatten().map_or(id.to_string(), |group| group.name))
    };
    match (error.raw_os_error().map(Errno::from_raw), group()) {
        (Some(Errno::EACCES), Some(group)) => {
            format!("join its group, {group}, and log in again; for a container, add --group-add {group}")
        }
        (Some(Errno::EPERM), _) => "ask the scheduler for a GPU, or give the container the device with --device".into(),
        _ => "load the driver, or give the container the device with --device; --target sim needs no GPU".into(),
    }
}

struct Gpu {
    chip: String,
    render_node: PathBuf,
}

/// The GPUs in the driver's topology. The driver hides the properties of a GPU that a device filter forbids.
fn gpus(root: &Path) -> Vec<Gpu> {
    let gpu = |node: fs::DirEntry| {
        let properties = fs::read_to_string(node.path().join("properties")).ok()?;
        let number = |name: &str| {
            properties.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok())
        };
        let version = number("gfx_target_version ").filter(|&version| version > 0)?;
        Some(Gpu {
            chip: format!("gfx{}{:x}{:x}", version / 10_000, version / 100 % 100, version % 100),
            render_node: root.join(format!("dev/dri/renderD{}", number("drm_render_minor ")?)),
        })
    };
    let mut all: Vec<_> =
        fs::read_dir(root.join(TOPOLOGY)).into_iter().flatten().flatten().filter_map(gpu).collect();
    all.sort_by(|a, b| a.render_node.cmp(&b.render_node));
    all
}

/// Checks AMD's driver. Returns the findings, and how many GPUs the runtime will find before any
/// variable hides some.
pub fn amd(root: &Path) -> (Vec<Finding>, usize) {
    let all = gpus(root);
    let (usable, closed): (Vec<_>, Vec<_>) =
        all.iter().partition(|gpu| open(&gpu.render_node).is_ok());
    let nodes = match closed.first() {
        _ if !usable.is_empty() => Ok(format!(
            "{} of the driver's {} can be opened",
            usable.len(),
            counted(all.len(), "GPU")
        )),
        Some(gpu) => open(&gpu.render_node),
        None => Err(
            "the driver shows no GPU; ask the scheduler for one, or give the container /dev/dri"
                .into(),
        ),
    };
    let mut findings = vec![
        Finding::new("driver", open(&root.join("dev/kfd"))),
        Finding::new("render nodes", nodes),
    ];
    if let Some(other) = usable.iter().find(|gpu| !CHIPS.contains(&gpu.chip.as_str())) {
        let text = format!(
            "one GPU is a {}, and the kernels are built for {}",
            other.chip,
            CHIPS.join(", ")
        );
        findings.push(Finding::warning("chips", text + "; ROCR_VISIBLE_DEVICES must hide it"));
    }
    let is_set = |file: &str, value| {
        fs::read_to_string(root.join(file)).is_ok_and(|text| text.trim() == value)
    };
    if is_set(&format!("{PARAMETERS}/cwsr_enable"), "0") {
        let text = "amdgpu has cwsr_enable=0, so it cannot preempt a spinning kernel, and a hold may hang the GPU; load it with the default";
        findings.push(Finding::new("preemption", Err(text.into())));
    }
    if is_set(NUMA_BALANCING, "1") {
        let text = "moving a page that a GPU has mapped stalls all of a rank's queues, which disturbs times; set kernel.numa_balancing=0";
        findings.push(Finding::warning("NUMA balancing", text.into()));
    }
    (findings, usable.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(files: &[(&str, &str)]) -> (String, usize) {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name.replace("NODE", TOPOLOGY));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let (findings, count) = amd(root.path());
        (findings.iter().map(Finding::to_string).collect(), count)
    }

    const HEALTHY: [(&str, &str); 7] = [
        ("dev/kfd", ""),
        ("dev/dri/renderD128", ""),
        ("NODE/0/properties", "gfx_target_version 0\ndrm_render_minor 0\n"),
        ("NODE/1/properties", "gfx_target_version 90010\ndrm_render_minor 128\n"),
        ("NODE/2/properties", "gfx_target_version 110003\ndrm_render_minor 136\n"),
        ("sys/module/amdgpu/parameters/cwsr_enable", "1\n"),
        (NUMA_BALANCING, "0\n"),
    ];

    #[test]
    fn a_machine_that_grants_some_of_its_gpus_is_healthy() {
        let (text, count) = report(&HEALTHY);
        assert!(count == 1 && text.lines().all(|line| line.starts_with("ok")), "{text}");
    }

    #[test]
    fn each_fault_of_the_driver_is_named() {
        let with = |file| [&HEALTHY[..], &[file]].concat();
        for (files, words) in [
            (HEALTHY[1..].into(), "PROBLEM  driver"),
            ([&HEALTHY[..1], &HEALTHY[2..]].concat(), "renderD128: No such file"),
            (HEALTHY[..3].into(), "the driver shows no GPU"),
            (with(("dev/dri/renderD136", "")), "one GPU is a gfx1103"),
            (with((HEALTHY[5].0, "0\n")), "PROBLEM  preemption"),
            (with((NUMA_BALANCING, "1\n")), "warning  NUMA"),
        ] {
            assert!(report(&files).0.contains(words), "{words}");
        }
    }

    #[test]
    fn a_group_and_a_device_filter_have_different_remedies() {
        let remedy = |errno: Errno| remedy("/".as_ref(), &errno.into());
        assert!(
            remedy(Errno::EACCES).contains("join its group")
                && remedy(Errno::EPERM).contains("scheduler")
        );
    }
}
