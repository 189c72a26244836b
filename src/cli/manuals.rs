//! `faultmap manuals`, which is hidden: man pages and shell completions, for `packaging/deb`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

/// Write man pages and shell completions
#[derive(clap::Args)]
pub struct ManualsArgs {
    /// A folder laid out like /usr/share
    share: PathBuf,
}

pub fn main(args: ManualsArgs, command: &clap::Command) -> anyhow::Result<ExitCode> {
    write(&args.share, command).with_context(|| format!("cannot write under {:?}", args.share))?;
    Ok(ExitCode::SUCCESS)
}

fn write(share: &Path, command: &clap::Command) -> std::io::Result<()> {
    let folder = |name| fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    clap_mangen::generate_to(visible(command).disable_help_subcommand(true), folder("man/man1")?)?;
    for (shell, place, name) in [
        (Shell::Bash, "bash-completion/completions", "faultmap"),
        (Shell::Zsh, "zsh/vendor-completions", "_faultmap"),
        (Shell::Fish, "fish/vendor_completions.d", "faultmap.fish"),
    ] {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut visible(command), "faultmap", &mut script);
        fs::write(folder(place)?.join(name), script)?;
    }
    Ok(())
}

/// The command without its hidden subcommands, which the completions would offer too.
fn visible(whole: &clap::Command) -> clap::Command {
    clap::Command::new("faultmap")
        .version(env!("CARGO_PKG_VERSION"))
        .about(whole.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}
