//! Runs a job under mpirun or srun.
//!
//! The launcher starts an agent for each process, with none of our preloads. The agent starts the
//! real process from a [`ProcessSpec`] in the job's scratch folder, and writes there how it ended. So
//! everything goes through a folder that all nodes share, and no port is opened.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use nix::sys::{prctl::set_pdeathsig, signal::Signal};
use streamgate_workloads::LOCAL_INDEX;

use super::{
    deadline::{Deadline, LostTime},
    ipc,
    log::{logged, quote_last_line},
    node::{JobConfig, JobResult, ProcessSpec},
    processes::{
        EndReason, KILL_GRACE, ProcessEnd, ProcessGroups, REPORT_GRACE, SignalNumber, stop_flag,
    },
};
use crate::options::{LauncherKind, LauncherOptions};

/// The polling interval. It is long, since each poll goes to a shared file system.
const POLL: Duration = Duration::from_millis(20);
const STOP: &str = "stop";
const CONFIG: &str = "config";

fn file(scratch: &Path, process: u32, kind: &str) -> PathBuf {
    scratch.join(format!("{process}.{kind}"))
}

fn result(scratch: &Path, process: u32) -> Option<JobResult> {
    ipc::read(&file(scratch, process, "result")).ok()
}

/// The host name of each process's node, once every agent has written its own.
fn nodes(config: &JobConfig) -> Option<Vec<String>> {
    (0..config.processes)
        .map(|process| ipc::read(&file(&config.scratch, process, "node")).ok())
        .collect()
}

/// Whether the user has told Open MPI where to put the ranks.
fn is_placed_by_user(arguments: &[String]) -> bool {
    const FLAGS: [&str; 12] = [
        "map-by",
        "N",
        "npernode",
        "pernode",
        "npersocket",
        "ppr",
        "bynode",
        "byslot",
        "bycore",
        "rf",
        "rankfile",
        "rmaps_base_mapping_policy",
    ];
    let flag = |word: &String| word.trim_start_matches('-').split('=').next().map(String::from);
    arguments.iter().filter_map(flag).any(|flag| FLAGS.contains(&&*flag))
        || env::var_os("OMPI_MCA_rmaps_base_mapping_policy").is_some()
}

fn command_line(options: &LauncherOptions, config: &JobConfig) -> io::Result<Vec<OsString>> {
    let (count, users) = (config.processes, &options.arguments);
    let (ours, placement) = match options.kind {
        LauncherKind::Srun => (
            format!("srun --ntasks={count} --overcommit --mpi=none --cpu-bind=none"),
            (config.needs_one_node || count == 1).then(|| "--nodes=1".into()),
        ),
        _ => {
            // By default, Open MPI fills the first node before it uses a second.
            let mapping =
                if config.needs_one_node { format!("ppr:{count}:node") } else { "node".into() };
            (
                format!("mpirun -n {count} --oversubscribe --bind-to none"),
                (!is_placed_by_user(users)).then(|| format!("--map-by {mapping}")),
            )
        }
    };
    let argv = ours
        .split(' ')
        .chain(users.iter().map(String::as_str))
        .chain(placement.iter().flat_map(|argv| argv.split(' ')));
    let agent = [
        env::current_exe()?.into(),
        "__agent".into(),
        options.kind.to_string().into(),
        config.scratch.clone().into(),
    ];
    Ok(argv.map(Into::into).chain(agent).collect())
}

/// Returns the job's result, and the most processes that one node had.
pub fn run(
    options: &LauncherOptions,
    config: &JobConfig,
    specs: &[ProcessSpec],
    log: &Path,
    interrupted: &AtomicBool,
) -> io::Result<(JobResult, u32)> {
    let scratch = &config.scratch;
    ipc::write(&scratch.join(CONFIG), config)?;
    specs.iter().try_for_each(|spec| ipc::write(&file(scratch, spec.process, "spec"), spec))?;
    let mut group = ProcessGroups::default();
    // SIGKILL would give the launcher no chance to end what it started on other nodes.
    group.spawn(logged(&command_line(options, config)?, log)?, Signal::SIGTERM)?;

    let results = || (0..config.processes).map(|process| result(scratch, process));
    let ends = || results().map(|result| Some(result?.ends[0]));
    // The deadline starts once all agents have started, since time in a scheduler's queue does not
    // count.
    let mut reason = group.wait(interrupted, || {
        thread::sleep(POLL);
        nodes(config).map(|_| EndReason::Ended)
    });
    if reason == EndReason::Ended {
        // The agents enforce the deadline, since only they can see whether a rank could run. This
        // longer deadline is for the case that no agent reports.
        let mut last_resort = Deadline::start(Deadline::longest_wait(config.deadline));
        reason = group.wait(interrupted, || {
            thread::sleep(POLL);
            let failed = ends().flatten().any(|end| end != ProcessEnd::Exited(0));
            (failed || last_resort.poll().is_some()).then_some(EndReason::Ended)
        });
    }
    if reason == EndReason::Ended {
        group.wait_for_all(REPORT_GRACE);
    }
    ipc::write(&scratch.join(STOP), &())?;
    let nodes = nodes(config).unwrap_or_default();
    if !nodes.is_empty() {
        group.wait_for_all(KILL_GRACE);
    }
    group.end();
    if reason == EndReason::Ended && ends().any(|end| end.is_none()) {
        let problem = format!(
            "{} did not see every rank to its end; all nodes must see {}",
            options.kind,
            scratch.display()
        );
        return Err(io::Error::other(problem + &quote_last_line(log)));
    }
    let max_processes_per_node = nodes
        .iter()
        .map(|node| nodes.iter().filter(|&other| other == node).count())
        .max()
        .unwrap_or(0);
    let mut whole = merge(results().collect(), reason, config.deadline);
    let distinct = nodes.iter().collect::<BTreeSet<_>>().len();
    whole.notes.extend((distinct > 1).then(|| format!("the ranks ran on {distinct} nodes")));
    Ok((whole, max_processes_per_node as u32))
}

