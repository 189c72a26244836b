//! Recordings with the labels that `faultmap labels` makes for SQLite and safetensors.

use std::collections::BTreeMap;
use std::fs;

use serde_json::json;

use super::{LOG, by_tag, counts, record};
use crate::real_programs::orders_database;
use crate::support::{HeldPages, Perf, every_user, every_way, evict, has_tool, page};

/// Adds `each` to a label for every offset in one of its ranges, which must not overlap.
fn bucket(labels: &str, offsets: &[u64], each: u64) -> BTreeMap<String, u64> {
    let (mut ranges, mut sums) = (BTreeMap::<u64, (u64, &str)>::new(), BTreeMap::new());
    for line in labels.lines().skip(1) {
        let [_, start, length, label] = line.split(',').collect::<Vec<_>>()[..] else { panic!() };
        ranges.insert(start.parse().unwrap(), (length.parse().unwrap(), label));
        sums.insert(label.to_owned(), 0);
    }
    for offset in offsets {
        let (start, (length, label)) = ranges.range(..=offset).next_back().unwrap();
        assert!(offset - start < *length, "no label at {offset}");
        *sums.get_mut(*label).unwrap() += each;
    }
    sums
}

#[test]
fn sqlite_tables_and_indexes_equal_perfs_addresses_and_mincore() {
    if !has_tool("sqlite3", "-version") {
        return;
    }
    every_way(|lab| {
        let Some(perf) = Perf::new(lab) else { return };
        let database = orders_database(lab);
        lab.faultmap(["labels", "orders.db", "-o", "labels.csv"]).success();
        let labels = fs::read_to_string(lab.path("labels.csv")).unwrap();
        let resident = || {
            let out = lab.spawn(lab.command(lab.program("resident_offsets")).arg(&database)).wait();
            bucket(&labels, &out.success().values("offset"), page())
        };
        evict(&database);
        let _held = HeldPages::of(&database);

        let launch = lab.record_command("sqlite3").arg(&database).option("labels", "labels.csv");
        let mut sqlite =
            launch.option("interval", "100ms").log_to(LOG).under(perf.record()).spawn();
        sqlite.send(b"PRAGMA mmap_size = 268435456;\n");
        sqlite.send(b"SELECT 'orders=' || count(hex(details)) FROM orders WHERE customer < 100;\n");
        assert_eq!(sqlite.wait_for("orders"), 1000);
        // Readahead goes on for a moment after the query.
        sqlite.wait_for_log("residency to settle", |log| {
            resident()
                .iter()
                .all(|(tag, bytes)| log.with("tag", tag).latest("resident") == Some(*bytes))
        });
        sqlite.send(b".quit\n");
        sqlite.finish();

        let theirs = bucket(&labels, &perf.offsets_by_file()[&database], 1);
        assert!(theirs["orders"] > 0 && theirs["by_customer"] > 0, "{theirs:?}");
        assert_eq!(by_tag(lab, "misses"), theirs);
        assert_eq!(by_tag(lab, "resident"), resident());
    });
}

#[test]
fn each_tensor_gets_the_misses_in_it() {
    every_user(|lab| {
        let tensor = |first: u64, count: u64| {
            let offsets = [first * page(), (first + count) * page()];
            json!({"dtype": "U8", "shape": [count * page()], "data_offsets": offsets})
        };
        let header = json!({
            "__metadata__": {"format": "pt"},
            "embed": tensor(0, 20),
            "layer.0,bias": tensor(20, 3),
            "empty": tensor(23, 0),
            "head": tensor(23, 9),
        });
        // The tensors start in the middle of page 1, so page 2 is the first that starts in one.
        let length = page() * 3 / 2;
        let header = format!("{:1$}", header.to_string(), length as usize);
        let data = vec![1; 32 * page() as usize];
        let bytes = [&length.to_le_bytes(), header.as_bytes(), &data].concat();
        let model = lab.write("m[1].safetensors", bytes);

        lab.faultmap(["labels", "m[1].safetensors", "-o", "labels.csv"]).success();
        evict(&model);
        record(lab, "touch_pages").args(["m[1].safetensors", "0", "7", "21", "6"]).run();
        let expected = [("embed", 6), ("layer.0,bias", 3), ("head", 2)];
        assert_eq!(by_tag(lab, "misses"), counts(expected));
    });
}
