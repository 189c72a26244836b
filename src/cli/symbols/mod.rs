//! Names for a trace's addresses, from the files as they are now. No name is better than a wrong one.

pub(crate) mod access;
mod binary;
mod go;
mod jit;

use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{Input, Symbolized, Symbolizer};
use rustc_hash::FxHashMap;

use self::access::{Access, FaultSite, Instruction};
use crate::log::format::escape;
use crate::trace::{Fault, File, Frame};
use binary::{ElfFile, open_regular};
use jit::JitMap;

/// A file's cache of addresses starts again at this size, since data can fault at any number of them.
const MAX_CACHED: usize = 1 << 18;

/// A function or a variable.
#[derive(Debug)]
pub(crate) struct Symbol {
    /// Demangled.
    pub name: Arc<str>,
    pub linker_name: String,
    /// Of its first byte in the file.
    pub offset: Option<u64>,
    pub size: Option<u64>,
}

/// A file that is still what it was, and what has been looked up in it.
struct FileSymbols {
    binary: ElfFile,
    symbols: FxHashMap<u64, Option<Arc<Symbol>>>,
    instructions: FxHashMap<u64, Option<Instruction>>,
}

pub(crate) struct Symbols {
    /// The one that demangles, and the one that does not.
    symbolizers: [Symbolizer; 2],
    files: SymbolFiles,
    jit_maps: FxHashMap<u32, JitMap>,
    /// Who made the trace.
    owner: u32,
}

#[derive(Default)]
struct SymbolFiles {
    known: FxHashMap<Arc<File>, Option<FileSymbols>>,
    /// Why a file gave no names, by its path.
    refused: Vec<(String, io::Error)>,
}

impl SymbolFiles {
    fn get(&mut self, file: &Arc<File>, fault: &Fault) -> Option<&mut FileSymbols> {
        let known = self.known.entry(file.clone()).or_insert_with(|| {
            let binary = ElfFile::open(file, fault.time_ns).unwrap_or_else(|error| {
                let path = escape(&file.path);
                if self.refused.iter().all(|(other, _)| *other != path) {
                    self.refused.push((path.into(), error));
                }
                None
            })?;
            Some(FileSymbols {
                binary,
                symbols: Default::default(),
                instructions: Default::default(),
            })
        });
        known.as_mut()
    }
}

impl Symbols {
    pub fn new(owner: u32) -> Self {
        let symbolizers = [true, false].map(|demangles| {
            Symbolizer::builder().enable_auto_reload(false).enable_demangling(demangles).build()
        });
        Self { symbolizers, files: SymbolFiles::default(), jit_maps: FxHashMap::default(), owner }
    }

    /// The function of a file that holds `frame`.
    pub fn function(&mut self, frame: &Frame, fault: &Fault) -> Option<Arc<Symbol>> {
        let known = self.files.get(frame.file.as_ref()?, fault)?;
        known.symbol(&self.symbolizers, known.binary.address_of(frame.offset)?)
    }

    /// The name of the function that holds `frame`, which may also be a JIT's.
    pub fn function_name(&mut self, frame: &Frame, fault: &Fault) -> Option<Arc<str>> {
        if frame.file.is_some() {
            return self.function(frame, fault).map(|symbol| symbol.name.clone());
        }
        let map = self.jit_maps.entry(fault.thread.pid).or_insert_with_key(|pid| {
            let path = format!("/tmp/perf-{pid}.map");
            read_jit_map(path.as_ref(), self.owner).unwrap_or_else(|error| {
                if error.kind() != io::ErrorKind::NotFound {
                    self.files.refused.push((path, error));
                }
                JitMap::default()
            })
        });
        map.name(frame.offset).map(Arc::from)
    }

    /// The variable that holds the address that faulted.
    pub fn variable(&mut self, fault: &Fault) -> Option<Arc<Symbol>> {
        let (file, address) = fault.thread.image_at(fault.address)?;
        self.files.get(file, fault)?.symbol(&self.symbolizers, address)
    }

    pub fn access(&mut self, fault: &Fault) -> Option<Access> {
        let Frame { file, offset } = fault.instruction();
        let instruction = file.and_then(|file| self.files.get(&file, fault)).and_then(|known| {
            known
                .instructions
                .entry(offset)
                .or_insert_with(|| known.binary.instruction(offset))
                .as_ref()
        });
        FaultSite {
            address: fault.address,
            ip: (!fault.is_in_kernel).then_some(fault.ip),
            protection: fault.area.as_ref().map(|area| area.protection),
            is_file: fault.offset().is_some(),
            instruction,
        }
        .access()
    }

    /// A line for each file that was asked for names and could give none.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.files.refused.iter().map(|(path, error)| format!("no names from {path}: {error}"))
    }
}

impl FileSymbols {
    fn symbol(&mut self, symbolizers: &[Symbolizer; 2], address: u64) -> Option<Arc<Symbol>> {
        if self.symbols.len() >= MAX_CACHED {
            self.symbols.clear();
        }
        let look_up = |table: &std::path::PathBuf| {
            let source = Source::Elf(Elf { debug_syms: false, ..Elf::new(table) });
            let [Ok(Symbolized::Sym(plain)), Ok(Symbolized::Sym(raw))] = symbolizers
                .each_ref()
                .map(|symbolizer| symbolizer.symbolize_single(&source, Input::VirtOffset(address)))
            else {
                return None;
            };
            // A symbol without a size would claim all that follows it, as `_init` would the PLT.
            (raw.size.is_some() || raw.offset == 0).then(|| Symbol {
                name: unversioned(&plain.name).into(),
                linker_name: unversioned(&raw.name).into(),
                offset: self.binary.offset_of(raw.addr),
                size: raw.size.map(|size| size as u64),
            })
        };
        let look_up_in_go = || {
            let (name, addresses) = self.binary.go_functions.as_ref()?.at(address)?;
            Some(Symbol {
                name: name.into(),
                linker_name: name.into(),
                offset: self.binary.offset_of(addresses.start),
                size: addresses.end.checked_sub(addresses.start),
            })
        };
        let find =
            || self.binary.tables.iter().find_map(look_up).or_else(look_up_in_go).map(Arc::new);
        self.symbols.entry(address).or_insert_with(find).clone()
    }
}

/// `memcpy` for `memcpy@@GLIBC_2.14`.
fn unversioned(name: &str) -> &str {
    name.split_once('@').map_or(name, |(name, _)| name)
}

/// Anyone can write in `/tmp`, and process ids are reused. Only root can have traced another user.
fn read_jit_map(path: &Path, owner: u32) -> io::Result<JitMap> {
    let file = open_regular(path)?;
    if owner != 0 && file.metadata()?.uid() != owner {
        return Err(io::Error::other("it and the trace belong to different users"));
    }
    JitMap::read(BufReader::new(file))
}
