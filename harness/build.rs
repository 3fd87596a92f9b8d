//! Builds the shared libraries that the binary embeds.
//!
//! One nested cargo build makes a static archive of all the library crates. The C compiler then
//! links it once for each library, keeping only what that library's version script exports. A
//! cdylib could not give symbols the versions that real HIP has, and would not survive packaging.

use std::{
    env,
    fmt::Write as _,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use streamgate_ordering::Variant;

/// The crates whose C symbols go into the archive, each with its folder in the checkout.
const LIBRARY_CRATES: [(&str, &str); 5] = [
    ("collector", "profiler/collector"),
    ("reference", "rccl/reference"),
    ("sanitizer", "sanitizer/preload"),
    ("sim", "gpu/sim"),
    ("virtual", "gpu/virtual"),
];
/// The folders of the workspace crates that the library crates depend on.
const SUPPORT_FOLDERS: [&str; 6] =
    ["gpu", "gpu/interpreter", "gpu/kernels", "profiler/trace", "rccl/ordering", "sanitizer/model"];

/// The build script of the archive crate. It saves each library crate's source folder, which only a
/// dependent's build script can learn, in a file that is named after the variable.
const ARCHIVE_BUILD_SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for (name, folder) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("DEP_STREAMGATE_") {
            std::fs::write(name, folder.as_encoded_bytes()).unwrap();
        }
    }
}
"#;

/// Settings for the nested build's profile when the harness is a debug build. They halve the nested
/// build's time. Two crates stay optimised, or their frames would fill the call stacks that the
/// sanitizer reports. So do those that do the tests' heavy work.
const DEBUG_SETTINGS: &str = "opt-level = 0\ncodegen-units = 1\n[profile.release.package]\n\
    streamgate-reference.opt-level = 2\nstreamgate-sanitizer.opt-level = 2\n\
    streamgate-hazards.opt-level = 2\nstreamgate-sim.opt-level = 2\n\
    ruzstd.opt-level = 3\nstreamgate-interpreter.opt-level = 3\n";

/// The same for a release build. Inlining across the sanitizer's modules shortens each launch.
const RELEASE_SETTINGS: &str =
    "[profile.release.package]\nstreamgate-sanitizer.codegen-units = 1\n";

const AUDIT_LIBRARY: &str = "one-copy/lib/libstreamgate-one-copy.so";

type Filter = fn(&str) -> bool;

/// One shared library to link from the archive.
struct Library {
    /// The path under the folder that the library is unpacked into. The file's name is its soname.
    path: String,
    /// The linker version script, which lists the exported symbols.
    script: PathBuf,
    /// Becomes the string `streamgate_flavor`, which tells the code what it was linked as.
    flavor: String,
    /// A prefix, and the exports that have it in the archive. These exports interpose on another
    /// library's functions, so without a prefix every embedded library would be linked to them.
    renamed: Option<(&'static str, Filter)>,
}

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // `cargo clippy` and `cargo test` have different `OUT_DIR`s. This variable lets them share one archive.
    println!("cargo::rerun-if-env-changed=STREAMGATE_ARCHIVE_DIR");
    let archive_crate =
        env::var_os("STREAMGATE_ARCHIVE_DIR").map_or(out.join("archive"), PathBuf::from);
    write_archive_crate(&archive_crate)?;
    let archive = build_archive(&archive_crate)?;
    let mut table = String::from("&[\n");
    for (index, library) in libraries(&archive_crate)?.iter().enumerate() {
        let file = out.join(format!("library-{index}.so"));
        link(library, &archive, &file).with_context(|| format!("cannot link {}", library.path))?;
        writeln!(table, "    ({:?}, include_bytes!({file:?})),", library.path)?;
    }
    let audit = compile_audit_library(&out)?;
    writeln!(table, "    ({AUDIT_LIBRARY:?}, include_bytes!({audit:?})),")?;
    Ok(fs::write(out.join("embedded.rs"), table + "]\n")?)
}

fn libraries(archive_crate: &Path) -> Result<Vec<Library>> {
    let source = |name: &str| {
        let file = archive_crate.join(format!("DEP_STREAMGATE_{}_DIR", name.to_uppercase()));
        let folder = fs::read_to_string(&file).with_context(|| format!("cannot read {file:?}"))?;
        anyhow::Ok(PathBuf::from(folder))
    };
    let library =
        |path, script, flavor: &str| Library { path, script, flavor: flavor.into(), renamed: None };
    let tool = |name: &str| {
        let script = source(name)?.join(format!("{name}.map"));
        anyhow::Ok(library(format!("{name}/lib/libstreamgate-{name}.so"), script, ""))
    };
    let mut all = vec![
        Library {
            renamed: Some(("collector_", |symbol| {
                symbol.eq_ignore_ascii_case("_exit")
                    || symbol.starts_with("cupti")
                    || ["rocprofiler_set_api_table", "rocprofiler_start_context"].contains(&symbol)
            })),
            ..tool("collector")?
        },
        Library { renamed: Some(("sanitizer_", |_| true)), ..tool("sanitizer")? },
        Library { renamed: Some(("virtual_", |_| true)), ..tool("virtual")? },
    ];
    for (hip, sdk) in [("6", "0"), ("7", "1")] {
        let sim = source("sim")?;
        all.push(library(
            format!("sim-{hip}/lib/libamdhip64.so.{hip}"),
            sim.join(format!("hip-{hip}.map")),
            hip,
        ));
        all.push(library(
            format!("sim-{hip}/lib/librocprofiler-sdk.so.{sdk}"),
            sim.join("sdk.map"),
            hip,
        ));
    }
    for variant in Variant::ALL {
        all.push(library(
            format!("ref-{variant}/lib/librccl.so.1"),
            source("reference")?.join("rccl.map"),
            variant.name(),
        ));
    }
    Ok(all)
}

