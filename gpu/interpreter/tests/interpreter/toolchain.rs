//! Compiles C for a GPU and for the host with clang.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use libloading::Library;
use streamgate_interpreter::Chip;

pub fn chip_name(chip: Chip) -> String {
    format!("{chip:?}").to_lowercase()
}

fn clang(source: &Path, flags: &str, extension: &str) -> PathBuf {
    let output = source.with_extension(extension);
    let mut clang = Command::new("clang-22");
    clang.args(["-w", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing"]);
    clang.arg(source).args(flags.split_whitespace()).arg("-o").arg(&output);
    assert!(clang.status().expect("clang-22 is installed").success(), "{clang:?}");
    output
}

/// Returns the path of the code object, which is beside the source.
pub fn compile_for_gpu(source: &Path, chip: Chip, flags: &str) -> PathBuf {
    let target =
        format!("--target=amdgcn-amd-amdhsa -mcpu={} -nogpulib -nostdlib", chip_name(chip));
    clang(source, &format!("{target} {flags}"), "co")
}

pub fn compile_for_host(source: &Path, flags: &str) -> Library {
    let precision =
        "-Xclang -ffloat16-excess-precision=none -Xclang -fbfloat16-excess-precision=none";
    let file =
        clang(source, &format!("-shared -fPIC -march=x86-64-v3 {precision} {flags} -lm"), "so");
    // SAFETY: the library has no constructors.
    unsafe { Library::new(file) }.unwrap()
}
