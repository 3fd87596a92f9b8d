//! Tests runs on a machine that has other results, other runs, other users and other preloaded
//! libraries.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    processes::hanging_sweep,
    support::{CommandOutput, Sandbox},
};

const QUICK: &str = "run dangling";

fn run_with(sandbox: &Sandbox, name: &str, value: impl AsRef<std::ffi::OsStr>) -> CommandOutput {
    sandbox.finished(sandbox.on_sim(QUICK).env(name, value).output().unwrap())
}

#[test]
fn an_output_folder_that_holds_anything_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    let first = sandbox.run(QUICK);
    for command in [QUICK, "sweep dangling", "doctor", "validate"] {
        let again = sandbox.run_exactly(&format!("{command} --target sim --out out"));
        again.expect(2, &["cannot use out for output: it is not empty"]);
        assert_eq!(again.results, first.results);
    }
    sandbox.write("notes", "mine");
    sandbox.run_exactly("run --target sim --out notes").expect(2, &["cannot use notes"]);
    assert_eq!(fs::read_to_string(sandbox.path("notes")).unwrap(), "mine");
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.run_exactly(&format!("{QUICK} --target sim --out empty")).expect(0, &[]);
}

#[test]
fn a_second_run_cannot_take_the_folder_of_the_first_and_does_not_disturb_it() {
    let sandbox = Sandbox::with_faulty_library();
    let first = hanging_sweep(&sandbox);
    let second = |options: &str| {
        sandbox.command(&format!("{QUICK} --target sim {options}")).output().unwrap()
    };
    for refused in ["--out out", "--out out --resume"].map(second) {
        assert_eq!(refused.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&refused.stderr).contains("another run is using it"));
    }
    assert!(second("--out other").status.success());
    let resources = fs::read_to_string(sandbox.path("resources")).unwrap();
    assert!(resources.lines().all(|path| fs::exists(path).unwrap()) && sandbox.leftovers() == 1);
    kill(Pid::from_raw(first.id() as i32), Signal::SIGTERM).unwrap();
    sandbox.finished(first.wait_with_output().unwrap()).expect(125, &["1 passed, 0 failed"]);
}

#[test]
fn runs_that_start_together_each_pass_in_a_folder_of_their_own() {
    let sandbox = Sandbox::new();
    let start = || {
        sandbox
            .command("run recycled --target sim")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
    };
    for run in [start(), start(), start()] {
        assert!(run.unwrap().wait().unwrap().success());
    }
    let folders = fs::read_dir(sandbox.path("streamgate-results")).unwrap().flatten();
    assert_eq!(folders.filter(|folder| folder.path().join("results.json").exists()).count(), 3);
}

#[test]
fn an_inherited_preload_is_noted_and_cannot_stand_in_for_the_library() {
    let sandbox = Sandbox::new();
    let broken = sandbox.unpacked("ref-record-on-switch").join("librccl.so.1");
    let ran = run_with(&sandbox, "LD_PRELOAD", &broken);
    ran.expect(0, &[&format!("LD_PRELOAD={} was inherited", broken.display())]);
    run_with(&sandbox, "LD_PRELOAD", "absent.so").expect(0, &["absent.so was inherited"]);
    assert!(!sandbox.run(QUICK).results.to_string().contains("was inherited"));
}

#[test]
fn an_inherited_second_runtime_is_named_and_gives_no_verdict() {
    let sandbox = Sandbox::new();
    let other = sandbox.unpacked("sim-6").join("libamdhip64.so.6");
    run_with(&sandbox, "LD_PRELOAD", other).expect(125, &["libamdhip64.so.6", "was inherited"]);
}

#[test]
fn spaces_and_colons_work_in_the_current_folder_the_output_and_the_library() {
    let script = r#"mkdir 'a b:c' && cd 'a b:c'
        streamgate unpack 'my libs:1'
        streamgate run ddp dangling --target sim --rccl 'my libs:1/ref-safe' --out 'x y:z' --sanitize
        streamgate replay 'x y:z' "$(basename 'x y:z'/*dangling*libs*)""#;
    let sandbox = Sandbox::new();
    sandbox.finished(sandbox.shell("", script).output().unwrap()).expect(0, &["PASS"]);
}

#[test]
fn an_unfit_temporary_folder_is_passed_over_and_one_that_was_chosen_is_an_error() {
    let sandbox = Sandbox::new();
    for name in ["a b", "a:b"] {
        fs::create_dir(sandbox.path(name)).unwrap();
    }
    for (name, reason) in
        [("a b", "cannot hold a space"), ("a:b", "a colon"), ("absent", "No such file")]
    {
        run_with(&sandbox, "TMPDIR", sandbox.path(name))
            .expect(0, &["streamgate: using /", reason]);
        run_with(&sandbox, "STREAMGATE_TMPDIR", sandbox.path(name))
            .expect(125, &[reason, "set STREAMGATE_TMPDIR"]);
    }
}

#[test]
fn libraries_are_never_unpacked_where_another_user_could_replace_them() {
    let sandbox = Sandbox::with_faulty_library();
    let set_mode = |mode| fs::set_permissions(sandbox.path("tmp"), Permissions::from_mode(mode));
    set_mode(0o777).unwrap();
    sandbox.run(QUICK).expect(0, &["lets other users replace the libraries"]);

    set_mode(0o1777).unwrap();
    let script = "umask 0; streamgate sanitize --target sim -- sh -c 'stat -c top=%a tmp/*'";
    let output = sandbox.shell("", script).output().unwrap();
    let ran = sandbox.finished(output);
    assert!(ran.stdout.contains("top=700") && !ran.stderr.contains("using"), "{}", ran.stderr);
}
