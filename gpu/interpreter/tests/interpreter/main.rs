//! Tests the interpreter. The ignored tests need clang and LLVM's tools, and `ci/check-interpreter`
//! runs them.

mod disassembly;
mod generator;
mod host;
mod machine_code;
mod own_kernels;
mod random_programs;
mod toolchain;
mod waves;