/// Writes a crate that depends on all the library crates and is built as a static archive.
fn write_archive_crate(folder: &Path) -> Result<()> {
    let harness = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let is_checkout = |root: &&Path| {
        LIBRARY_CRATES.iter().all(|(_, folder)| root.join(folder).join("Cargo.toml").exists())
    };
    // A harness that came from a registry has no checkout, and takes the crates from there too.
    let checkout = harness.ancestors().find(is_checkout);
    let mut manifest = format!(
        "[workspace]\n[package]\nname = 'archive'\nedition = '2024'\n\
         [lib]\npath = 'lib.rs'\ncrate-type = ['staticlib']\n\
         [profile.release]\npanic = 'abort'\n{}[dependencies]\n",
        if env::var("PROFILE")? == "release" { RELEASE_SETTINGS } else { DEBUG_SETTINGS }
    );
    let mut source = String::new();
    for (name, folder) in LIBRARY_CRATES {
        let origin = match checkout {
            Some(root) => format!("path = {:?}", root.join(folder).to_string_lossy()),
            None => format!("version = '={}'", env!("CARGO_PKG_VERSION")),
        };
        writeln!(manifest, "streamgate-{name} = {{ {origin} }}")?;
        writeln!(source, "use streamgate_{name} as _;")?;
    }
    if let Some(root) = checkout {
        let folders = LIBRARY_CRATES.map(|(_, folder)| folder).into_iter().chain(SUPPORT_FOLDERS);
        folders.map(|folder| root.join(folder)).try_for_each(|folder| watch(&folder))?;
        println!("cargo::rerun-if-changed={}", root.join("Cargo.toml").display());
    }
    fs::create_dir_all(folder)?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("lib.rs"), source)?;
    fs::write(folder.join("build.rs"), ARCHIVE_BUILD_SCRIPT)?;
    // Without the outer lockfile, the nested build would take the newest cached versions.
    let mut locks = harness.ancestors().map(|folder| folder.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.exists()) {
        fs::write(folder.join("Cargo.lock"), fs::read(&lock)?)?;
        println!("cargo::rerun-if-changed={}", lock.display());
    }
    Ok(())
}

/// Runs the nested cargo, and returns the path of the static archive.
fn build_archive(folder: &Path) -> Result<PathBuf> {
    let (program, target) = (env::var("CARGO")?, env::var("TARGET")?);
    let cargo = |subcommand: &str| {
        let mut command = Command::new(&program);
        command.args([subcommand, "--target", &target, "--manifest-path"]);
        command.arg(folder.join("Cargo.toml"));
        command
    };
    // The outer cargo downloads only what it compiles, so a first build lacks a few locked crates.
    if !cargo("fetch").arg("--offline").output()?.status.success() {
        run(&mut cargo("fetch")).context("cannot download crates; run `cargo fetch` first")?;
    }
    run(cargo("build")
        .args(["--release", "--offline", "--target-dir"])
        .arg(folder.join("target"))
        // Under `cargo clippy`, the wrapper would lint the crates a second time.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // A build folder that the user has configured would be locked by the outer build.
        .env("CARGO_BUILD_BUILD_DIR", folder.join("target")))?;
    Ok(folder.join("target").join(target).join("release/libarchive.a"))
}

/// Tells cargo to run this script again when the source of the crate in `folder` changes. The crate's
/// tests, and crates nested in its folder, are not watched.
fn watch(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_file() || ["src", "c", "objects"].iter().any(|name| path.ends_with(name)) {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    Ok(())
}

fn c_compiler() -> Result<Command> {
    Ok(cc::Build::new().debug(false).cargo_metadata(false).try_get_compiler()?.to_command())
}

/// Compiles the `LD_AUDIT` library. It uses no C library, since the dynamic loader itself calls it.
fn compile_audit_library(out: &Path) -> Result<PathBuf> {
    let (source, file) = ("c/one_copy.c", out.join("one-copy.so"));
    println!("cargo::rerun-if-changed={source}");
    let flags = ["-shared", "-nostdlib", "-ffreestanding", "-fno-stack-protector", "-Wl,-z,defs"];
    run(c_compiler()?.args(flags).args([source, "-o"]).arg(&file)).map(|()| file)
}

fn link(library: &Library, archive: &Path, file: &Path) -> Result<()> {
    let flavor = file.with_extension("c");
    fs::write(&flavor, format!("const char streamgate_flavor[] = {:?};\n", library.flavor))?;
    let script = fs::read_to_string(&library.script)?;
    let soname = library.path.rsplit('/').next().unwrap_or_default();
    let mut command = c_compiler()?;
    command.args([
        "-shared",
        "-Wl,--gc-sections,--strip-debug,-z,defs,-z,nodelete",
        &format!("-Wl,-soname,{soname}"),
    ]);
    command.arg("-Xlinker").arg(format!("--version-script={}", library.script.display()));
    command.args(exported_symbols(&script).map(|symbol| match library.renamed {
        Some((prefix, applies)) if applies(symbol) => {
            format!("-Wl,-u,{prefix}{symbol},--defsym={symbol}={prefix}{symbol}")
        }
        _ => format!("-Wl,-u,{symbol}"),
    }));
    run(command.arg(flavor).arg(archive).args(["-lpthread", "-ldl", "-lm", "-lrt", "-o"]).arg(file))
}

/// Lists the symbols in a version script: the plain names before a semicolon. Version names have a dot.
fn exported_symbols(script: &str) -> impl Iterator<Item = &str> {
    let is_name =
        |word: &&str| word.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    script.split_whitespace().filter_map(|word| word.strip_suffix(';')).filter(is_name)
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
