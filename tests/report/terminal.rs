//! What a terminal gets of text that could steer it.

use std::fs::File;
use std::io::Read;

use serde_json::Value;

use crate::Log;
use crate::command::subcommand;

const PATH: &str = "/a\x1b]0;title\x07\r\n\u{9b}\u{7f}\u{202e}";

fn on_terminal(name: &str, logs: &[&str], args: &str) -> String {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let (mut command, _dir) = subcommand(name, logs, args);
    let mut child = command.stdout(terminal.slave).spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // A terminal that has been closed ends with an error.
    let _ = File::from(terminal.master).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    let shown = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
    assert!(!shown.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{shown:?}");
    shown
}

#[test]
fn csv_is_escaped_and_json_still_means_the_same() {
    let log = Log::new().file(PATH, "misses=1").counted(1).end();
    for (name, logs) in [("report", &[&*log][..]), ("diff", &[&log, &log])] {
        let csv = on_terminal(name, logs, "--format csv");
        assert!(
            csv.contains(r#""/a\x1b]0;title\x07\x0d\x0a\xc2\x9b\x7f\xe2\x80\xae",1,"#),
            "{csv}"
        );
        let json: Value = serde_json::from_str(&on_terminal(name, logs, "--format json")).unwrap();
        assert_eq!(json["rows"][0]["path"], PATH);
    }
}
