//! Ranks on this machine.
//!
//! A process of ours, the keeper, stands between the harness and a job's ranks. The harness can be
//! killed without warning. The keeper is then still there to end all that the ranks started, and to
//! remove their shared memory and the workspace.

use std::{env, fs, io, path::Path, sync::atomic::AtomicBool, time::Duration};

use nix::{sys::signal::Signal, unistd::getppid};

use super::{
    Cause, Ending,
    log::{last_words, logged},
    mail::{fetch, post},
    order::{Account, Order, Terms},
    processes::{Group, KILL_GRACE, stop_flag},
};

const ORDERS: &str = "orders";
const ACCOUNT: &str = "account";

/// `is_decided` ends the job early.
pub fn run(
    terms: &Terms,
    orders: &[Order],
    interrupted: &AtomicBool,
    is_decided: impl FnMut() -> bool,
) -> io::Result<Account> {
    let (scratch, log) = (&terms.scratch, terms.scratch.join("keeper.log"));
    post(&scratch.join(ORDERS), &(terms, orders, std::process::id()))?;
    let words = [env::current_exe()?.into(), "__keeper".into(), scratch.into()];
    let mut group = Group::default();
    group.spawn(logged(&words, &log)?, Signal::SIGTERM)?;
    // The keeper keeps the deadline.
    let cause = group.wait(Duration::MAX, interrupted, is_decided);
    group.signal(Signal::SIGTERM, 3 * KILL_GRACE);
    match (fetch::<Account>(&scratch.join(ACCOUNT)), cause) {
        (Ok(account), Cause::Ended) if account.cause == Cause::Deadline => Ok(account),
        (Ok(account), _) => Ok(Account { cause, ..account }),
        (Err(_), Cause::Interrupted) => {
            Ok(Account { cause, endings: vec![Ending::Stopped; orders.len()], notes: Vec::new() })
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
