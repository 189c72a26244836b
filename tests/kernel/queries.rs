//! The recipes of `docs/formats.md`, run by pandas and DuckDB on a real log.

use serde_json::{Value, json};

use crate::support::{Lab, Launcher, User, page, python_with};

#[test]
fn pandas_and_duckdb_read_a_log_as_the_manual_says() {
    let Some(python) = python_with("duckdb, pandas") else { return };
    let Some(lab) = Lab::new(Launcher::Run, User::Unprivileged) else { return };
    let cold = lab.held_cold_file("cold, \"quoted\"\nand é", 300 * page());
    let warm = lab.warm_file("warm", 300 * page());
    let launch = lab.record("touch").args([&cold, &warm]).option("interval", "10ms");
    let (_, log) = launch.log_to("misses.csv").run();

    let script = lab.write("run_queries.py", include_str!("../programs/run_queries.py"));
    let manual = include_str!("../../docs/formats.md");
    let manual = lab.write("page.md", &manual[manual.find("\n## Queries").unwrap()..]);
    let out = lab.spawn(lab.command(python).args([script, manual])).wait().success();
    assert_eq!(out.stderr, "", "a recipe gave a warning");
    let results: Value = serde_json::from_str(&out.stdout).unwrap();
    for (heading, result) in results.as_object().unwrap() {
        assert_eq!(result["python"], result["sql"], "the tools disagree on {heading:?}");
    }
    let rows = |heading: &str| results[heading]["sql"].as_array().expect(heading);
    let column = |heading, index: usize| -> Vec<Value> {
        rows(heading).iter().map(|row| row[index].clone()).collect()
    };

    let of_file =
        |heading, file| &rows(heading).iter().find(|row| row[0] == json!(file)).unwrap()[1];
    assert_eq!(of_file("Misses by file", &cold), 300);
    assert_eq!(of_file("Misses by file", &warm), 0);
    assert_eq!(of_file("Most bytes of each file in memory", &cold), 300 * page());

    let series: Vec<_> =
        log.checks().iter().map(|check| log.with("time", check.raw("time")).misses()).collect();
    assert_eq!(column("Misses over time", 1), series);
    assert_eq!(rows("Check the total")[0], json!([log.misses(), log.sum("task_misses"), 0]));
    let notes = log.with("kind", "note");
    let notes: Vec<_> = notes.iter().map(|row| row.raw("note")).collect();
    assert_eq!(column("Read the notes", 1), notes);
}
