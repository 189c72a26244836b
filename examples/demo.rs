//! Builds faultmap, records the `hot_and_cold` example with it, and shows two reports.
//!
//! ```text
//! cargo run --release --example demo
//! ```

use std::env;
use std::error::Error;
use std::path::Path;
use std::process::{Command, ExitCode};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    if let Err(error) = demo() {
        eprintln!("demo: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn demo() -> Result {
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(env!("CARGO_MANIFEST_DIR"));
    build.args(["build", "--workspace", "--lib", "--bins", "--examples"]);
    if !cfg!(debug_assertions) {
        build.arg("--release");
    }
    run(&mut build)?;

    let this = env::current_exe()?;
    let built = this.ancestors().nth(2).ok_or("start this with `cargo run --example demo`")?;
    // Relative where it can be, which keeps the printed commands short.
    let built = built.strip_prefix(env::current_dir()?).unwrap_or(built);
    let library = built.join("libfaultmap_preload.so");
    let log = built.join("demo.csv");

    show(
        Command::new(built.join("examples/hot_and_cold"))
            .env("FAULTMAP_LOG", &log)
            .env("LD_PRELOAD", Path::new(".").join(library)),
    )?;
    let faultmap = built.join("faultmap");
    show(Command::new(&faultmap).arg("report").arg(&log))?;
    show(Command::new(&faultmap).arg("report").arg(&log).args(["--by", "time"]))
}

/// Prints the command as a user would type it, then runs it.
fn show(command: &mut Command) -> Result {
    print!("\n$ ");
    for (name, value) in command.get_envs() {
        print!("{}={} ", name.display(), value.unwrap_or_default().display());
    }
    print!("{}", command.get_program().display());
    for argument in command.get_args() {
        print!(" {}", argument.display());
    }
    println!();
    run(command)
}

fn run(command: &mut Command) -> Result {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot start {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed: {status}").into()) }
}
