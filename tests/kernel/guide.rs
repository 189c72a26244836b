//! Runs the commands of `docs/guide.md` in order, and checks what it says that holds on any disk.

use crate::cache::fincore;
use crate::support::{HeldPages, Lab, Launcher, Log, MIB, User, evict, has_tool, unsupported};

const GUIDE: &str = include_str!("../../docs/guide.md");

/// One block of commands, with the output that the guide shows for it and the output that it gave.
#[derive(Debug)]
struct Step {
    commands: &'static str,
    shown: &'static str,
    printed: String,
}

/// The content of the first code block in `language`, if `text` has one.
fn block<'a>(text: &'a str, language: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("```{language}\n"))?.1.split_once("```")?.0)
}

/// Returns what the line printed.
fn run_line(lab: &Lab, line: &str) -> String {
    let database = lab.path("orders.db");
    // The guide describes a host with memory to spare, where what was warmed or read ahead stays.
    let _held = line.starts_with("faultmap run").then(|| HeldPages::of(&database));
    let mut shell = lab.command("sh");
    shell.args(["-ec", &format!("PATH=$1:$PATH\nexec 2>&1\n{line}"), "sh"]);
    let out = lab.spawn(shell.arg(lab.faultmap_path().parent().unwrap())).wait().success();
    // The command leaves a file alone that the host has reclaimed whole, and so its marks too.
    if line.starts_with("faultmap evict") && fincore(&database) == 0 {
        evict(&database);
    }
    out.stdout
}

fn follow_guide(lab: &Lab) -> Vec<Step> {
    lab.write("shop.py", include_str!("../../examples/shop.py"));
    let mut steps = Vec::new();
    for section in GUIDE.split("```sh\n").skip(1) {
        let (commands, rest) = section.split_once("```").unwrap();
        let printed = commands.lines().map(|line| run_line(lab, line)).collect();
        steps.push(Step { commands, shown: block(rest, "text").unwrap_or(""), printed });
    }
    steps
}

/// What the first block that holds `command` printed.
#[track_caller]
fn output_of<'a>(steps: &'a [Step], command: &str) -> &'a str {
    &steps.iter().find(|step| step.commands.contains(command)).expect(command).printed
}

#[track_caller]
fn assert_prints(steps: &[Step], command: &str, text: &str) {
    let printed = output_of(steps, command);
    assert!(printed.contains(text), "`{command}` did not print {text:?}:\n{printed}");
}

#[test]
fn the_guide_leads_from_the_stall_to_its_fix() {
    if !has_tool("sqlite3", "-version") || !has_tool("python3", "--version") {
        return;
    }
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    let steps = follow_guide(&lab);
    let database = lab.path("orders.db");
    let rows = |log: &str| Log::read(&lab.path(log)).file(&database);

    for text in ["customers owe 102,095.04", "Counters agree", "FAILED"] {
        assert!(GUIDE.contains(text), "the guide no longer shows {text:?}");
        for step in &steps {
            assert!(step.printed.contains(text) || !step.shown.contains(text), "{text}: {step:#?}");
        }
    }

    // The diagnosis: the table misses, more than its index, in a call of SQLite's.
    assert_prints(&steps, "report first.csv", "A cold start");
    let before = rows("before.csv");
    assert!(before.with("tag", "orders").misses() > before.with("tag", "by_customer").misses());
    assert!(before.sum("stall_us") > 0);
    assert_prints(&steps, "--format folded", "sqlite3");
    assert!(lab.path("report.html").is_file());

    // Advice: 100 customers have about 20 orders each, and each order's page is a miss.
    assert_prints(&steps, "faultmap try", "baseline");
    assert_prints(&steps, "faultmap try", "orders.db=populate");
    let needed = rows("needed.csv").misses();
    assert!((1800..2400).contains(&needed), "{needed} misses without readahead");
    assert!(needed > rows("first.csv").misses());

    // Warming.
    let warmed = rows("warmed.csv");
    assert_eq!(warmed.misses(), 0);
    assert!(warmed.latest("resident").unwrap() < 10 * MIB, "{warmed:#?}");

    // The index, and the gate that notices its loss.
    assert_eq!(rows("after.csv").with("tag", "orders").misses(), 0);
    assert_prints(&steps, "--fail-above", "exit status 1");

    let touches = rows("touches.csv");
    if !touches.with("touch_method", "upper_bound").is_empty() {
        return unsupported("exact touches need userfaultfd and Linux 6.7");
    }
    assert!((7 * MIB..10 * MIB).contains(&touches.sum("touched")), "{touches:#?}");
    assert_prints(&steps, "--touches", "Readahead loads far more");
}

#[test]
fn the_readme_shows_a_report_from_the_guide() {
    let report = block(include_str!("../../README.md"), "text").unwrap();
    assert!(GUIDE.contains(report), "the guide lacks:\n{report}");
}
