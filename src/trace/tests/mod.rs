//! The format, through its writer and its reader.

mod pressure;

use std::io::{self, Read};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::encoder::{Encoder, Opening, Origin};
use super::format::{BLOCK_HEAD, SIGNATURE, VERSION, seal};
use super::stacks::UnwoundStack;
use super::{Error, Reader};
use crate::observe::procfs::Procfs;
use crate::types::{
    Backing, Code, FileId, Mapping, Note, NoteKey, PageFault, Place, TraceEvent, TraceEventKind,
};

/// Three blocks of [`traced`], as format 1 has them. It is never to be written again.
const SAMPLE: &[u8] = include_bytes!("format-1.trace");
const SAMPLE_FAULTS: u64 = 300;

const START: usize = SIGNATURE.len() + 1;
const BEGAN: u64 = 1_700_000_000_000_000_000;
const ORIGIN: Origin = Origin { monotonic: 50, unix: BEGAN };
const ID: FileId = FileId { device: 0, inode: 0, generation: 0 };

fn code() -> Code {
    let backing = Backing::File { id: ID, path: b"/srv/program"[..].into() };
    Arc::new([Mapping { addresses: 0x5000..0x9000, offset: 0x1000, protection: 5, backing }])
}

/// The fault with this number. The numbers go round all the cases.
fn traced(n: u64, code: &Code) -> TraceEvent {
    let offset = n * 7919 % 1000 * 4097;
    let fault = PageFault {
        address: (1 << 46) + offset,
        ip: if n % 5 == 4 { u64::MAX - n } else { 0x5000 + n % 7 },
        tid: 10 + n as u32 % 2,
        is_minor: n % 3 != 1,
        is_in_kernel: n % 5 == 4,
        has_slept: n % 4 == 1,
        took: (n % 2 == 1).then_some(n * n).into(),
        cgroup: 0,
    };
    let place = (n % 3 != 2).then(|| Place {
        path: b"/srv/\xffdata"[..].into(),
        file: Some((ID, offset)),
        protection: 3,
        is_random: false,
        is_armed: false,
        tag: (n % 4 == 3).then(|| b"index"[..].into()),
    });
    TraceEvent {
        time: 50 + (n ^ 1),
        pid: 10,
        code: code.clone(),
        kind: TraceEventKind::Fault { fault, place },
    }
}

fn calls(n: u64) -> Option<UnwoundStack> {
    (n % 10 != 9)
        .then(|| UnwoundStack { addresses: vec![0x5000 + n % 7, 0xabc], is_cut_short: n % 2 == 1 })
}

fn encoder() -> Encoder {
    let mut opening = Opening { origin: ORIGIN, ..Opening::default() };
    (opening.detail.stacks, opening.notes) = (true, vec![Note::new(NoteKey::Command, "program")]);
    Encoder::new(Procfs::new().unwrap(), opening)
}

/// Writing the block with the number `failing` fails.
fn written(failing: Option<u64>) -> Vec<u8> {
    let (mut encoder, code, mut bytes) = (encoder(), code(), [SIGNATURE, &[VERSION]].concat());
    let kind = TraceEventKind::Named { tid: 11, name: b"worker"[..].into() };
    encoder.add(TraceEvent { kind, ..traced(0, &code) }, None);
    for block in 0..3 {
        for n in 100 * block..100 * (block + 1) {
            encoder.add(traced(n, &code), calls(n).as_ref());
        }
        let _ = encoder.flush(block == 2, |sealed| match failing == Some(block) {
            true => Err(io::ErrorKind::StorageFull.into()),
            false => io::Write::write_all(&mut bytes, sealed),
        });
    }
    bytes
}

fn assert_faults(reader: &mut Reader<&[u8]>, numbers: impl Iterator<Item = u64>) {
    for n in numbers {
        let TraceEventKind::Fault { fault, place } = traced(n, &code()).kind else {
            unreachable!()
        };
        let read = reader.next().unwrap().unwrap();
        assert_eq!(
            (read.time_ns, read.address, read.ip),
            (BEGAN + (n ^ 1), fault.address, fault.ip)
        );
        assert_eq!(
            (!read.is_major, read.is_in_kernel, read.has_slept, read.duration_ns),
            (fault.is_minor, fault.is_in_kernel, fault.has_slept, fault.took.get())
        );
        let name: &[u8] = if fault.tid == 11 { b"worker" } else { b"" };
        assert_eq!((read.thread.pid, read.thread.tid, &*read.thread.name), (10, fault.tid, name));
        assert_eq!(
            read.area.as_ref().map(|a| (&a.path, read.offset(), a.protection, &a.tag)),
            place.as_ref().map(|p| (&p.path, p.file.map(|(_, at)| at), p.protection, &p.tag))
        );
        assert_eq!(read.stack.is_some(), calls(n).is_some());
        if let Some(stack) = &read.stack {
            let frames = stack.frames.iter().map(|f| (f.file.as_ref().map(|f| &*f.path), f.offset));
            assert!(frames.eq([(Some(&b"/srv/program"[..]), 0x1000 + n % 7), (None, 0xabc)]));
            assert_eq!(stack.is_cut_short, n % 2 == 1);
        }
    }
    assert!(reader.next().is_none());
}

