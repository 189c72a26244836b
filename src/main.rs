//! The `faultmap` command.

fn main() -> std::process::ExitCode {
    faultmap::cli::main()
}
