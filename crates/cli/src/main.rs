//! The `llmdump` tool, as Cargo installs it.

fn main() -> std::process::ExitCode {
    llmdump_cli::main(std::env::args_os(), None)
}