/// Where each of the sample's blocks lies.
fn blocks() -> [std::ops::Range<usize>; 3] {
    let mut end = START;
    [(); 3].map(|()| {
        let start = end;
        end += BLOCK_HEAD + u32::from_le_bytes(*SAMPLE[start..].first_chunk().unwrap()) as usize;
        start..end
    })
}

#[test]
fn format_1_and_what_is_written_today_read_the_same() {
    for bytes in [SAMPLE, &written(None)] {
        let mut reader = Reader::new(bytes).unwrap();
        assert_eq!(reader.header().notes, [("command".into(), "program".into())]);
        assert_faults(&mut reader, 0..SAMPLE_FAULTS);
        assert_eq!((reader.is_cut_off(), reader.losses().stacks), (false, 30));
    }
}

#[test]
fn a_block_that_could_not_be_written_is_counted_and_not_needed() {
    for failing in [0, 1] {
        let bytes = written(Some(failing));
        let mut reader = Reader::new(&*bytes).unwrap();
        assert_faults(&mut reader, (0..SAMPLE_FAULTS).filter(|n| n / 100 != failing));
        assert_eq!((reader.losses().faults, reader.losses().stacks), (100, 20));
    }
}

#[test]
fn a_trace_that_stops_anywhere_reads_to_its_last_whole_block() {
    for (length, zeros) in
        (START..SAMPLE.len() - 8).flat_map(|length| [(length, 0), (length, 4096)])
    {
        let bytes = [&SAMPLE[..length], &vec![0; zeros]].concat();
        let whole =
            blocks().into_iter().filter(|at| bytes.get(at.clone()) == SAMPLE.get(at.clone()));
        match (Reader::new(&*bytes), whole.count()) {
            (Ok(mut reader), whole) => {
                assert_eq!(reader.by_ref().map(Result::unwrap).count(), 100 * whole);
                assert!(reader.is_cut_off());
            }
            (Err(error), whole) => assert!(matches!((error, whole), (Error::Empty, 0))),
        }
    }
}

#[test]
fn damage_other_files_and_later_formats_are_named() {
    let (mut bytes, second) = (SAMPLE.to_vec(), blocks()[1].start);
    bytes[second + 30] ^= 1;
    let read: Vec<_> = Reader::new(&*bytes).unwrap().collect();
    assert!(matches!(read[100..], [Err(Error::Damaged(at))] if at == second as u64));
    bytes[START - 1] = 2;
    assert!(matches!(Reader::new(&*bytes), Err(Error::Version(2))));
    assert!(matches!(Reader::new(&b"time,kind,pid,process"[..]), Err(Error::NotATrace)));
}

#[test]
fn garbage_in_and_around_blocks_gives_errors_and_no_panic() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut scribble = |bytes: &mut Vec<u8>| {
        for _ in 0..=rng.next_u32() % 3 {
            let at = (rng.next_u32() as usize % bytes.len()) >> (rng.next_u32() % 4);
            match rng.next_u32() % 4 {
                0 => drop(bytes.splice(at..at, vec![0xff; rng.next_u32() as usize % 11])),
                1 => bytes[at] = rng.next_u32() as u8 % 8,
                _ => bytes[at] = rng.next_u32() as u8,
            }
        }
    };
    let (mut whole, mut refused) = (0, 0);
    for round in 0..3000 {
        let (mut bytes, mut inflated, at) =
            (SAMPLE.to_vec(), Vec::new(), blocks()[round % 3].clone());
        if round % 4 == 0 {
            scribble(&mut bytes);
        } else {
            // With a good checksum, so that the garbage reaches the decoder.
            let stored = &SAMPLE[at.start + BLOCK_HEAD..at.end];
            flate2::read::DeflateDecoder::new(stored).read_to_end(&mut inflated).unwrap();
            scribble(&mut inflated);
            bytes.splice(at, seal(&inflated, []).unwrap());
        }
        let read_all = || {
            for fault in Reader::new(&*bytes)? {
                let fault = fault?;
                _ = (fault.instruction(), fault.offset(), fault.thread.image_at(fault.address));
            }
            Ok::<_, super::Error>(())
        };
        match read_all() {
            Ok(()) => whole += 1,
            Err(_) => refused += 1,
        }
    }
    assert!(whole > 100 && refused > 1000, "{whole} {refused}");
}

#[test]
fn tables_without_end_are_refused() {
    // No flags, faults, losses or header; then 2 MiB of empty texts, and empty columns.
    let parts = [&[][..], &vec![0; 2 << 20]].map(Vec::from);
    let parts = parts.iter().map(Vec::as_slice).chain([&[][..]; 40]);
    let bytes = [&SAMPLE[..blocks()[0].end], &seal(&[0; 5], parts).unwrap()].concat();
    assert!(matches!(Reader::new(&*bytes).unwrap().last(), Some(Err(Error::Damaged(_)))));
}
