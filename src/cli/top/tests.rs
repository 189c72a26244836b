//! The view of logs that are written out here. `tests/kernel/top.rs` has the real terminal.

use std::io::{Cursor, Read};
use std::sync::Mutex;
use std::time::SystemTime;

use nix::sys::termios::tcgetattr;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::controls::Controls;
use super::counts::MAX_NAMES;
use super::live_log::LiveLog;
use super::screen::{LEAVE, Screen};
use super::view::FrameView;
use super::{follow, keys};

const HEADER: &str = "time,kind,path,misses,method,note,tag,region,size,resident,ended\n";

/// Rows may leave out their last cells.
fn read(rows: &str) -> LiveLog {
    let padded = rows
        .lines()
        .map(|row| format!("{}{}\n", row.trim(), ",".repeat(10 - row.matches(',').count())));
    read_log(HEADER.to_owned() + &padded.collect::<String>())
}

fn read_log(log: String) -> LiveLog {
    let live = Mutex::default();
    follow::read(Cursor::new(log), &live, SystemTime::now).unwrap();
    live.into_inner().unwrap()
}

/// The screen of a whole log's tags.
pub fn tag_screen(log: String) -> String {
    screen(&read_log(log), "t", 100, 24)
}

/// The screen after these keys, with single spaces between words.
fn screen(live: &LiveLog, typed: &str, width: u16, height: u16) -> String {
    let (mut controls, mut frame) =
        (Controls::default(), Buffer::empty(Rect::new(0, 0, width, height)));
    for key in keys::parse(typed.as_bytes()).into_iter().map(Some).chain([None]) {
        frame.reset();
        FrameView { live, controls: &mut controls, output: None, remark: None }.draw(&mut frame);
        if let Some(key) = key {
            controls.press(key, false);
        }
    }
    let line = |y| (0..width).map(|x| frame[(x, y)].symbol()).collect::<String>();
    (0..height).map(|y| line(y).split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_shows(live: &LiveLog, typed: &str, expected: &[&str]) {
    let screen = screen(live, typed, 100, 24);
    for text in expected {
        assert!(screen.contains(text), "no {text:?} in\n{screen}");
    }
}

#[test]
fn a_rate_covers_the_last_second_whatever_the_interval() {
    let short = "1,note,,,,interval=0.5\n1,file,/a,100\n1,check\n1.5,file,/a,20\n1.5,check\n2,file,/a,3\n2,check,,1";
    assert_shows(
        &read(short),
        "",
        &["24 misses/s, 124 misses in 1.5 s, 1 unplaced", "\n23 123 - - █▂▁ /a\n", "[unplaced]"],
    );
    let long = "0,note,,,,interval=10\n0,file,/a,5\n0,check";
    assert_shows(&read(long), "", &["\n0.5 5 "]);
    assert_shows(&read(&format!("{short}\n2,note,,,,end=exit")), "", &["peak/s", "\n120 123 "]);
}

#[test]
fn estimates_and_lower_bounds_are_marked() {
    let estimated = read("1,file,/a,7,estimated\n1,check,,0,estimated");
    assert_shows(&estimated, "", &["\n7 misses/s, 7 misses", "\n~7 ~7 ", "~ estimated"]);
    let lost = "1,file,/a,7,exact\n1,check\n2,check,,5,lower_bound";
    assert_shows(&read(lost), "", &["\n≥0 ≥7 ", "≥ at least", "lost records"]);
    assert_shows(&read(&format!("{lost}\n3,file,/a,1,exact\n3,check")), "", &["\n1 ≥8 "]);
    let gap = read("1,file,/a,7\n1,check\n9,note,,,,gap=7\n9,check,,800");
    assert_shows(&gap, "", &["~800 misses/s, 807 misses", "~0 ≥7 "]);
    assert_shows(
        &read("1,file,/a,x\n1,file,/a,2\n1,check"),
        "",
        &["≥2 misses", "1 row could not be read"],
    );
}

#[test]
fn a_tag_adds_up_its_files_but_not_two_mappings_of_one() {
    let rows = "1,file,/a,1,,,hot,1,4096,4096\n1,file,/a,1,,,hot,2,4096,4096\n1,file,/b,1,,,hot,3,4096,0\n1,file,/b,9\n1,file,/c,1,,,gone,4,4096,0,1\n1,check";
    assert_shows(
        &read(rows),
        "t",
        &["3 3 50% 8.0 KiB █ hot", "9 9 - - █ [untagged]", "(0%) 4.0 KiB █ gone"],
    );
}

#[test]
fn a_hosts_log_opens_on_its_cgroups_and_enter_goes_down_to_the_files_of_one_or_of_a_process() {
    let live = read_log(
        "time,kind,path,misses,note,pid,process,cgroup\n1,note,,,scope=--all,,,\n\
         1,file,/a,5,,7,db,/s.slice/db.service\n1,file,/b,9,,8,vacuum,/s.slice/db.service\n\
         1,file,/c,11,,9,web,/web\n1,check,,0,,,,\n"
            .into(),
    );
    let names = |typed| {
        let screen = screen(&live, typed, 100, 24);
        let names = screen.lines().filter_map(|line| Some(line.split_once("█ ")?.1.to_owned()));
        names.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(names(""), "db.service, 8 vacuum, 7 db, /web, 9 web");
    assert_eq!(names("\r"), "/b, /a");
    assert_eq!(names("jj\r"), "/a");
    assert_eq!(names("jj\r\x1bj\r"), "/c");
    assert_eq!(names("/vac\r"), "db.service, 8 vacuum");
    assert_eq!(names("t"), "/c, /b, /a");
}

#[test]
fn files_that_come_and_go_take_bounded_memory_and_lose_no_miss() {
    let files = 3 * MAX_NAMES;
    let rows: String = (0..files).map(|n| format!("{n},file,/f{n}x,1\n{n},check\n")).collect();
    let mut live = read(&format!("0,file,/big,99\n{rows}"));
    let counts = &live.sums().files;
    assert!(counts.entries.len() <= MAX_NAMES);
    let kept: u64 = counts.entries.values().map(|entry| entry.total.misses).sum();
    assert_eq!(kept + counts.others.total.misses, files as u64 + 99);
    assert_shows(&live, "s", &["[others]", "\n0 99 "]);

    let name = (0..files)
        .map(|n| format!("/f{n}x"))
        .find(|name| !counts.entries.contains_key(name))
        .unwrap();
    let again = format!("time,kind,path,misses\n{files},file,{name},5\n");
    let mut rows: Vec<_> = crate::log::Reader::new(Cursor::new(again)).unwrap().flatten().collect();
    live.add(&mut rows, SystemTime::now());
    assert_shows(&live, &format!("/{name}\r"), &["\n5 ≥5 "]);
}

#[test]
fn every_page_is_drawn_at_every_size_without_a_control_character() {
    let live = read(
        "1,note,,,,command=a\x1b[2J数据\n1,note,,,,warning=\x07数据 x\n1,file,/数据\x1b]0;x\x07\u{202e},7,,,\u{9b}1m\n1,check",
    );
    for typed in ["", "t", "?\x1b[F", "w", "o", "/\u{9b}", "sss\x1b[6~"] {
        for (width, height) in
            (0..70).chain([300]).flat_map(|width| [0, 1, 2, 4, 13].map(|height| (width, height)))
        {
            let screen = screen(&live, typed, width, height);
            assert!(
                screen.chars().all(|c| c == '\n' || !c.is_control() && c != '\u{202e}'),
                "{screen:?}"
            );
        }
    }
    assert!(screen(&live, "", 300, 24).contains(r"\x1b]0;x\x07\xe2\x80\xae"));
}

#[test]
fn a_line_inside_a_path_is_not_taken_for_the_start_of_an_interval() {
    let (before, after) =
        ("of a path\n1,check,fake\nend\",3\n1,check,real\n", "2,check,real\n3,file,\"cut");
    assert_eq!(follow::after_check_row(format!("{before}{after}").as_bytes()), Some(before.len()));
}

#[test]
fn a_panic_on_any_thread_gives_the_terminal_back() {
    let pty = nix::pty::openpty(None, None).unwrap();
    let before = tcgetattr(&pty.slave).unwrap();
    let mut screen = Screen::on(pty.slave.try_clone().unwrap().into());
    assert!(screen.enter().unwrap());
    assert_ne!(tcgetattr(&pty.slave).unwrap(), before);
    std::thread::spawn(|| panic!("on purpose")).join().unwrap_err();
    assert_eq!(tcgetattr(&pty.slave).unwrap(), before);
    let (mut master, mut sent) = (std::fs::File::from(pty.master), Vec::new());
    drop((screen, pty.slave));
    let _ = master.read_to_end(&mut sent);
    assert!(sent.ends_with(LEAVE));
}
