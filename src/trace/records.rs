//! What a trace holds, as the reader hands it out. Paths, tags and names can be any bytes.

use std::ops::Range;
use std::sync::Arc;

/// What was recorded, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    /// When the recording began, in nanoseconds since the Unix epoch.
    pub began_ns: u64,
    /// The recording machine's page size. A power of two.
    pub page_size: u64,
    /// Its architecture, such as `x86_64` or `aarch64`.
    pub architecture: String,
    /// Whether minor faults were recorded.
    pub has_minor_faults: bool,
    /// Whether faults were timed.
    pub has_stalls: bool,
    /// Whether stacks were recorded.
    pub has_stacks: bool,
    /// The log's opening notes, such as `command` and `warning`.
    pub notes: Vec<(String, String)>,
}

/// What the trace lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Records that the kernel's or the preloaded library's full rings dropped.
    pub records: u64,
    /// Faults that are in the log, but that the trace's disk could not take.
    pub faults: u64,
    /// Faults that are in the trace without the stack that was asked for.
    pub stacks: u64,
}

/// A mapped file, as it was when the recording first met it. One file may be told of more than once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct File {
    /// As the program sees it.
    pub path: Arc<[u8]>,
    /// Its length, if it could be opened.
    pub size: Option<u64>,
    /// Its GNU build id, if it has one and the process had mapped it as code.
    pub build_id: Option<Vec<u8>>,
}

/// One executable mapping of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Module {
    /// The executable or library.
    pub file: Arc<File>,
    /// Where this mapping lies.
    pub addresses: Range<u64>,
    /// The offset in the file of `addresses.start`.
    pub offset: u64,
    /// `None` if the file could not be read as ELF.
    pub image: Option<Image>,
}

/// Where the whole of an ELF file was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// An address less this (wrapping) is the value that the file's symbols have.
    pub load_address: u64,
    /// All its segments, `.bss` included.
    pub addresses: Range<u64>,
}

/// A place in code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// `None` for code in no file: a JIT's, the vDSO's or the kernel's.
    pub file: Option<Arc<File>>,
    /// The offset in the file. Without a file, the address in the fault's process.
    pub offset: u64,
}

/// A thread's user-mode calls.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    /// Faults with one id have one stack. In a long trace a stack may come back under a new id.
    pub id: u64,
    /// The innermost first. That one is the instruction itself. The others are return addresses, so
    /// the call is the byte before.
    pub frames: Vec<Frame>,
    /// Whether outer frames are missing.
    pub is_cut_short: bool,
}

/// A thread, and its process's code, at the moment of a fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Thread {
    /// The process's id.
    pub pid: u32,
    /// The thread's id.
    pub tid: u32,
    /// Empty if it is not known.
    pub name: Arc<[u8]>,
    /// In order of address.
    pub modules: Arc<[Arc<Module>]>,
}

impl Thread {
    /// The file and offset of the code at `address`.
    pub fn frame_at(&self, address: u64) -> Frame {
        let after = self.modules.partition_point(|module| module.addresses.end <= address);
        match self.modules.get(after).filter(|module| module.addresses.contains(&address)) {
            Some(module) => Frame {
                file: Some(module.file.clone()),
                offset: (address - module.addresses.start).wrapping_add(module.offset),
            },
            None => Frame { file: None, offset: address },
        }
    }

    /// The file whose image holds `address`, and the address as that file's symbols give it.
    pub fn image_at(&self, address: u64) -> Option<(&Arc<File>, u64)> {
        self.modules.iter().find_map(|module| {
            let image = module.image.as_ref().filter(|image| image.addresses.contains(&address))?;
            Some((&module.file, address.wrapping_sub(image.load_address)))
        })
    }
}

/// The mapping, and the tag, that held a fault's address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Area {
    /// As in the log: a file's path, `[heap]`, `[stack]` or `[anon]`.
    pub path: Arc<[u8]>,
    /// `None` for anonymous memory.
    pub file: Option<Arc<File>>,
    /// The address that offset 0 of the file would have (wrapping).
    pub base: u64,
    /// `PROT_` bits.
    pub protection: u8,
    /// It had the advice `random`, so a miss read one page.
    pub is_random: bool,
    /// It was armed for touches, so a fault mapped one page.
    pub is_armed: bool,
    /// The tag or label.
    pub tag: Option<Arc<[u8]>>,
}

/// One fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// When it was resolved, in nanoseconds since the Unix epoch.
    pub time_ns: u64,
    /// Who faulted.
    pub thread: Arc<Thread>,
    /// Whether it is a miss.
    pub is_major: bool,
    /// Whether the kernel faulted, as inside a system call.
    pub is_in_kernel: bool,
    /// Whether it was seen to sleep. Known only where faults are timed.
    pub has_slept: bool,
    /// The address that faulted.
    pub address: u64,
    /// `None` only for a minor fault that could not be placed.
    pub area: Option<Arc<Area>>,
    /// The faulting instruction's address.
    pub ip: u64,
    /// How long it took, if it was timed.
    pub duration_ns: Option<u64>,
    /// `None` if stacks were not asked for, or this one was lost.
    pub stack: Option<Arc<Stack>>,
}

impl Fault {
    /// The address's offset in its file.
    pub fn offset(&self) -> Option<u64> {
        let area = self.area.as_ref().filter(|area| area.file.is_some())?;
        Some(self.address.wrapping_sub(area.base))
    }

    /// The file and offset of the faulting instruction.
    pub fn instruction(&self) -> Frame {
        self.thread.frame_at(self.ip)
    }

    /// What the log's `stall_us` counts of it: its duration if it is a miss or slept, or else 0.
    pub fn stall_ns(&self) -> Option<u64> {
        self.duration_ns.map(|took| if self.is_major || self.has_slept { took } else { 0 })
    }
}
