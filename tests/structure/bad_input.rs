//! Each rule finds what it is for, and nothing else, in a few small files.

use crate::rules::{self, Offences};
use crate::source::Source;

fn offences(rule: fn(&[Source]) -> Offences, files: &[(&str, &str)]) -> Vec<String> {
    let sources: Vec<_> = files.iter().map(|(file, text)| Source::parse(file, text)).collect();
    rule(&sources).into_iter().collect()
}

#[test]
fn a_later_folder_is_found_however_it_is_named() {
    for text in [
        "use crate::engine::Loop;",
        "pub use crate::{types::Page, engine::{Loop as Other,},};",
        "use super::super::engine::Loop;",
        "fn f() { println!(\"{}\", crate::engine::Loop::<u8>.0); }",
        "macro_rules! m { () => { $crate::engine::Loop } }",
        "mod tests { use super::{super::super::engine::Loop, *}; }",
    ] {
        let found = offences(rules::import_order, &[("log/row.rs", text)]);
        assert_eq!(found, ["log/row.rs imports engine::Loop from a later folder"], "{text}");
    }
}

#[test]
fn earlier_folders_comments_strings_and_exported_macros_are_no_offence() {
    let text = r#"
        use crate::{log::Row, sys::clock};
        /// See [`crate::engine::Loop`].
        pub(crate) const TEXT: &str = "crate::engine"; // crate::engine
        macro_rules! exported { () => { $crate::exported!(@more) } }
        pub(super) mod tests { use super::*; }"#;
    assert_eq!(offences(rules::import_order, &[("log/mod.rs", text)]), [""; 0]);
}

#[test]
fn the_root_a_new_folder_and_an_impure_model_are_found() {
    let files = [
        ("extra.rs", ""),
        ("log/mod.rs", "use super::Recorder;"),
        ("model/mod.rs", "use crate::{sys, types};"),
    ];
    let expected = [
        "extra.rs is in no folder of the order",
        "log/mod.rs imports Recorder through lib.rs, which hides its folder",
        "model/mod.rs imports sys but the model may import only types",
    ];
    assert_eq!(offences(rules::import_order, &files), expected);
}

#[test]
fn each_import_on_a_circle_is_found() {
    let files = [
        ("cli/a.rs", "use super::{b, text};"),
        ("cli/b/inner.rs", "use crate::cli::c::Item; use super::Own;"),
        ("cli/c.rs", "fn f() { super::a::g() }"),
        ("cli/outside.rs", "use super::a;"),
        ("cli/text.rs", ""),
        ("cli/upward.rs", "use super::Command;"),
    ];
    let expected = [
        "cli/a.rs imports b, which leads back to a",
        "cli/b/inner.rs imports c, which leads back to b",
        "cli/c.rs imports a, which leads back to c",
        "cli/upward.rs imports mod.rs, which leads back to upward",
    ];
    assert_eq!(offences(rules::cli_circles, &files), expected);
}

#[test]
fn a_repeated_name_is_found_unless_it_is_released_or_associated() {
    let iterator = "pub struct Reader; impl Iterator for Reader { type Item = u8; }";
    let files = [
        ("log/reader.rs", iterator),
        ("trace/reader.rs", iterator),
        ("log/mod.rs", "enum Error {} type Row = u8; #[cfg(a)] struct One; #[cfg(b)] struct One;"),
        ("sys/mod.rs", "trait Error {} mod inner { bitflags! { struct Row: u8 {} } }"),
    ];
    let expected = ["Error is defined in log and sys", "Row is defined in log and sys::inner"];
    assert_eq!(offences(rules::repeated_type_names, &files), expected);
}

#[test]
fn unsafe_code_is_found_outside_its_folders() {
    let files = [
        ("api/mod.rs", "#![allow(unsafe_code)]"),
        ("log/mod.rs", "fn f() { unsafe { g() } }"),
        ("model/mod.rs", "// unsafe"),
        ("sys/mod.rs", "unsafe fn f() {}"),
    ];
    let expected = ["api/mod.rs has or allows unsafe code", "log/mod.rs has or allows unsafe code"];
    assert_eq!(offences(rules::misplaced_unsafe, &files), expected);
}

#[test]
fn a_second_gate_is_found() {
    let root = r#"
        #![cfg_attr(not(feature = "cli"), allow(dead_code))]
        #[cfg(feature = "cli")] mod cli;
        #[cfg(any(test, feature = "cli"))] mod other;"#;
    let files = [("lib.rs", root), ("log/mod.rs", r#"const A: bool = cfg!(feature = "cli");"#)];
    let expected =
        ["lib.rs has 2 gates for the cli feature", "log/mod.rs asks for the cli feature"];
    assert_eq!(offences(rules::cli_gates, &files), expected);
}
