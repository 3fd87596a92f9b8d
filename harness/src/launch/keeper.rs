//! Ranks on this machine.
//!
//! A process of ours, the keeper, stands between the harness and a job's ranks. The harness can be
//! killed without warning. The keeper is then still there to end all that the ranks started, and to
//! remove their shared memory and the workspace.

use std::{
    fs, io,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use nix::{sys::signal::Signal, unistd::getppid};

use super::{
    Cause, Ending,
    log::{last_words, logged},
    mail::{fetch, post},
    order::{Account, Order, Terms},
    processes::{Group, KILL_GRACE, own_program, stop_flag},
    shared_memory::Sweeper,
};

const ORDERS: &str = "orders";
const ACCOUNT: &str = "account";

/// `is_decided` ends the job early.
pub fn run(
    terms: &Terms,
    orders: &[Order],
    interrupted: &AtomicBool,
    mut is_decided: impl FnMut() -> bool,
) -> io::Result<Account> {
    let (scratch, log) = (&terms.scratch, terms.scratch.join("keeper.log"));
    post(&scratch.join(ORDERS), &(terms, orders, std::process::id()))?;
    let words = [own_program().into(), "__keeper".into(), scratch.into()];
    // In case the keeper is killed.
    let _sweeper = Sweeper::new(&terms.tag());
    let mut group = Group::default();
    group.spawn(logged(&words, &log)?, Signal::SIGTERM)?;
    // The keeper keeps the deadline.
    let cause = group.wait(interrupted, || is_decided().then_some(Cause::Ended));
    let ended_unasked = group.running().next().is_none();
    group.signal(Signal::SIGTERM, 3 * KILL_GRACE);
    // A scheduler signals every process, and the keeper may have been first.
    let cause = if ended_unasked && interrupted.load(Ordering::SeqCst) {
        Cause::Interrupted
    } else {
        cause
    };
    match (fetch::<Account>(&scratch.join(ACCOUNT)), cause) {
        (Ok(account), Cause::Ended)
            if matches!(account.cause, Cause::Deadline | Cause::Stalled) =>
        {
            Ok(account)
        }
        (Ok(account), Cause::Ended) if account.cause == Cause::Interrupted && ended_unasked => {
            Err(io::Error::other("the process that keeps them was signalled from outside"))
        }
        (Ok(account), _) => Ok(Account { cause, ..account }),
        (Err(_), Cause::Interrupted) => {
            let (endings, lost) = (vec![Ending::Stopped; orders.len()], Default::default());
            Ok(Account { cause, endings, notes: Vec::new(), lost })
        }
        (Err(_), _) => {
            let how = match group.endings()[0] {
                Ending::Signalled(signal) => format!("died of {signal}"),
                _ => "failed".into(),
            };
            Err(io::Error::other(format!("the process that keeps them {how}{}", last_words(&log))))
        }
    }
}

/// The keeper.
pub fn serve(scratch: &Path) -> io::Result<()> {
    let interrupted = stop_flag()?;
    let (terms, orders, harness): (Terms, Vec<Order>, i32) = fetch(&scratch.join(ORDERS))?;
    let account = terms.carry_out(&orders, terms.processes, &interrupted, || false)?;
    match scratch.parent() {
        Some(workspace) if getppid().as_raw() != harness => fs::remove_dir_all(workspace),
        _ => post(&scratch.join(ACCOUNT), &account),
    }
}
