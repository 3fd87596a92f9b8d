//! Compiles the kernels for the host, and tells the harness where this crate's source is.

fn main() {
    cc::Build::new().file("c/host.c").opt_level(2).compile("streamgate_host_kernels");
    println!("cargo::metadata=dir={}", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=c");
}
