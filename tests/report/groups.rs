//! `--group`.

use serde_json::json;

use crate::Log;
use crate::command::{command, csv_of, finish, json_of, report};

fn segments(time: &str, numbers: std::ops::Range<u32>) -> String {
    let cells = "tag=t misses=2 size=100 resident=25 file_mapped=100 file_resident=25";
    let log = numbers.clone().fold(Log::starting(time, "1"), |log, n| {
        log.file(&format!("/db/s/{n}.seg"), cells).file(&format!("/db/s/{n}.seg"), cells)
    });
    log.file("/db/wal", "misses=1").counted(numbers.len() as u64 * 4 + 1).end()
}

#[test]
fn thousands_of_files_become_one_line_with_each_sampled_once_in_any_order() {
    let (early, late) = (segments("100", 0..1500), segments("200", 1000..2000));
    for logs in [[&*early, &late], [&late, &early]] {
        let json = json_of(&logs, "--group *.seg");
        let line = ["path", "misses", "file_mapped", "file_resident"].map(|c| &json["rows"][0][c]);
        assert_eq!(json!(line), json!(["*.seg", 10_000, 200_000, 50_000]));
        assert_eq!(json["rows"].as_array().unwrap().len(), 3);
        assert_eq!(json_of(&logs, "--by tag --group *.seg")["rows"][0]["size"], 200_000);
    }
}

#[test]
fn a_group_is_a_name_a_path_or_a_glob_and_the_first_match_wins() {
    let log = segments("100", 0..4);
    assert_eq!(
        csv_of(&[&log], "file --group 0.seg --group /db/s/1.seg --group s/* --group /db/*", 2),
        "path,misses s/*,8 /db/s/1.seg,4 0.seg,4 /db/*,1 [unplaced],0"
    );
}

#[test]
fn a_group_that_gets_no_file_is_named_and_a_bad_one_is_refused() {
    let log = segments("100", 0..1);
    assert!(report(&[&log], "--group *.sst").contains("warning: --group *.sst got no file"));
    for (glob, fix) in [("[a", "a plain [ is [[]"), ("/db/", "add /*")] {
        let (_, error) = finish(&mut command(&[&log], &format!("--group {glob}")).0, 2);
        assert!(error.contains(fix), "{error}");
    }
}
