//! The `streamgate` command.

fn main() -> std::process::ExitCode {
    streamgate::main()
}
