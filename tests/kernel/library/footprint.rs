//! What the library takes of a program's heap and memory.

use super::{cold_file, quietly, readelf};
use crate::support::{Lab, Launch, Launcher, each_of, every_way, page};

#[test]
fn the_heap_is_as_in_the_bare_program_when_main_starts() {
    let modes: [fn(Launch) -> Launch; 4] = [
        |launch| launch,
        |launch| launch.option("advise", "*/data=random"),
        |launch| launch.flag("touches"),
        |launch| launch.flag("no-perf"),
    ];
    every_way(|lab| {
        cold_file(lab);
        let (heap, parent) = (lab.program("library/heap"), lab.program("library/parent"));
        let bare = lab.spawn(&mut lab.command(&heap)).wait().success();
        for mode in modes {
            for launch in [quietly(lab, &heap), quietly(lab, &parent).arg(&heap)] {
                let (out, _) = mode(launch).run();
                assert_eq!((&out.stdout, &*out.stderr), (&bare.stdout, ""));
            }
        }
    });
}

#[test]
fn no_exit_handler_of_the_program_is_pushed_onto_the_heap() {
    each_of(&[Launcher::Preload], |lab| {
        cold_file(lab);
        let heap = lab.program("library/heap");
        let mut used = Vec::new();
        // glibc keeps them in blocks of 32. It allocates all but the first, and has one of its own.
        for count in ["30", "31", "32", "63", "64", "1000"] {
            let bare = lab.spawn(lab.command(&heap).env("HANDLERS", count)).wait().success();
            let (out, _) = lab.record_command(&heap).env("HANDLERS", count).run();
            assert_eq!(out.stdout, bare.stdout, "{count} handlers");
            used.push(bare.value("used"));
        }
        assert!(used[0] < used[2], "the counts miss the end of a block: {used:?}");
    });
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

/// One mapping of the library's file, in bytes.
struct Segment {
    end_in_file: u64,
    resident: u64,
}

/// The library's mappings in a process that joins a recording, by its `smaps`.
fn segments_after_joining(lab: &Lab) -> Vec<Segment> {
    let (out, _) = lab.record("library/parent").args(["/bin/cat", "/proc/self/smaps"]).run();
    let mut segments = Vec::new();
    let mut lines = out.stdout.lines();
    while let Some(line) = lines.find(|line| line.ends_with("/libfaultmap_preload.so")) {
        let words: Vec<_> = line.split_whitespace().collect();
        let (start, end) = words[0].split_once('-').unwrap();
        let rss = lines.find_map(|line| line.strip_prefix("Rss:")?.strip_suffix("kB")).unwrap();
        segments.push(Segment {
            end_in_file: hex(words[2]) + (hex(end) - hex(start)),
            resident: rss.trim().parse::<u64>().unwrap() * 1024,
        });
    }
    assert!(!segments.is_empty(), "{out:#?}");
    segments
}

#[test]
fn a_joining_process_has_at_most_16_pages_of_it() {
    each_of(&[Launcher::Preload], |lab| {
        let bytes: u64 = segments_after_joining(lab).iter().map(|segment| segment.resident).sum();
        assert!(bytes <= 16 * page(), "{} pages", bytes / page());
    });
}

#[test]
fn a_joining_process_maps_nothing_that_it_carries() {
    each_of(&[Launcher::Preload], |lab| {
        // A section's name is followed by its type, its address and its offset.
        let sections = readelf(lab, "--sections").concat();
        let carried = sections.windows(4).filter(|words| words[0].starts_with(".faultmap."));
        let first_carried = carried.map(|words| hex(&words[3])).min().unwrap();
        for segment in segments_after_joining(lab) {
            assert!(segment.end_in_file <= first_carried);
        }
    });
}
