//! What `faultmap run` checks first: whether it can preload the library without harm.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use elf::ElfStream;
use elf::abi::{EM_AARCH64, EM_X86_64, PT_INTERP};
use elf::endian::AnyEndian;
use elf::file::Class;

use crate::observe::uncached::UncachedFile;
use crate::sys::sandbox;

const MACHINE: u16 = if cfg!(target_arch = "aarch64") { EM_AARCH64 } else { EM_X86_64 };

/// The kernel follows this many `#!` lines.
const MAX_SCRIPTS: usize = 4;

/// Says why the library has to stay out of `program`, if it has to.
pub fn obstacle(program: &Path) -> Option<&'static str> {
    if !sandbox::survives_preloading() {
        return Some("a seccomp filter kills for system calls that the library needs");
    }
    let file = executable(program)?;
    let mut elf = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
    // A static program ignores the library, and its descendants can still use it.
    if !has_loader(&elf) {
        return None;
    }
    if elf.ehdr.class != Class::ELF64 || elf.ehdr.e_machine != MACHINE {
        return Some("the program is 32-bit or for another processor");
    }
    // Its definition hides the library's, which tells the sanitizer to put up with the library.
    let (symbols, names) = elf.dynamic_symbol_table().ok()??;
    let has_options = symbols.iter().any(|symbol| {
        !symbol.is_undefined()
            && names.get(symbol.st_name as usize).is_ok_and(|name| name == "__asan_default_options")
    });
    let is_excused = std::env::var("ASAN_OPTIONS")
        .is_ok_and(|options| options.contains("verify_asan_link_order=0"));
    (has_options && !is_excused).then_some(
        "AddressSanitizer would refuse the library without ASAN_OPTIONS=verify_asan_link_order=0",
    )
}

pub fn is_static(program: &Path) -> bool {
    let elf = executable(program).and_then(|file| ElfStream::open_stream(file).ok());
    elf.is_some_and(|elf| !has_loader(&elf))
}

fn has_loader(elf: &ElfStream<AnyEndian, impl Read + Seek>) -> bool {
    elf.segments().iter().any(|segment| segment.p_type == PT_INTERP)
}

/// The file that the kernel will load: for a script, its interpreter.
fn executable(program: &Path) -> Option<UncachedFile> {
    // Opening a pipe could wait for ever.
    let open =
        |path: &Path| path.is_file().then(|| File::open(path).and_then(UncachedFile::new).ok())?;
    let mut file = open(program)?;
    for _ in 0..MAX_SCRIPTS {
        let mut buffer = [0; 256];
        let length = file.read(&mut buffer).ok()?;
        let line = buffer[..length].split(|byte| b"\n\0".contains(byte)).next()?;
        let Some(command) = line.strip_prefix(b"#!") else { break };
        let interpreter = command.trim_ascii_start().split(u8::is_ascii_whitespace).next()?;
        file = open(OsStr::from_bytes(interpreter).as_ref())?;
    }
    Some(file)
}
