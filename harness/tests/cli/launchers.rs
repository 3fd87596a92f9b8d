//! Runs ranks under the real mpirun and srun. `ci/check-launchers` sets up both and runs these
//! tests.

use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::Sandbox;

fn runs_ranks(launcher: &str) {
    let sandbox = Sandbox::with_faulty_library();
    let ran = sandbox.run(&format!("run ddp stream-switch --exact --launcher {launcher}"));
    let ddp = ran.expect(0, &[]).subjects().next().unwrap();
    for rank in 0..4 {
        let proof = fs::read_to_string(
            sandbox
                .path("out")
                .join(ddp["id"].as_str().unwrap())
                .join(format!("rank{rank}.libraries.json")),
        );
        assert!(proof.unwrap().contains("ref-safe"));
    }
    let faulty = |fault| {
        sandbox.run(&format!(
            "run launch-cost --launcher {launcher} --rccl faulty.so --timeout 5 --env FAULT={fault}"
        ))
    };
    faulty("crash").expect(1, &["rank 1: died of SIGABRT"]);
    faulty("hang").expect(1, &["still running after 5s"]);
    let resources = fs::read_to_string(sandbox.path("resources")).unwrap();
    assert!(resources.lines().all(|process| !fs::exists(process).unwrap()), "{resources}");
}

#[test]
#[ignore = "needs Open MPI"]
fn real_launcher_mpirun() {
    runs_ranks("mpirun");
}

#[test]
#[ignore = "needs Open MPI"]
fn real_launcher_mpirun_spreads_ranks_over_nodes_unless_the_user_places_them() {
    let sandbox = Sandbox::with_faulty_library();
    // Two loopback addresses stand in for two nodes, and this script stands in for ssh.
    sandbox.write(
        "agent",
        "#!/bin/sh\nexport TMPDIR=$PWD/$1; mkdir -p $1; shift; exec sh -c \"$*\"\n",
    );
    fs::set_permissions(sandbox.path("agent"), fs::Permissions::from_mode(0o755)).unwrap();
    let nodes = format!(
        "--host 127.0.0.2:4,127.0.0.3:4 --display-map --mca plm_rsh_agent {}",
        sandbox.path("agent").display()
    );
    for (placement, is_spread) in [("", true), ("--map-by slot", false)] {
        let words = nodes.split(' ').chain(placement.split_whitespace());
        let options: String = words.map(|word| format!(" --launcher-arg={word}")).collect();
        let ran =
            sandbox.run(&format!("run launch-cost --rccl faulty.so --launcher mpirun{options}"));
        let id = ran.expect(0, &[]).cells()[0]["id"].as_str().unwrap();
        let map = fs::read_to_string(sandbox.path(&format!("out/{id}/launcher.log"))).unwrap();
        assert!(map.contains("Data for node: 127.0.0.2"), "{map}");
        assert_eq!(map.contains("Data for node: 127.0.0.3"), is_spread, "{map}");
    }
}

#[test]
#[ignore = "needs a running Slurm"]
fn real_launcher_srun() {
    runs_ranks("srun");
}

#[test]
fn a_launcher_gets_no_preload_and_its_refusal_is_no_verdict() {
    let sandbox = Sandbox::new();
    let run = || {
        sandbox.finished(
            sandbox
                .on_sim("run ddp --launcher srun")
                .env("PATH", sandbox.path(""))
                .output()
                .unwrap(),
        )
    };
    run().expect(125, &["there is no srun"]);
    sandbox.write("srun", "#!/bin/sh\necho \"refused with [$LD_PRELOAD]\"; exit 1\n");
    fs::set_permissions(sandbox.path("srun"), fs::Permissions::from_mode(0o755)).unwrap();
    run().expect(125, &["srun did not see every rank", "refused with []"]);
}
