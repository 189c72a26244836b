//! The manual's links lead somewhere, and the pages that the code names exist.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn files(pattern: &str) -> Vec<PathBuf> {
    let pattern = format!("{}/{pattern}", glob::Pattern::escape(ROOT));
    let paths = glob::glob(&pattern).unwrap().map(Result::unwrap);
    let files: Vec<_> = paths.filter(|path| path.is_file()).collect();
    assert!(!files.is_empty(), "nothing matches {pattern}");
    files
}

/// A page without its code blocks, in which `#` starts no heading.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The names by which a link reaches a page's headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn links(page: &Path) -> Vec<String> {
    let target = |rest: &str| rest.split_once(')').unwrap().0.to_owned();
    prose(page).split("](").skip(1).map(target).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [files("README.md"), files("docs/*.md")].concat() {
        for link in links(&page).iter().filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists()
                && (anchor.is_empty() || anchors(&target).iter().any(|name| name == anchor));
            if !is_found {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let links = links(&Path::new(ROOT).join("README.md"));
    for page in files("docs/*.md") {
        let name = page.strip_prefix(ROOT).unwrap().to_str().unwrap();
        assert!(links.iter().any(|link| link == name), "no link to {name}");
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let mut missing = Vec::new();
    for folder in ["src", "cdylib", "tests", "benches", "examples", "packaging", ".ci"] {
        for file in files(&format!("{folder}/**/*")) {
            let bytes = fs::read(&file).unwrap();
            for rest in String::from_utf8_lossy(&bytes).split("docs/").skip(1) {
                let Some((name, _)) = rest.split_once(".md") else { continue };
                let is_name = name.starts_with(char::is_alphabetic)
                    && name.chars().all(|c| c.is_alphabetic() || c == '-');
                if is_name && !Path::new(ROOT).join(format!("docs/{name}.md")).exists() {
                    missing.push(format!("{}: {name}.md", file.display()));
                }
            }
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
}