/// Combines the results of all agents into the job's.
fn merge(results: Vec<Option<JobResult>>, reason: EndReason, deadline: Duration) -> JobResult {
    let known = || results.iter().flatten();
    let any = |reason| known().any(|result| result.reason == reason);
    // A rank whose deadline has expired may only have been waiting for one that could not run.
    let has_delayed_rank = known()
        .any(|result| result.reason != EndReason::Deadline && result.lost.total() > deadline / 2);
    let reason = match reason {
        EndReason::Ended
            if any(EndReason::Stalled) || any(EndReason::Deadline) && has_delayed_rank =>
        {
            EndReason::Stalled
        }
        EndReason::Ended if any(EndReason::Deadline) => EndReason::Deadline,
        reason => reason,
    };
    let longest = |time: fn(&LostTime) -> Duration| {
        known().map(|result| time(&result.lost)).max().unwrap_or_default()
    };
    let lost = LostTime {
        suspended: longest(|lost| lost.suspended),
        starved: longest(|lost| lost.starved),
    };
    let ends =
        results.iter().map(|one| one.as_ref().map_or(ProcessEnd::Stopped, |one| one.ends[0]));
    let notes = results.iter().enumerate().flat_map(|(process, result)| {
        let notes = result.iter().flat_map(|result| &result.notes);
        notes.map(move |note| format!("of process {process}, {note}"))
    });
    let hosts = known().flat_map(|result| result.hosts.clone()).collect();
    JobResult { reason, ends: ends.collect(), notes: notes.collect(), lost, hosts }
}

/// The agent's main function. An agent succeeds however its process ends, or the launcher would
/// kill the other agents before they could report.
pub fn serve(launcher: LauncherKind, scratch: &Path) -> io::Result<()> {
    let name = if launcher == LauncherKind::Srun { "SLURM_PROCID" } else { "OMPI_COMM_WORLD_RANK" };
    let process: u32 = env::var(name)
        .ok()
        .and_then(|index| index.parse().ok())
        .ok_or_else(|| io::Error::other(format!("{launcher} did not set {name}")))?;
    let interrupted = stop_flag()?;
    set_pdeathsig(Signal::SIGTERM)?;
    let config: JobConfig = ipc::read(&scratch.join(CONFIG))?;
    let mut spec: ProcessSpec = ipc::read(&file(scratch, process, "spec"))?;
    let is_over = || {
        thread::sleep(POLL);
        ipc::read::<()>(&scratch.join(STOP)).is_ok() || !scratch.exists()
    };

    let node = fs::read_to_string("/proc/sys/kernel/hostname")?;
    let mut start_deadline = Deadline::start(config.deadline.saturating_add(KILL_GRACE));
    ipc::write(&file(scratch, process, "node"), &node)?;
    let nodes = loop {
        match nodes(&config) {
            Some(nodes) => break nodes,
            None if is_over()
                || interrupted.load(Ordering::SeqCst)
                || start_deadline.poll().is_some() =>
            {
                return Err(io::Error::other("the other ranks did not start"));
            }
            None => {}
        }
    };
    let here = |nodes: &[String]| nodes.iter().filter(|&other| *other == node).count() as u32;
    if config.needs_one_node && here(&nodes) < config.processes {
        return Err(io::Error::other("a reference variant needs all its ranks on one node"));
    }
    spec.env.push((LOCAL_INDEX.into(), here(&nodes[..process as usize]).to_string().into()));
    let mut result = config.run_on_this_node(&[spec], here(&nodes), &interrupted, is_over)?;
    if (result.reason, result.ends[0]) == (EndReason::Interrupted, ProcessEnd::Stopped) {
        result.ends[0] = ProcessEnd::Signalled(SignalNumber(Signal::SIGTERM as i32));
    }
    ipc::write(&file(scratch, process, "result"), &result)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_no_hang_while_a_rank_on_another_node_could_not_run() {
        let result = |reason, seconds| {
            let lost = LostTime { starved: Duration::from_secs(seconds), ..LostTime::default() };
            let ends = vec![ProcessEnd::Stopped];
            Some(JobResult { reason, ends, notes: Vec::new(), lost, hosts: Vec::new() })
        };
        let reason = |seconds| {
            let results = vec![result(EndReason::Deadline, 0), result(EndReason::Ended, seconds)];
            merge(results, EndReason::Ended, Duration::from_secs(60)).reason
        };
        assert_eq!([1, 50].map(reason), [EndReason::Deadline, EndReason::Stalled]);
    }
}
