//! Exports the benchmarks' own symbols. The collector's benchmark stands in for HIP, and the
//! collector looks up HIP's functions by name.

fn main() {
    println!("cargo::rustc-link-arg-benches=-rdynamic");
    println!("cargo::rerun-if-changed=build.rs");
}
