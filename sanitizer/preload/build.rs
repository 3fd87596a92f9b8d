//! Tells `harness/build.rs` where this crate's linker version scripts are.

fn main() {
    println!("cargo::metadata=dir={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=build.rs");
}
