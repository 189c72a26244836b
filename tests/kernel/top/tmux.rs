//! A shell in a private tmux server, to type into and to look at.

use std::fs;

use crate::support::{Lab, every_user, has_tool, wait_until};

/// Runs `test` as each user, in a terminal of 100 by 24.
pub fn in_tmux(test: impl Fn(&Lab, &Tmux)) {
    if has_tool("tmux", "-V") {
        every_user(|lab| test(lab, &Tmux::start(lab)));
    }
}

pub struct Tmux<'a>(&'a Lab);

impl<'a> Tmux<'a> {
    pub fn start(lab: &'a Lab) -> Self {
        let tmux = Self(lab);
        lab.faultmap_path();
        // dash, unlike bash, does not mend the terminal after a job.
        tmux.call(&[
            "new-session",
            "-d",
            "-x",
            "100",
            "-y",
            "24",
            "env",
            "PS1=ready> ",
            "dash",
            "-i",
        ]);
        tmux.sees("ready>");
        tmux.enter("PATH=$PWD/bin:$PATH; stty erase ^H -ixon; stty -g >before; echo set$?");
        tmux.sees("set0");
        tmux
    }

    fn command(&self, arguments: &[&str]) -> std::process::Command {
        let mut command = self.0.command("tmux");
        command.env("LANG", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]);
        command.arg(self.0.path("tmux.socket")).args(arguments);
        command
    }

    pub fn call(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Keys by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.call(&[&["send-keys"], keys].concat());
    }

    pub fn enter(&self, line: &str) {
        self.press(&["-l", line]);
        self.press(&["Enter"]);
    }

    /// Starts `faultmap top ARGUMENTS`, and leaves its id in the file `top.pid`.
    pub fn top(&self, arguments: &str) {
        self.0.write("top.sh", format!("echo $$ >top.pid; exec faultmap top {arguments}"));
        self.enter(r"printf '\033[H\033[2J'; dash top.sh");
    }

    pub fn pid_in(&self, file: &str) -> i32 {
        wait_until(file, || fs::read_to_string(self.0.path(file)).ok()?.trim().parse().ok())
    }

    /// With single spaces between words.
    pub fn screen(&self) -> String {
        let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n";
        self.call(&["capture-pane", "-p", "-J"]).lines().map(words).collect()
    }

    #[track_caller]
    pub fn until(&self, what: &str, is_ready: impl Fn(&str) -> bool) -> String {
        wait_until(what, || {
            let screen = self.screen();
            fs::write(self.0.path("last-screen"), &screen).unwrap();
            is_ready(&screen).then_some(screen)
        })
    }

    #[track_caller]
    pub fn sees(&self, text: &str) -> String {
        self.until(text, |screen| screen.contains(text))
    }

    /// Waits for a line that ends in `name` and whose cells after the rate start with `cells`.
    #[track_caller]
    pub fn sees_line(&self, cells: &str, name: &str) -> String {
        let fits = |line: &str| {
            line.ends_with(name)
                && line
                    .split_once(' ')
                    .is_some_and(|(_, rest)| rest.starts_with(&format!("{cells} ")))
        };
        self.until(&format!("{cells} … {name}"), |screen| screen.lines().any(fits))
    }

    /// Waits for the shell, requires the terminal to be as it was, and returns the last exit code.
    #[track_caller]
    pub fn back_at_shell(&self) -> u8 {
        let modes = || self.call(&["display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"]);
        wait_until("the main screen", || (modes() == "0 1 1\n").then_some(()));
        self.until("the prompt", |screen| screen.trim_end().ends_with("ready>"));
        self.enter("code=$?; stty -g >after; echo $code >code");
        let code = self.pid_in("code");
        fs::remove_file(self.0.path("code")).unwrap();
        let [before, after] =
            ["before", "after"].map(|name| fs::read_to_string(self.0.path(name)).unwrap());
        assert_eq!(before, after);
        code as u8
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).output();
    }
}
