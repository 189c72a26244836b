//! `faultmap top LOG`: following a log by its name, and the keys.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use super::tmux::in_tmux;
use super::wait_for_round;

fn opening(pid: u32, time: u32) -> String {
    format!(
        "time,kind,pid,path,misses,note\n{time},note,{pid},,,format=1\n{time},note,{pid},,,command=job{pid}\n"
    )
}

fn interval(time: u32, files: &[(&str, u32)]) -> String {
    let rows = files.iter().map(|(path, misses)| format!("{time},file,1,{path},{misses},\n"));
    rows.collect::<String>() + &format!("{time},check,1,[unplaced],0,\n")
}

fn append(log: &Path, text: &str) {
    File::options().append(true).open(log).unwrap().write_all(text.as_bytes()).unwrap();
}

#[test]
fn a_log_is_followed_through_partial_rows_rotation_and_a_new_recording() {
    in_tmux(|lab, tmux| {
        let log = lab.write("log", "");
        tmux.top("log");
        tmux.sees("waiting");
        append(&log, &(opening(1, 10) + &interval(10, &[("/a", 5)]) + "11,file,1,/a,12"));
        tmux.sees_line("5", "/a");
        append(&log, &("0,\n".to_owned() + &interval(11, &[])));
        tmux.sees("120 misses/s, 125 misses in 2 s");

        append(&log, &(interval(12, &[("/a", 1)]) + "12,note,1,,,end=rotated\n"));
        fs::rename(&log, lab.path("log.1")).unwrap();
        lab.write("log", opening(1, 13) + "13,note,1,,,part=2\n" + &interval(13, &[("/a", 4)]));
        tmux.sees("130 misses in 4 s");

        // Longer than the old one, so that its length gives nothing away.
        let new =
            opening(2, 50) + &(50..60).map(|time| interval(time, &[("/b", 3)])).collect::<String>();
        File::options().write(true).open(&log).unwrap().write_all(new.as_bytes()).unwrap();
        let screen = tmux.sees_line("30", "/b");
        assert!(screen.contains("job2") && !screen.contains("/a"), "{screen}");

        fs::write(&log, "no log\n".repeat(20_000)).unwrap();
        assert_eq!(tmux.back_at_shell(), 1);
        tmux.sees("not a faultmap log");
    });
}

#[test]
fn keys_sort_filter_and_pause_and_the_view_follows_the_terminals_size() {
    in_tmux(|lab, tmux| {
        let rows =
            interval(1, &[("/old", 900), ("/\x1b]2;title\x07", 1)]) + &interval(2, &[("/new", 20)]);
        let log = lab.write("log", opening(1, 1) + &rows);
        let in_order = |first: &str, second: &str| {
            tmux.until(first, |screen| {
                screen.split_once(first).is_some_and(|(_, rest)| rest.contains(second))
            })
        };
        tmux.top("log");
        assert!(in_order("/new", "/old").contains(r"/\x1b]2;title\x07"));
        assert_ne!(tmux.call(&["display", "-p", "#{pane_title}"]), "title\n");
        tmux.press(&["s"]);
        in_order("/old", "/new");
        tmux.press(&["r"]);
        in_order("/new", "/old");
        tmux.press(&["/", "O", "q", "BSpace", "Enter"]);
        tmux.until("only /old", |screen| screen.contains("/old") && !screen.contains("/new"));
        tmux.press(&["Escape"]);
        tmux.sees("/new");

        tmux.press(&["p"]);
        tmux.sees("PAUSED");
        append(&log, &interval(3, &[("/new", 7)]));
        for thread in fs::read_dir(format!("/proc/{}/task", tmux.pid_in("top.pid"))).unwrap() {
            wait_for_round(&thread.unwrap().path());
        }
        // The change of order shows that this frame was drawn after the new rows were read.
        tmux.press(&["r"]);
        in_order("/old", "/new");
        tmux.sees_line("20", "/new");
        tmux.press(&["r", "p"]);
        tmux.sees_line("27", "/new");

        for (columns, lines, text) in [("30", "8", "/new"), ("2", "2", ""), ("160", "40", "mapped")]
        {
            tmux.call(&["resize-window", "-x", columns, "-y", lines]);
            tmux.until(text, |screen| {
                screen.contains(text) && screen.contains("mapped") == (text == "mapped")
            });
        }
        tmux.press(&["q"]);
        assert_eq!(tmux.back_at_shell(), 0);
    });
}

#[test]
fn of_a_long_log_only_the_end_is_read_and_the_view_says_so() {
    in_tmux(|lab, tmux| {
        let path = lab.write("log", opening(1, 0));
        let mut log = BufWriter::new(File::options().append(true).open(path).unwrap());
        let long = format!("/{}/steady", "x".repeat(1000));
        for time in 0..12_000 {
            let name = if time < 1000 { format!("{long}/early") } else { long.clone() };
            log.write_all(interval(time, &[(&name, 2)]).as_bytes()).unwrap();
        }
        log.write_all(interval(12_000, &[("/latest", 77)]).as_bytes()).unwrap();
        drop(log);
        tmux.top("log");
        let screen = tmux.sees_line("77", "/latest");
        for text in ["job1", "misses in the last 2 h", "only the end of this log was read"] {
            assert!(screen.contains(text) && !screen.contains("early"), "{screen}");
        }
    });
}
