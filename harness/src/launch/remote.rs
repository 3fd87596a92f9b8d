//! Ranks under mpirun or srun.
//!
//! The launcher starts an agent for each process, with none of our preloads. The agent starts the
//! real process from an order in the job's scratch folder, and writes there how it ended. So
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
    Cause, Ending,
    deadline::{Deadline, LostTime},
    log::{last_words, logged},
    mail::{fetch, post},
    order::{Account, Order, Terms},
    processes::{AnySignal, FOLLOW_GRACE, Group, KILL_GRACE, stop_flag},
};
use crate::cli::{Launching, Starter};

/// A shared file system is not to be asked as often as the kernel.
const POLL: Duration = Duration::from_millis(20);
const STOP: &str = "stop";
const TERMS: &str = "terms";

fn file(scratch: &Path, process: u32, kind: &str) -> PathBuf {
    scratch.join(format!("{process}.{kind}"))
}

fn account(scratch: &Path, process: u32) -> Option<Account> {
    fetch(&file(scratch, process, "account")).ok()
}

fn nodes(terms: &Terms) -> Option<Vec<String>> {
    (0..terms.processes).map(|process| fetch(&file(&terms.scratch, process, "node")).ok()).collect()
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

fn command_line(launching: &Launching, terms: &Terms) -> io::Result<Vec<OsString>> {
    let (count, users) = (terms.processes, &launching.launcher_arg);
    let (ours, placement) = match launching.launcher {
        Starter::Srun => (
            format!("srun --ntasks={count} --overcommit --mpi=none --cpu-bind=none"),
            (terms.needs_one_node || count == 1).then(|| "--nodes=1".into()),
        ),
        _ => {
            // Left to itself, Open MPI fills the first node before it uses a second.
            let mapping =
                if terms.needs_one_node { format!("ppr:{count}:node") } else { "node".into() };
            (
                format!("mpirun -n {count} --oversubscribe --bind-to none"),
                (!is_placed_by_user(users)).then(|| format!("--map-by {mapping}")),
            )
        }
    };
    let words = ours
        .split(' ')
        .chain(users.iter().map(String::as_str))
        .chain(placement.iter().flat_map(|words| words.split(' ')));
    let agent = [
        env::current_exe()?.into(),
        "__agent".into(),
        launching.launcher.to_string().into(),
        terms.scratch.clone().into(),
    ];
    Ok(words.map(Into::into).chain(agent).collect())
}

/// Also returns the most processes that one node had.
pub fn run(
    launching: &Launching,
    terms: &Terms,
    orders: &[Order],
    log: &Path,
    interrupted: &AtomicBool,
) -> io::Result<(Account, u32)> {
    let scratch = &terms.scratch;
    post(&scratch.join(TERMS), terms)?;
    orders.iter().try_for_each(|order| post(&file(scratch, order.process, "order"), order))?;
    let mut group = Group::default();
    // SIGKILL would give the launcher no chance to end what it started on other nodes.
    group.spawn(logged(&command_line(launching, terms)?, log)?, Signal::SIGTERM)?;

    let accounts = || (0..terms.processes).map(|process| account(scratch, process));
    let endings = || accounts().map(|account| Some(account?.endings[0]));
    // Time in a queue is not the stack's.
    let mut cause = group.wait(interrupted, || {
        thread::sleep(POLL);
        nodes(terms).map(|_| Cause::Ended)
    });
    if cause == Cause::Ended {
        // The agents keep the deadline, since only they can see whether a rank could run. This one
        // is for the case that none of them reports.
        let mut last_resort = Deadline::start(Deadline::longest_wait(terms.deadline));
        cause = group.wait(interrupted, || {
            thread::sleep(POLL);
            let failed = endings().flatten().any(|ending| ending != Ending::Exited(0));
            (failed || last_resort.poll().is_some()).then_some(Cause::Ended)
        });
    }
    if cause == Cause::Ended {
        group.wait_for_all(FOLLOW_GRACE);
    }
    post(&scratch.join(STOP), &())?;
    let nodes = nodes(terms).unwrap_or_default();
    if !nodes.is_empty() {
        group.wait_for_all(KILL_GRACE);
    }
    group.end();
    if cause == Cause::Ended && endings().any(|ending| ending.is_none()) {
        let problem = format!(
            "{} did not see every rank to its end; all nodes must see {}",
            launching.launcher,
            scratch.display()
        );
        return Err(io::Error::other(problem + &last_words(log)));
    }
    let crowd = nodes
        .iter()
        .map(|node| nodes.iter().filter(|&other| other == node).count())
        .max()
        .unwrap_or(0);
    let mut whole = merge(accounts().collect(), cause, terms.deadline);
    let distinct = nodes.iter().collect::<BTreeSet<_>>().len();
    whole.notes.extend((distinct > 1).then(|| format!("the ranks ran on {distinct} nodes")));
    Ok((whole, crowd as u32))
}

/// The job's account, from that of each process's agent.
fn merge(accounts: Vec<Option<Account>>, cause: Cause, deadline: Duration) -> Account {
    let known = || accounts.iter().flatten();
    let any = |cause| known().any(|account| account.cause == cause);
    // A rank that has met its deadline may only have been waiting for one that could not run.
    let has_straggler = known()
        .any(|account| account.cause != Cause::Deadline && account.lost.total() > deadline / 2);
    let cause = match cause {
        Cause::Ended if any(Cause::Stalled) || any(Cause::Deadline) && has_straggler => {
            Cause::Stalled
        }
        Cause::Ended if any(Cause::Deadline) => Cause::Deadline,
        cause => cause,
    };
    let longest = |time: fn(&LostTime) -> Duration| {
        known().map(|account| time(&account.lost)).max().unwrap_or_default()
    };
    let lost = LostTime {
        suspended: longest(|lost| lost.suspended),
        starved: longest(|lost| lost.starved),
    };
    let endings =
        accounts.iter().map(|one| one.as_ref().map_or(Ending::Stopped, |one| one.endings[0]));
    let notes = accounts.iter().enumerate().flat_map(|(process, account)| {
        let notes = account.iter().flat_map(|account| &account.notes);
        notes.map(move |note| format!("of process {process}, {note}"))
    });
    Account { cause, endings: endings.collect(), notes: notes.collect(), lost }
}

/// The agent. It succeeds whatever becomes of its process, or the launcher would kill the others
/// before they could report.
pub fn serve(starter: Starter, scratch: &Path) -> io::Result<()> {
    let name = if starter == Starter::Srun { "SLURM_PROCID" } else { "OMPI_COMM_WORLD_RANK" };
    let process: u32 = env::var(name)
        .ok()
        .and_then(|index| index.parse().ok())
        .ok_or_else(|| io::Error::other(format!("{starter} did not set {name}")))?;
    let interrupted = stop_flag()?;
    set_pdeathsig(Signal::SIGTERM)?;
    let terms: Terms = fetch(&scratch.join(TERMS))?;
    let mut order: Order = fetch(&file(scratch, process, "order"))?;
    let is_over = || {
        thread::sleep(POLL);
        fetch::<()>(&scratch.join(STOP)).is_ok() || !scratch.exists()
    };

    let node = fs::read_to_string("/proc/sys/kernel/hostname")?;
    let mut meeting = Deadline::start(terms.deadline.saturating_add(KILL_GRACE));
    post(&file(scratch, process, "node"), &node)?;
    let nodes = loop {
        match nodes(&terms) {
            Some(nodes) => break nodes,
            None if is_over() || interrupted.load(Ordering::SeqCst) || meeting.poll().is_some() => {
                return Err(io::Error::other("the other ranks did not start"));
            }
            None => {}
        }
    };
    let here = |nodes: &[String]| nodes.iter().filter(|&other| *other == node).count() as u32;
    if terms.needs_one_node && here(&nodes) < terms.processes {
        return Err(io::Error::other("a reference variant needs all its ranks on one node"));
    }
    order.env.push((LOCAL_INDEX.into(), here(&nodes[..process as usize]).to_string().into()));
    let mut account = terms.carry_out(&[order], here(&nodes), &interrupted, is_over)?;
    if (account.cause, account.endings[0]) == (Cause::Interrupted, Ending::Stopped) {
        account.endings[0] = Ending::Signalled(AnySignal(Signal::SIGTERM as i32));
    }
    post(&file(scratch, process, "account"), &account)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_no_hang_while_a_rank_on_another_node_could_not_run() {
        let account = |cause, seconds| {
            let lost = LostTime { starved: Duration::from_secs(seconds), ..LostTime::default() };
            Some(Account { cause, endings: vec![Ending::Stopped], notes: Vec::new(), lost })
        };
        let cause = |seconds| {
            let accounts = vec![account(Cause::Deadline, 0), account(Cause::Ended, seconds)];
            merge(accounts, Cause::Ended, Duration::from_secs(60)).cause
        };
        assert_eq!([1, 50].map(cause), [Cause::Deadline, Cause::Stalled]);
    }
}
