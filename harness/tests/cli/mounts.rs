//! Tests on disks that are full, read-only or noexec. Each test mounts them in a namespace of its
//! own.

use crate::{
    profile,
    support::{CommandOutput, Sandbox},
};

const QUICK: &str = "streamgate run dangling --target sim";

fn run_in_namespace(sandbox: &Sandbox, script: &str) -> CommandOutput {
    sandbox.finished(sandbox.shell("unshare --map-root-user --mount", script).output().unwrap())
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_fills_stops_the_run_and_the_finished_cells_resume() {
    let sweep = "streamgate sweep dangling --target sim --rccl ref:safe --rccl faulty.so --out disk/out \
        --env FAULT=fill-a-disk --env FAULT_FILE=filler";
    let script = format!(
        "mkdir disk; mount -t tmpfs -o size=8m none disk; ln -s disk/filler filler
        {sweep} || echo full: $?
        streamgate report disk/out || true
        rm filler disk/filler; ln -s /dev/full filler
        {sweep} --resume"
    );
    run_in_namespace(&Sandbox::with_faulty_library(), &script).expect(
        0,
        &["No space left on device", "full: 125", "1 passed, 0 failed, 1 not run", "2 passed"],
    );
}

#[test]
#[ignore = "needs user namespaces"]
fn a_temporary_folder_that_fills_gives_no_verdict() {
    let script = format!(
        "mount -t tmpfs -o size=250m none tmp
        {QUICK} --rccl faulty.so --env FAULT=fill-a-disk --env FAULT_FILE=tmp/filler"
    );
    run_in_namespace(&Sandbox::with_faulty_library(), &script)
        .expect(125, &["cannot write into", "/tmp/streamgate-", "No space left on device"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn full_shared_memory_is_named_and_is_no_fault_of_the_library() {
    let small = "mount -t tmpfs -o size=1m none /dev/shm";
    let sandbox = Sandbox::new();
    run_in_namespace(&sandbox, &format!("{small}; {QUICK}"))
        .expect(125, &["/dev/shm", "No space left"]);
    run_in_namespace(&sandbox, &format!("{small}; streamgate doctor --target sim"))
        .expect(125, &["PROBLEM  shared memory", "raise --shm-size"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_temporary_folder_that_is_noexec_read_only_or_small_is_passed_over() {
    for (options, reason) in
        [("noexec", "mounted noexec"), ("ro", "read-only"), ("size=64k", "No space left")]
    {
        let (mount, sandbox) = (format!("mount -t tmpfs -o {options} none tmp"), Sandbox::new());
        run_in_namespace(&sandbox, &format!("{mount}; {QUICK}"))
            .expect(0, &["streamgate: using /", reason]);
        run_in_namespace(&sandbox, &format!("{mount}; STREAMGATE_TMPDIR=tmp {QUICK}"))
            .expect(125, &[reason, "set STREAMGATE_TMPDIR"]);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_read_only_home_matters_only_if_results_would_go_there() {
    let home = "mkdir -p home; mount -t tmpfs -o ro,noexec none home; cd home; export HOME=$PWD";
    let sandbox = Sandbox::new();
    run_in_namespace(&sandbox, &format!("{home}; {QUICK}")).expect(2, &["name one with --out"]);
    run_in_namespace(&sandbox, &format!("{home}; {QUICK} --out ../out")).expect(0, &["1 passed"]);
}

#[test]
#[ignore = "needs user namespaces"]
fn a_disk_that_the_job_itself_fills_is_named_even_if_it_makes_room_again() {
    let fill = "./hip status 0; cat /dev/zero >$0/filler; yes | head -c 1000000";
    for (folder, rest) in
        [("out", "rm out/filler"), ("tmp", "mv tmp/filler tmp/streamgate-*/job*/")]
    {
        let script = format!(
            "mkdir -p out; mount -t tmpfs -o size=250m none {folder}
            streamgate run --target sim --out out -- sh -c '{fill}; {rest}' {folder}"
        );
        run_in_namespace(&profile::with_program(), &script)
            .expect(125, &["No space left", "1 not run"]);
    }
}
