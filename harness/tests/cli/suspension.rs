//! Tests that time in which a job was suspended or starved of CPU does not count as a hang.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{processes::eventually, support::Sandbox};

/// The ids of a process and of all its descendants.
fn process_tree(pid: &str) -> Vec<String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children: String = lists.collect();
    [pid.into()].into_iter().chain(children.split_whitespace().flat_map(process_tree)).collect()
}

/// Stops the processes whose command line holds `word`, for longer than the deadline.
fn passes_when_stopped(word: &str, fault: &str, said: &str) {
    let sandbox = Sandbox::with_faulty_library();
    let mut command =
        sandbox.on_sim(&format!("run dangling --rccl faulty.so --env FAULT={fault} --timeout 4"));
    let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    eventually("a rank waits", || sandbox.path("waiting").exists());
    let mut stopped = process_tree(&child.id().to_string());
    stopped.retain(|pid| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.contains(word))
    });
    let send = |signal| {
        stopped.iter().for_each(|pid| kill(Pid::from_raw(pid.parse().unwrap()), signal).unwrap())
    };
    send(Signal::SIGSTOP);
    thread::sleep(Duration::from_secs(6));
    sandbox.write("go-on", "");
    send(Signal::SIGCONT);
    sandbox.finished(child.wait_with_output().unwrap()).expect(0, &["suspended for", said]);
}

#[test]
fn a_job_that_is_stopped_whole_and_continued_passes() {
    passes_when_stopped("", "wait", "did not count against its deadline");
}

#[test]
fn a_job_whose_ranks_alone_are_stopped_and_continued_passes() {
    passes_when_stopped("__rank", "wait", "did not count against its deadline");
}

#[test]
fn a_job_whose_library_timed_out_across_a_suspension_is_run_again() {
    passes_when_stopped("", "wait-and-time-out", "was run again");
}

#[test]
fn a_job_that_other_processes_keep_from_the_cpu_is_no_hang() {
    let sandbox = Sandbox::with_faulty_library();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let cpus = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let cpu = cpus.split(|letter: char| !letter.is_ascii_digit()).next().unwrap();
    let busy = || {
        let mut command = Command::new("taskset");
        command
            .args(["-c", cpu, "timeout", "60", "sh", "-c", "while :; do :; done"])
            .spawn()
            .unwrap()
    };
    let busy_loops: Vec<_> = (0..6).map(|_| busy()).collect();
    let line = "streamgate run dangling --target sim --out out --rccl faulty.so --env FAULT=compute --timeout 3";
    let output = sandbox.shell(&format!("taskset -c {cpu}"), line).output().unwrap();
    for mut busy_loop in busy_loops {
        kill(Pid::from_raw(busy_loop.id() as i32), Signal::SIGTERM).unwrap();
        busy_loop.wait().unwrap();
    }
    let ran = sandbox.finished(output);
    let seconds = ran.expect(0, &[]).subjects().next().unwrap()["seconds"].as_f64().unwrap();
    assert!(seconds > 3.0, "the busy loops did not hold the job up");
}
