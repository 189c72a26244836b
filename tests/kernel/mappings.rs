//! A miss belongs to the mapping that held its address at that moment.

use std::collections::{HashMap, HashSet};

use crate::support::{every_host, evict, page};

#[test]
fn six_hundred_files_at_one_address_each_get_their_own_misses() {
    every_host(|lab| {
        let pages = |index: usize| index as u64 % 3 + 1;
        // Writing them all before the first flush lets the file system commit them together.
        let files: Vec<_> =
            (0..600).map(|i| lab.warm_file(format!("f{i}"), pages(i) * page())).collect();
        for file in &files {
            evict(file);
        }
        let (out, log) = lab.record("reuse").args(&files).run();

        let mut misses = HashMap::<_, u64>::new();
        for row in log.iter() {
            *misses.entry(row.text("path")).or_default() += row.misses();
        }
        for (i, file) in files.iter().enumerate() {
            assert_eq!(misses.get(file.to_str().unwrap()), Some(&pages(i)), "{file:?}");
        }
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
    });
}

/// Runs one case of `reshape.c`, in which the first file misses `expected` times.
fn reshape(how: &str, expected: u64) {
    every_host(|lab| {
        let (a, b) = (lab.cold_file("a", 100 * page()), lab.cold_file("b", 20 * page()));
        let (out, log) = lab.record("reshape").arg(how).args([&a, &b]).run();

        assert_eq!([out.value("a"), out.value("b")], [expected, 20], "by getrusage");
        assert_eq!([log.file(&a).misses(), log.file(&b).misses()], [expected, 20], "{log:#?}");
        if how == "protect" {
            let regions: HashSet<_> = log.file(&a).numbers("region").into_iter().collect();
            assert_eq!(regions.len(), 1, "{log:#?}");
        }
    });
}

#[test]
fn both_halves_of_a_split_mapping_keep_their_file() {
    reshape("split", 80);
}

#[test]
fn mprotect_makes_no_new_region() {
    reshape("protect", 100);
}

#[test]
fn map_fixed_takes_over_only_what_it_covers_and_only_from_then_on() {
    reshape("replace", 85);
}

#[test]
fn a_mapping_moved_by_mremap_keeps_its_file() {
    reshape("move", 100);
}

#[test]
fn a_part_moved_by_mremap_keeps_its_file() {
    reshape("move-part", 70);
}

#[test]
fn a_mapping_shrunk_and_grown_in_place_keeps_its_file() {
    reshape("grow-in-place", 80);
}

#[test]
fn a_mapping_grown_as_it_moves_keeps_its_file() {
    reshape("grow-and-move", 100);
}

#[test]
fn the_log_does_not_grow_with_calls_of_mmap() {
    every_host(|lab| {
        let cold = lab.held_cold_file("cold", 100 * page());
        let (_, log) = lab.record("churn").arg(&cold).arg("2000").run();

        assert_eq!(log.file(&cold).misses(), 100);
        // The folded row, and one each for the mappings that span the interval's start and end.
        assert!(log.file(&cold).len() <= 3 * log.checks().len(), "{log:#?}");
    });
}

#[test]
fn a_region_ends_when_it_is_unmapped_and_not_when_the_program_does() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 10 * page());
        let launch = lab.record("scan").option("interval", "50ms").arg(&cold);
        let mut scan = launch.args(["random", "read", "mapped", "unmap", "unmapped"]).spawn();

        let log = scan.wait_for_log("the misses", |log| log.file(&cold).misses() == 10);
        assert_eq!(log.file(&cold).sum("ended"), 0);
        scan.resume();
        scan.wait_for_log("the region's end", |log| log.file(&cold).sum("ended") == 1);
        assert_eq!(scan.finish().1.file(&cold).sum("ended"), 1);
    });
}

#[test]
fn advice_follows_madvise_and_mlock() {
    let steps = [
        ("random", "random"),
        ("sequential", "sequential"),
        ("lock", "locked+sequential"),
        ("normal", "locked"),
        ("unlock", ""),
        ("willneed", "willneed"),
    ];
    every_host(|lab| {
        // Small enough for the lowest usual RLIMIT_MEMLOCK, 64 KiB.
        let file = lab.warm_file("file", page());
        let launch = lab.record("scan").option("interval", "50ms").arg(&file);
        let mut scan = launch.args(steps.iter().flat_map(|(step, _)| [step, "wait"])).spawn();
        for (step, expected) in steps {
            scan.wait_for_log(&format!("advice {expected:?} after {step}"), |log| {
                log.file(&file).last().is_some_and(|row| {
                    let mut words: Vec<_> = row.text("advice").split('+').collect();
                    words.sort_unstable();
                    words.join("+") == expected
                })
            });
            scan.resume();
        }
        scan.finish();
    });
}
