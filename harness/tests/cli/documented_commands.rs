//! Runs the commands that the README and docs/ show, with stand-ins for the reader's own files.
//!
//! A command must exit with 0, unless its comment says `exits N`. One whose comment says `needs a GPU` is only parsed.

use std::{fs, path::Path};

use crate::{
    profile,
    support::{CommandOutput, Sandbox},
};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A script that makes stand-ins for the reader's files: the simulator as ROCm, the `safe` variant
/// as librccl, and a C program on eight ranks as the training script.
const STAND_INS: &str = r#"
    mkdir -p rocm/lib build path/to
    cp libs/sim-7/lib/* libs/ref-safe/lib/* rocm/lib
    cp rocm/lib/librccl.so.1 build; cp rocm/lib/librccl.so.1 path/to/librccl.so
    ln -s rocm rocm-7.1.0; ln -s perf reproduce.sh
    echo 'for rank in {0..7}; do RANK=$rank WORLD_SIZE=8 ./hip status 0; done' >train.py
    streamgate profile --target sim --out earlier -- ./hip status 0
    for name in before after rank0; do gzip -c earlier/*.trace.json >$name.json.gz; done
"#;

/// The fenced blocks of a page that are in `language`.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(ROOT).join(page)).unwrap().replace("\\\n", "");
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

fn run(sandbox: &Sandbox, command: &str) -> CommandOutput {
    let mut command =
        command.replace("/opt/", "./").replace("TREE", "rocm").replace("python ", "bash ");
    // The target is made explicit, since on a machine with a GPU the default would be that GPU.
    let words = ["run", "sweep", "bench", "doctor", "explore", "profile", "sanitize", "guard"];
    let has_target = command.contains("--target");
    if let Some(word) =
        words.iter().find(|word| !has_target && command.split(' ').nth(1) == Some(word))
    {
        let target = if command.contains("--rocm") || command.contains("--discover") {
            "virtual"
        } else {
            "sim"
        };
        command = command.replacen(word, &format!("{word} --target {target}"), 1);
    }
    // The whole suite and a thousand programs would take minutes, and other tests run them.
    let mut command = command.replace("streamgate explore", "streamgate explore --programs 40");
    if let ["streamgate", word @ ("run" | "sweep"), "--target", _, option, ..] =
        command.split(' ').collect::<Vec<_>>()[..]
        && option.starts_with("--")
        && !command.contains(" -- ")
    {
        command = command.replacen(word, &format!("{word} fsdp dangling paths/after-destroy"), 1);
    }
    let mut shell = sandbox.shell("", &command.replace("--discover", "--discover=."));
    sandbox.finished(shell.output().unwrap())
}

fn assert_parses(sandbox: &Sandbox, command: &str) {
    let options = command.split(" -- ").next().unwrap().split(['#', '>']).next().unwrap();
    let output = sandbox.shell("", &format!("{options} --help")).output().unwrap();
    assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
}

fn run_commands_of(page: &str) {
    let sandbox = Sandbox::with_perf_program();
    profile::build(&sandbox, &sandbox.unpacked("sim-7").join("libamdhip64.so.7"));
    std::os::unix::fs::symlink(Path::new(ROOT).join("ci"), sandbox.path("ci")).unwrap();
    sandbox.finished(sandbox.shell("", STAND_INS).output().unwrap()).expect(0, &[]);
    let text = blocks(page, "sh").concat();
    let commands: Vec<_> = text.lines().filter(|line| line.starts_with("streamgate ")).collect();
    assert!(!commands.is_empty());
    for command in commands {
        if command.ends_with("# needs a GPU") {
            assert_parses(&sandbox, command);
        } else {
            println!("{command}");
            let code = command.split_once("# exits ").map_or(0, |(_, code)| code.parse().unwrap());
            run(&sandbox, command).expect(code, &[]);
        }
    }
}

macro_rules! pages {
    ($($test:ident: $page:literal,)*) => {
        const PAGES: &[&str] = &[$($page),*];
        $(#[test] fn $test() { run_commands_of($page) })*
    };
}

pages! {
    fused_gap: "docs/fused-gap.md",
    install: "docs/install.md",
    new_runner: "docs/new-runner.md",
    nightly: "docs/nightly.md",
    paths: "docs/paths.md",
    record: "docs/record.md",
    release: "docs/release.md",
    results: "docs/results.md",
    running: "docs/running.md",
    sanitizer: "docs/sanitizer.md",
    trace_diff: "docs/trace-diff.md",
    traces: "docs/traces.md",
    virtual_device: "docs/virtual.md",
}

#[test]
fn every_page_that_shows_a_command_is_tested() {
    for file in fs::read_dir(Path::new(ROOT).join("docs")).unwrap().flatten() {
        let page = format!("docs/{}", file.file_name().display());
        let has_commands =
            page.ends_with(".md") && blocks(&page, "sh").concat().contains("streamgate ");
        assert_eq!(has_commands, PAGES.contains(&page.as_str()), "{page}");
    }
}

#[test]
fn the_readme_shows_what_its_example_prints() {
    let block = blocks("README.md", "console").remove(0);
    let (command, shown) = block.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
    // A handle differs each time, a date with the day, and the reason for the target with the machine.
    let stable_lines = |text: &str| -> Vec<String> {
        let lines = text.lines().filter(|line| !line.starts_with("The target is"));
        let lines = lines.filter(|line| !line.trim_start().starts_with("expires = "));
        lines.map(|line| line.split("0x").next().unwrap().into()).collect()
    };
    assert_eq!(
        stable_lines(&run(&Sandbox::new(), command).expect(1, &[]).stdout),
        stable_lines(shown)
    );
}

#[test]
fn the_readmes_table_and_every_example_in_the_help_parse() {
    let sandbox = Sandbox::new();
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let rows = readme.lines().filter(|line| line.starts_with('|'));
    let mut examples: Vec<String> = rows.flat_map(|row| row.split('`')).map(Into::into).collect();
    let help = sandbox.run_exactly("--help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.filter(|line| !line.starts_with("   "));
    for name in
        listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help")
    {
        let help = sandbox.run_exactly(&format!("{name} --help")).stdout;
        let (_, shown) =
            help.split_once("\nExample").unwrap_or_else(|| panic!("{name} has no example"));
        examples.extend(shown.lines().map(|line| line.trim().into()));
    }
    examples.retain(|example| example.starts_with("streamgate "));
    assert!(examples.len() > 20);
    examples.iter().for_each(|example| assert_parses(&sandbox, example));
}

#[test]
fn the_example_scenario_known_failure_and_suppression_load() {
    let sandbox = profile::with_program();
    sandbox.write("my-repro.toml", &blocks("docs/scenarios.md", "toml")[0]);
    sandbox.run("run my-repro.toml").expect(0, &["1 passed"]);
    sandbox.write("known.toml", &blocks("docs/running.md", "toml")[0]);
    sandbox.run("run null-to-named --known-failures known.toml").expect(0, &[]);
    sandbox.write("quiet.toml", &blocks("docs/sanitizer.md", "toml")[0]);
    run(&sandbox, "streamgate sanitize --suppressions quiet.toml -- ./hip status 0").expect(0, &[]);
}
