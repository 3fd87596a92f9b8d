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

/// The crates whose C symbols go into the archive.
const LIBRARY_CRATES: [&str; 5] = ["collector", "reference", "sanitizer", "sim", "virtual"];
/// The workspace crates that those depend on.
const SUPPORT_CRATES: [&str; 5] = ["gpu", "hazards", "kernels", "ordering", "trace"];

const AUDIT_LIBRARY: &str = "one-copy/lib/libstreamgate-one-copy.so";

type Filter = fn(&str) -> bool;

struct Library {
    /// Relative to the folder that it is unpacked into. The file's name is its soname.
    path: String,
    script: PathBuf,
    /// Becomes the string `streamgate_flavor`, which tells the code what it was linked as.
    flavor: String,
    /// Exports that take the place of another library's. Their crate defines them under this
    /// prefix, or every other library would be linked to them as well.
    renamed: Option<(&'static str, Filter)>,
}

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let archive = build_archive(&out)?;
    let mut table = String::from("&[\n");
    for (index, library) in libraries()?.iter().enumerate() {
        let file = out.join(format!("library-{index}.so"));
        link(library, &archive, &file).with_context(|| format!("cannot link {}", library.path))?;
        writeln!(table, "    ({:?}, include_bytes!({file:?})),", library.path)?;
    }
    let audit = compile_audit_library(&out)?;
    writeln!(table, "    ({AUDIT_LIBRARY:?}, include_bytes!({audit:?})),")?;
    Ok(fs::write(out.join("embedded.rs"), table + "]\n")?)
}

/// Where a crate's source is, as its own build script told cargo.
fn source(name: &str) -> Result<PathBuf> {
    let variable = format!("DEP_STREAMGATE_{}_DIR", name.to_uppercase());
    Ok(env::var(&variable).context(variable)?.into())
}

fn libraries() -> Result<Vec<Library>> {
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

fn build_archive(out: &Path) -> Result<PathBuf> {
    let mut manifest = String::from(
        "[workspace]\n[package]\nname = 'archive'\nedition = '2024'\n\
         [lib]\npath = 'lib.rs'\ncrate-type = ['staticlib']\n\
         [profile.release]\npanic = 'abort'\n",
    );
    for (section, crates) in
        [("dependencies", &LIBRARY_CRATES[..]), ("patch.crates-io", &SUPPORT_CRATES[..])]
    {
        writeln!(manifest, "[{section}]")?;
        for name in crates {
            let folder = source(name)?;
            writeln!(manifest, "streamgate-{name} = {{ path = {:?} }}", folder.to_string_lossy())?;
            watch(&folder)?;
        }
    }
    // Each of cargo's modes has an `out` of its own. Naming one folder for all saves compiling twice.
    println!("cargo::rerun-if-env-changed=STREAMGATE_ARCHIVE_DIR");
    let wrapper = env::var_os("STREAMGATE_ARCHIVE_DIR").map_or(out.join("archive"), PathBuf::from);
    fs::create_dir_all(&wrapper)?;
    fs::write(wrapper.join("Cargo.toml"), manifest)?;
    fs::write(
        wrapper.join("lib.rs"),
        LIBRARY_CRATES.map(|name| format!("use streamgate_{name} as _;\n")).concat(),
    )?;
    // Without the outer lockfile, the nested build would take the newest cached versions.
    let here = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    if let Some(lock) =
        here.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists())
    {
        fs::write(wrapper.join("Cargo.lock"), fs::read(&lock)?)?;
        println!("cargo::rerun-if-changed={}", lock.display());
    }

    let target = env::var("TARGET")?;
    run(Command::new(env::var("CARGO")?)
        .args(["build", "--release", "--offline", "--target", &target, "--manifest-path"])
        .arg(wrapper.join("Cargo.toml"))
        .arg("--target-dir")
        .arg(wrapper.join("target"))
        // Under `cargo clippy` this would lint the crates a second time. A shared build folder
        // would be locked by the outer build.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env("CARGO_BUILD_BUILD_DIR", wrapper.join("target")))?;
    Ok(wrapper.join("target").join(target).join("release/libarchive.a"))
}

/// Asks to be run again when the crate's source changes. Its tests, and crates nested in it, do not count.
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

/// This one library is plain C with no C library, since the dynamic loader itself calls it.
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

/// In a version script, a symbol is a plain name with a semicolon after it. Version names have a dot.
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
