//! What came into and left memory shows, also when it caused no miss.

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};

use crate::support::{Log, MIB, every_host, evict, page};

const SIZE: u64 = 64 * MIB;

/// Records a program that loads a cold file in these steps and ends at once.
fn loads_the_whole_file(steps: &[&str], check: impl Fn(&Log, &std::path::Path)) {
    every_host(|lab| {
        let cold = lab.held_cold_file("cold", SIZE);
        let (out, log) = lab.record("scan").arg(&cold).args(steps).run();

        let rows = log.file(&cold);
        // A page that the host takes before it is held comes a second time.
        let most = SIZE + rows.sum("evicted");
        assert!((SIZE * 9 / 10..=most).contains(&rows.sum("loaded")), "{log:#?}");
        // How few depends on the kernel's readahead, so the program's own count is the measure.
        assert!(rows.misses() <= out.value("misses"), "{log:#?}");
        assert!(rows.misses() < SIZE / page() / 8, "{log:#?}");
        assert_eq!(log.misses() + log.misses_before(), out.value("total"));
        check(&log, &cold);
    });
}

#[test]
fn a_file_read_in_order_is_loaded_with_few_misses() {
    loads_the_whole_file(&["read"], |log, file| assert!(log.file(file).misses() > 0));
}

#[test]
fn a_file_unmapped_right_after_use_still_shows_what_it_loaded() {
    loads_the_whole_file(&["read", "unmap"], |log, file| {
        assert_eq!(log.file(file).sum("ended"), 1);
    });
}

#[test]
fn map_populate_loads_a_file_without_a_placed_miss() {
    loads_the_whole_file(&["populate", "read"], |log, file| {
        let rows = log.file(file);
        assert_eq!(rows.misses(), 0);
        assert_eq!(rows.last().unwrap().text("advice"), "populate");
    });
}

#[test]
fn a_warm_file_is_resident_and_loads_nothing() {
    every_host(|lab| {
        let warm = lab.warm_file("warm", 4 * MIB);
        let (_, log) = lab.record("scan").arg(&warm).arg("read").run();

        let rows = log.file(&warm);
        assert_eq!((rows.latest("loaded"), rows.sum("loaded")), (Some(0), 0), "{log:#?}");
        for column in ["resident", "file_resident", "file_mapped"] {
            assert_eq!(rows.latest(column), Some(4 * MIB), "{column} in {log:#?}");
        }
    });
}

#[test]
fn eviction_shows_in_evicted_and_resident() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", SIZE);
        let launch = lab.record("scan").option("interval", "100ms").arg(&cold);
        let mut scan = launch.args(["read", "mapped", "release", "released"]).spawn();
        let resident = |log: &Log| log.file(&cold).latest("resident");

        // While the pages are mapped, since a host may reclaim the others at any time.
        scan.wait_for("mapped");
        let log = scan.wait_for_log("a resident file", |log| resident(log) == Some(SIZE));
        assert_eq!(log.file(&cold).sum("evicted"), 0);
        scan.resume();
        scan.wait_for("released");
        scan.wait_for_log("an evicted file", |log| {
            // Again each time: the kernel skips pages that are briefly busy.
            evict(&cold);
            resident(log) == Some(0)
        });

        let rows = scan.finish().1.file(&cold);
        assert_eq!([rows.sum("loaded"), rows.sum("evicted")], [SIZE, SIZE], "{rows:#?}");
    });
}

#[test]
fn an_eviction_from_a_large_idle_file_shows_in_its_interval() {
    every_host(|lab| {
        let warm = lab.warm_file("warm", SIZE);
        let file = std::fs::File::open(&warm).unwrap();
        file.sync_data().unwrap();
        let scan = lab.record("scan").option("interval", "100ms").arg(&warm).arg("idle").spawn();
        scan.wait_for_log("a few samples", |log| log.file(&warm).numbers("resident").len() > 3);

        posix_fadvise(&file, 0, 4 * MIB as i64, PosixFadviseAdvice::POSIX_FADV_DONTNEED).unwrap();
        let evicted_at = std::time::UNIX_EPOCH.elapsed().unwrap();
        let sampled_since = |log: &Log| {
            let rows = log.file(&warm).filter(|row| row.time() > evicted_at);
            rows.numbers("resident").first().copied()
        };
        let log = scan.wait_for_log("a later sample", |log| sampled_since(log).is_some());
        // The kernel skips pages that are briefly busy.
        assert!(sampled_since(&log) < Some(SIZE - 3 * MIB), "{log:#?}");
        scan.finish();
    });
}

#[test]
fn faultmaps_own_memory_has_no_row_unless_it_missed() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 20 * page());
        let (_, log) = lab.record("touch").option("faults", "all").arg(&cold).run();
        assert!(log.sum("minor_faults") > 0, "{log:#?}");
        for name in ["/libfaultmap_preload.so", "/memfd:faultmap"] {
            let rows = log.filter(|row| row.text("path").ends_with(name));
            assert!(rows.is_empty() || rows.misses() > 0, "{rows:#?}");
        }
    });
}

#[test]
fn an_evicted_page_misses_and_loads_again() {
    every_host(|lab| {
        let cold = lab.cold_file("cold", 200 * page());
        let launch = lab.record("scan").option("interval", "50ms").arg(&cold);
        let mut scan = launch.args("random read mapped release released read".split(' ')).spawn();

        scan.wait_for("mapped");
        scan.wait_for_log("a resident file", |log| log.file(&cold).sum("loaded") == 200 * page());
        scan.resume();
        scan.wait_for("released");
        scan.wait_for_log("an evicted file", |log| {
            evict(&cold);
            log.file(&cold).sum("evicted") == 200 * page()
        });

        let rows = scan.finish().1.file(&cold);
        assert_eq!(rows.misses(), 400);
        // A sample can find a page whose miss has yet to end. That miss then looks like a reload.
        let most = 400 + rows.with("loaded_method", "estimated").len() as u64;
        assert!((400..=most).contains(&(rows.sum("loaded") / page())), "{rows:#?}");
    });
}
