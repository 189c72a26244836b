//! The two builds of the engine that the library's file carries.
//!
//! They are read from the file when they are needed. A process that only joins a recording never maps
//! them, so they count against none of its limits.

use core::ffi::CStr;

use elf::ElfBytes;
use elf::endian::NativeEndian;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{MemfdFlags, OFlags, memfd_create};
use rustix::io::{Errno, write};
use rustix::process::{Resource, getrlimit};

use crate::sys::files;
use crate::sys::memory::Map;

pub(super) struct LibraryFile {
    fd: OwnedFd,
    contents: Map,
}

/// An ELF file inside the library's file.
pub(super) struct CarriedFile<'a> {
    /// Where it starts in the library's file. That is a multiple of any page size.
    pub offset: u64,
    pub bytes: &'a [u8],
}

impl LibraryFile {
    pub fn open(path: &CStr) -> Result<Self, &'static str> {
        let open = || {
            let fd = files::open(path, OFlags::RDONLY)?;
            let contents = Map::read_only(fd.as_fd(), files::fstat(fd.as_fd())?.st_size as usize)?;
            Ok(Self { fd, contents })
        };
        open().map_err(|error| match error {
            Errno::NOMEM => "there is too little address space; raise `ulimit -v`",
            _ => "the library's file cannot be read",
        })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn carried(&self, section: &str) -> Result<CarriedFile<'_>, &'static str> {
        // SAFETY: the mapping is readable and lives as long as `self`. Writing to a library that is in
        // use would crash its programs anyway.
        let bytes =
            unsafe { core::slice::from_raw_parts(self.contents.as_ptr(), self.contents.len()) };
        let find = || {
            let file = ElfBytes::<NativeEndian>::minimal_parse(bytes).ok()?;
            let header = file.section_header_by_name(section).ok()??;
            let rest = bytes.get(header.sh_offset as usize..)?;
            Some(CarriedFile {
                offset: header.sh_offset,
                bytes: rest.get(..header.sh_size as usize)?,
            })
        };
        find().ok_or("the library's file has been stripped of the recorder; install it again")
    }
}

impl CarriedFile<'_> {
    /// A copy in memory, for a loader that takes only whole files.
    pub fn copy(&self) -> Result<OwnedFd, &'static str> {
        // Writing past this limit raises `SIGXFSZ`.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < self.bytes.len() as u64) {
            return Err("the limit on a file's size is too low; raise `ulimit -f`");
        }
        const REFUSED: &str = "no file can be made in memory";
        let copy = memfd_create(c"faultmap", MemfdFlags::CLOEXEC).map_err(|_| REFUSED)?;
        let mut rest = self.bytes;
        while !rest.is_empty() {
            let length = write(&copy, rest).map_err(|_| REFUSED)?;
            rest = rest.get(length..).unwrap_or_default();
        }
        Ok(copy)
    }
}
