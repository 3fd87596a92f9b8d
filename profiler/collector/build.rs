//! Tells the harness, which compiles this crate into a shared library, where the source is.

fn main() {
    println!("cargo::metadata=dir={}", env!("CARGO_MANIFEST_DIR"));
    // The benchmark plays the runtime, whose functions the collector looks up by name.
    println!("cargo::rustc-link-arg-benches=-rdynamic");
    println!("cargo::rerun-if-changed=build.rs");
}
