//! Compiles the kernels for the host.

fn main() {
    cc::Build::new().file("c/host.c").opt_level(3).compile("streamgate_host_kernels");
    println!("cargo::rerun-if-changed=c");
}
