//! The rules. Each gives a line for every place that breaks it.

use std::collections::{BTreeMap, BTreeSet};

use crate::source::Source;

pub type Offences = BTreeSet<String>;

/// A folder imports only from those before it.
const FOLDERS: [&str; 15] = [
    "types", "sys", "protocol", "preload", "model", "log", "labels", "analysis", "observe",
    "trace", "output", "engine", "hosts", "api", "cli",
];

/// The crates' roots, which only join folders together.
const ROOTS: [&str; 3] = ["lib.rs", "library.rs", "main.rs"];

const UNSAFE_FOLDERS: [&str; 3] = ["sys", "protocol", "preload"];

/// The names that the released API has more than once, and the folders that define them.
const RELEASED_TWICE: [(&str, &[&str]); 2] =
    [("Error", &["log", "trace", "types"]), ("Reader", &["log", "trace"])];

fn folder(path: &[String]) -> &str {
    path.first().map_or("", String::as_str)
}

fn rank(path: &[String]) -> Option<usize> {
    FOLDERS.iter().position(|name| *name == folder(path))
}

pub fn import_order(sources: &[Source]) -> Offences {
    let mut offences = Offences::new();
    for Source { file, module, imports, .. } in sources {
        if ROOTS.contains(&file.as_str()) {
            continue;
        }
        let Some(own_rank) = rank(module) else {
            offences.insert(format!("{file} is in no folder of the order"));
            continue;
        };
        for import in imports {
            let why = match rank(import) {
                None => "through lib.rs, which hides its folder",
                Some(rank) if rank > own_rank => "from a later folder",
                _ if folder(module) == "model" && !["model", "types"].contains(&folder(import)) => {
                    "but the model may import only types"
                }
                _ => continue,
            };
            offences.insert(format!("{file} imports {} {why}", import.join("::")));
        }
    }
    offences
}

pub fn cli_circles(sources: &[Source]) -> Offences {
    let sources: Vec<_> = sources.iter().filter(|source| folder(&source.module) == "cli").collect();
    let modules: BTreeSet<_> = sources.iter().filter_map(|source| source.module.get(1)).collect();
    // `cli/mod.rs` declares them all, so to import from it is a circle too.
    let mut uses: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    uses.insert("mod.rs", modules.iter().map(|name| name.as_str()).collect());
    let mut imports = Vec::new();
    for source in sources {
        let Some(from) = source.module.get(1) else { continue };
        for import in source.imports.iter().filter(|import| folder(import) == "cli") {
            let to = import.get(1).filter(|name| modules.contains(name));
            let to = to.map_or("mod.rs", String::as_str);
            if to != from {
                uses.entry(from).or_default().insert(to);
                imports.push((&source.file, from, to));
            }
        }
    }

    let mut offences = Offences::new();
    for (file, from, to) in imports {
        if leads_to(&uses, to, from) {
            offences.insert(format!("{file} imports {to}, which leads back to {from}"));
        }
    }
    offences
}

fn leads_to(uses: &BTreeMap<&str, BTreeSet<&str>>, start: &str, goal: &str) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        if seen.insert(module) {
            pending.extend(uses.get(module).into_iter().flatten());
        }
    }
    seen.contains(goal)
}

pub fn repeated_type_names(sources: &[Source]) -> Offences {
    // Two definitions in one module are alternatives under `cfg`, and count once.
    let mut definitions: BTreeMap<&str, BTreeSet<&[String]>> = BTreeMap::new();
    for path in sources.iter().flat_map(|source| &source.types) {
        let (name, module) = path.split_last().unwrap();
        definitions.entry(name).or_default().insert(module);
    }

    let mut offences = Offences::new();
    for (name, modules) in definitions {
        let folders: Vec<_> = modules.iter().map(|module| folder(module)).collect();
        if modules.len() > 1 && !RELEASED_TWICE.contains(&(name, &folders)) {
            let modules: Vec<_> = modules.iter().map(|module| module.join("::")).collect();
            offences.insert(format!("{name} is defined in {}", modules.join(" and ")));
        }
    }
    offences
}

/// The compiler denies unsafe code, but any file could allow it again.
pub fn misplaced_unsafe(sources: &[Source]) -> Offences {
    let mut offences = Offences::new();
    for Source { file, module, has_unsafe, .. } in sources {
        if *has_unsafe && !UNSAFE_FOLDERS.contains(&folder(module)) {
            offences.insert(format!("{file} has or allows unsafe code"));
        }
    }
    offences
}

pub fn cli_gates(sources: &[Source]) -> Offences {
    let mut offences = Offences::new();
    for Source { file, cli_conditions, .. } in sources {
        if file == "lib.rs" {
            // A `cfg_attr` there sets lints, and leaves no code out.
            let gates = cli_conditions.iter().filter(|within| *within != "cfg_attr").count();
            if gates != 1 {
                offences.insert(format!("lib.rs has {gates} gates for the cli feature"));
            }
        } else if !cli_conditions.is_empty() {
            offences.insert(format!("{file} asks for the cli feature"));
        }
    }
    offences
}
