//! `faultmap::trace`.

use std::fmt::Debug;
use std::hash::Hash;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use faultmap::trace::{
    Area, Error, Fault, File, Frame, Header, Image, Losses, Module, Reader, Stack, Thread,
};

use crate::AutoTraits;

implements!(Reader: AutoTraits);

fn _reader_takes_any_path<P: AsRef<Path>>() -> fn(P) -> Result<Reader<std::fs::File>, Error> {
    Reader::open
}

fn _reader_takes_any_input<R: Read>(
    reader: Reader<R>,
) -> impl Iterator<Item = Result<Fault, Error>> {
    let _: fn(R) -> Result<Reader<R>, Error> = Reader::new;
    let _: fn(&Reader<R>) -> &Header = Reader::header;
    let _: fn(&Reader<R>) -> Losses = Reader::losses;
    let _: fn(&Reader<R>) -> bool = Reader::is_cut_off;
    reader
}

implements!(Error: std::error::Error + From<io::Error> + Send + Sync + Unpin);
const _: fn(io::Error) -> Error = Error::Io;
const _: [Error; 2] = [Error::NotATrace, Error::Empty];
const _: fn(u8) -> Error = Error::Version;
const _: fn(u64) -> Error = Error::Damaged;

implements!(Header: AutoTraits + Clone + Debug + Default + Eq);
fields!(Header {
    began_ns: u64,
    page_size: u64,
    architecture: String,
    has_minor_faults: bool,
    has_stalls: bool,
    has_stacks: bool,
    notes: Vec<(String, String)>,
});

implements!(Losses: AutoTraits + Copy + Debug + Default + Eq);
fields!(Losses { records: u64, faults: u64, stacks: u64 });

implements!(File: AutoTraits + Clone + Debug + Default + Eq + Hash);
fields!(File {
    path: Arc<[u8]>,
    size: Option<u64>,
    build_id: Option<Vec<u8>>,
});

implements!(Module: AutoTraits + Clone + Debug + Eq + Hash);
fields!(Module {
    file: Arc<File>,
    addresses: Range<u64>,
    offset: u64,
    image: Option<Image>,
});

implements!(Image: AutoTraits + Clone + Debug + Eq + Hash);
fields!(Image {
    load_address: u64,
    addresses: Range<u64>,
});

implements!(Frame: AutoTraits + Clone + Debug + Eq + Hash);
fields!(Frame {
    file: Option<Arc<File>>,
    offset: u64,
});

implements!(Stack: AutoTraits + Clone + Debug + Eq);
fields!(Stack {
    id: u64,
    frames: Vec<Frame>,
    is_cut_short: bool,
});

implements!(Thread: AutoTraits + Clone + Debug + Eq);
fields!(Thread {
    pid: u32,
    tid: u32,
    name: Arc<[u8]>,
    modules: Arc<[Arc<Module>]>,
});
const _: fn(&Thread, u64) -> Frame = Thread::frame_at;
#[expect(clippy::type_complexity, reason = "the released signature")]
const _: fn(&Thread, u64) -> Option<(&Arc<File>, u64)> = Thread::image_at;

implements!(Area: AutoTraits + Clone + Debug + Eq);
fields!(Area {
    path: Arc<[u8]>,
    file: Option<Arc<File>>,
    base: u64,
    protection: u8,
    is_random: bool,
    is_armed: bool,
    tag: Option<Arc<[u8]>>,
});

implements!(Fault: AutoTraits + Clone + Debug + Eq);
fields!(Fault {
    time_ns: u64,
    thread: Arc<Thread>,
    is_major: bool,
    is_in_kernel: bool,
    has_slept: bool,
    address: u64,
    area: Option<Arc<Area>>,
    ip: u64,
    duration_ns: Option<u64>,
    stack: Option<Arc<Stack>>,
});
const _: fn(&Fault) -> Option<u64> = Fault::offset;
const _: fn(&Fault) -> Frame = Fault::instruction;
const _: fn(&Fault) -> Option<u64> = Fault::stall_ns;
