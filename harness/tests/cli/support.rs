//! Runs the binary in a folder of its own, and builds the C fixtures.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// Options for a `ddp` with the default's streams and buckets, and a quarter of its arithmetic.
pub const NARROW_DDP: &str = "--width 64 --bucket 2048";

const STREAMGATE: &str = env!("CARGO_BIN_EXE_streamgate");

/// A temporary folder in which one test runs its commands.
pub struct Sandbox(TempDir);

/// The exit code, the output and the `out/results.json` of a command that has ended.
pub struct CommandOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    pub results: Value,
}

impl Sandbox {
    pub fn new() -> Self {
        let sandbox = Self(tempfile::tempdir().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Writes the shipped known failures as `known.toml`, with a date that no test run will reach.
    pub fn write_shipped_known_failures(&self) {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/known-failures.example.toml");
        self.write(
            "known.toml",
            fs::read_to_string(path).unwrap().replace("expires = 20", "expires = 29"),
        );
    }

    /// A `streamgate` command. `line` is split into words at spaces, and a `+` stands for a space
    /// inside a word.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(STREAMGATE);
        command.args(line.split_whitespace().map(|word| word.replace('+', " ")));
        command
    }

    /// A bash script that has `streamgate` on its path. `through` is a command that starts bash,
    /// such as `taskset -c 0`, or is empty.
    pub fn shell(&self, through: &str, script: &str) -> Command {
        let folder = Path::new(STREAMGATE).parent().unwrap().display();
        let mut command = self.program("env");
        command.arg(format!("PATH={folder}:{}", env::var("PATH").unwrap()));
        command.args(through.split_whitespace()).args(["bash", "-ec", script]);
        command
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command
            .current_dir(self.0.path())
            .env("TMPDIR", self.path("tmp"))
            .env("NCCL_SOCKET_IFNAME", "lo")
            .env("FAULT_LOG", self.path("resources"));
        command
    }

    /// A command on the simulator whose results go to a fresh `out`.
    pub fn on_sim(&self, line: &str) -> Command {
        let _ = fs::remove_dir_all(self.path("out"));
        self.command(&format!("{line} --target sim --out out"))
    }

    /// Runs `line` on the simulator, with its results in a fresh `out`.
    pub fn run(&self, line: &str) -> CommandOutput {
        self.finished(self.on_sim(line).output().unwrap())
    }

    /// Runs `line` with no arguments added.
    pub fn run_exactly(&self, line: &str) -> CommandOutput {
        self.finished(self.command(line).output().unwrap())
    }

    /// Counts the entries in the sandbox's temporary folder.
    pub fn leftovers(&self) -> usize {
        fs::read_dir(self.path("tmp")).unwrap().count()
    }

    /// Collects a command's output, and asserts that it left no temporary file.
    pub fn finished(&self, output: Output) -> CommandOutput {
        assert_eq!(self.leftovers(), 0, "temporary files were left");
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        CommandOutput {
            code: output.status.code().unwrap(),
            stdout,
            stderr,
            results: self.results(),
        }
    }

    pub fn results(&self) -> Value {
        fs::read(self.path("out/results.json"))
            .map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap())
    }

    /// The folder that holds the unpacked libraries of `tree`, such as `sim-7`.
    pub fn unpacked(&self, tree: &str) -> PathBuf {
        if !self.path("libs").exists() {
            assert_eq!(self.run_exactly("unpack libs").code, 0);
        }
        self.path("libs").join(tree).join("lib")
    }

    /// Compiles C, linking it to `library` if there is one.
    pub fn cc(&self, source: &Path, flags: &str, library: Option<&Path>, output: &str) {
        let mut cc = Command::new("cc");
        cc.args(["-Wall", "-Wextra", "-Werror", "-fPIC", "-o", output])
            .arg(source)
            .args(flags.split_whitespace());
        if let Some(library) = library {
            cc.arg("-Wl,--no-as-needed")
                .arg(library)
                .arg(format!("-Wl,-rpath,{}", library.parent().unwrap().display()));
        }
        assert!(cc.arg("-ldl").current_dir(self.0.path()).status().unwrap().success());
    }

    /// Builds a C fixture that is linked to `hip` and to the `safe` reference variant.
    pub fn build_client(&self, source: impl AsRef<Path>, hip: &Path, output: &str) {
        let rccl = self.unpacked("ref-safe").join("librccl.so.1");
        let flags = format!("-g -pthread -Wl,--allow-shlib-undefined {}", rccl.display());
        self.cc(&Path::new(FIXTURES).join(source), &flags, Some(hip), output);
    }

    /// Makes a sandbox with a C fixture that is linked to the simulator and to the `safe` reference
    /// variant.
    pub fn with_client(source: &str, output: &str) -> Self {
        let sandbox = Self::new();
        sandbox.build_client(source, &sandbox.unpacked("sim-7").join("libamdhip64.so.7"), output);
        sandbox
    }

    /// Builds `perf`, a program that uses HIP and RCCL and prints a table of `all_reduce_perf`.
    pub fn with_perf_program() -> Self {
        Self::with_client("all_reduce_perf.c", "perf")
    }

    /// Builds `faulty.so`, which misbehaves as `--env FAULT=...` says.
    pub fn with_faulty_library() -> Self {
        let sandbox = Self::new();
        let reference = sandbox.unpacked("ref-safe").join("librccl.so.1");
        sandbox.cc(
            &Path::new(FIXTURES).join("faulty_rccl.c"),
            "-shared",
            Some(&reference),
            "faulty.so",
        );
        sandbox
    }
}

impl CommandOutput {
    pub fn cells(&self) -> &[Value] {
        self.results["cells"].as_array().unwrap_or_else(|| panic!("no results: {}", self.stderr))
    }

    /// The cells that are not controls. PyTorch's are left out, since the pattern `ddp` also
    /// matches them and they need a GPU.
    pub fn subjects(&self) -> impl Iterator<Item = &Value> {
        self.cells().iter().filter(|cell| {
            cell["control"] == false && !cell["case"].as_str().unwrap().starts_with("torch-")
        })
    }

    /// The cells that did not pass, controls aside, as `case library signature-or-outcome`.
    pub fn not_passed(&self) -> Vec<String> {
        let line = |cell: &Value| {
            let what = cell["signature"].as_str().or(cell["outcome"].as_str()).unwrap();
            format!("{} {} {what}", cell["case"].as_str().unwrap(), cell["rccl"].as_str().unwrap())
        };
        self.subjects().filter(|cell| cell["outcome"] != "pass").map(line).collect()
    }

    /// Asserts the exit code, and that the output or the results hold each of `words`.
    #[track_caller]
    pub fn expect(&self, code: i32, words: &[&str]) -> &Self {
        let all = format!("{}{}", self.stderr, self.stdout);
        assert_eq!(self.code, code, "{all}");
        for word in words {
            assert!(
                all.contains(word) || self.results.to_string().contains(word),
                "no `{word}` in:\n{all}"
            );
        }
        self
    }
}
