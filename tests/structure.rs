//! Holds `src/` to the layout in `docs/architecture.md`. Unit tests keep to it like any other code.

#[path = "structure/bad_input.rs"]
mod bad_input;
#[path = "structure/rules.rs"]
mod rules;
#[path = "structure/source.rs"]
mod source;

use std::fs;
use std::path::Path;

use rules::Offences;
use source::Source;

#[track_caller]
fn assert_kept(rule: fn(&[Source]) -> Offences) {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for entry in walkdir::WalkDir::new(&src) {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(&src).unwrap().to_str().unwrap();
        if file.ends_with(".rs") {
            sources.push(Source::parse(file, &fs::read_to_string(&path).unwrap()));
        }
    }
    let offences = Vec::from_iter(rule(&sources));
    assert!(offences.is_empty(), "in src/:\n{}", offences.join("\n"));
}

#[test]
fn a_folder_imports_only_from_those_before_it() {
    assert_kept(rules::import_order);
}

#[test]
fn the_commands_modules_import_each_other_in_no_circle() {
    assert_kept(rules::cli_circles);
}

#[test]
fn no_two_types_have_one_name() {
    assert_kept(rules::repeated_type_names);
}

#[test]
fn unsafe_code_stays_in_its_folders() {
    assert_kept(rules::misplaced_unsafe);
}

#[test]
fn the_library_has_one_gate_for_the_command() {
    assert_kept(rules::cli_gates);
}
