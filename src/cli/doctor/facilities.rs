//! One probe for each of the kernel's facilities, through the code that a recording uses.

use std::os::fd::AsFd;

use nix::errno::Errno;

use super::ProbeStatus::{Broken, Limited, Skipped, Works};
use super::fixes::{self, Fix, Supervisor};
use super::test_file::{PAGES, TestFile};
use super::{ProbeContext, ProbeResult};
use crate::observe::denial::Obstacle;
use crate::observe::perf::{Perf, Reach};
use crate::observe::procfs::Procfs;
use crate::observe::{kernel, maps};
use crate::sys::memory::page_size;
use crate::sys::residency::{Probe, Run, SYS_CACHESTAT, cached_pages};
use crate::sys::userfault::WriteWatch;
use crate::sys::{exercise, sandbox, thread};
use crate::types::KernelVersion;

const FILTERED: &str = "is denied by a seccomp filter";
const ON_PLAIN_FILE_SYSTEM: &str =
    "keep the files on ext4, xfs or btrfs; in a container, on a volume";

/// What to say of a call that this kernel is too old for, or that a filter refuses.
fn lacking(
    lost: &'static str,
    since: KernelVersion,
    name: &str,
    call: libc::c_long,
) -> Option<ProbeResult> {
    if kernel::version().is_some_and(|version| version < since) {
        let fix = format!("use Linux {}.{} or later", since.0, since.1);
        let seen = format!("needs a newer kernel than {}", kernel::release());
        return Some(ProbeResult::new(Limited, seen).losing(lost, [Fix::from(&*fix)]));
    }
    let filtered = || ProbeResult::new(Limited, FILTERED).losing(lost, fixes::allow_call(name));
    sandbox::refuses(call).then(filtered)
}

pub(super) fn procfs(_: &ProbeContext) -> ProbeResult {
    match Procfs::new().and_then(|procfs| maps::scan(procfs, std::process::id())) {
        Ok(scan) => ProbeResult::new(Works, format!("read {} mappings", scan.mappings.len())),
        Err(error) => ProbeResult::new(Broken, format!("cannot be read: {error}")).losing(
            "all recording",
            ["mount -t proc proc /proc".into(), Supervisor::Systemd.fix("MountAPIVFS=yes")],
        ),
    }
}

pub(super) fn task_accounting(context: &ProbeContext) -> ProbeResult {
    let read = || Some(Procfs::new().ok()?.stat(std::process::id())?.reading);
    let (before, misses, after) = (read(), miss(context), read());
    let Some((before, after)) = before.zip(after) else {
        return ProbeResult::new(Broken, "/proc/PID/stat cannot be read")
            .losing("all recording", ["mount -t proc proc /proc"]);
    };
    let counted = after.misses - before.misses;
    const FIX: [&str; 1] = ["record on a real Linux kernel, not an emulated one"];
    if !Procfs::new().is_ok_and(Procfs::counts_faults) {
        ProbeResult::new(Broken, "counts no page faults, as under gVisor").losing("every miss", FIX)
    } else if counted < misses {
        ProbeResult::new(Broken, format!("counted {counted} of {misses} misses"))
            .losing("exact totals", FIX)
    } else if after.read_bytes.is_none() {
        ProbeResult::new(Limited, "/proc/PID/io cannot be read")
            .losing("the column read_bytes", ["use a kernel with CONFIG_TASK_IO_ACCOUNTING"])
    } else {
        ProbeResult::new(Works, format!("counted {counted} misses, and shows bytes read"))
    }
}

pub(super) fn perf(context: &ProbeContext) -> ProbeResult {
    const LOST: &str = "exact misses per file: they are estimated, and only totals are exact";
    match open_perf(context) {
        Ok(perf) => match (miss(context), perf.count()) {
            (misses, counted) if counted < misses => {
                ProbeResult::new(Broken, format!("counted {counted} of {misses} misses"))
                    .losing(LOST, ["record with --no-perf or FAULTMAP_PERF=off"])
            }
            (_, counted) => ProbeResult::new(Works, format!("counted {counted} misses")),
        },
        Err(error) => {
            let obstacles = Obstacle::find(error);
            ProbeResult::new(Limited, format!("{} ({error:?})", Obstacle::explain(&obstacles)))
                .losing(LOST, obstacles.into_iter().flat_map(fixes::remove))
        }
    }
}

pub(super) fn kernel_faults(context: &ProbeContext) -> ProbeResult {
    match open_perf(context) {
        Ok(perf) if perf.sees_kernel() => ProbeResult::new(Works, "perf sees inside system calls"),
        Ok(_) => ProbeResult::new(Limited, "perf sees only user mode").losing(
            "the file of a miss inside a system call: it is counted on the check row",
            [
                "on the host, sysctl kernel.perf_event_paranoid=1".into(),
                Supervisor::Docker.fix("--cap-add PERFMON"),
                Supervisor::Systemd.fix("AmbientCapabilities=CAP_PERFMON"),
            ],
        ),
        Err(_) => ProbeResult::new(Skipped, "needs perf"),
    }
}

pub(super) fn ring_memory(context: &ProbeContext) -> ProbeResult {
    let Ok(perf) = open_perf(context) else { return ProbeResult::new(Skipped, "needs perf") };
    let (size, wanted) = perf.ring_sizes();
    if size >= wanted {
        return ProbeResult::new(Works, format!("{} KiB for each CPU", size >> 10));
    }
    ProbeResult::new(Limited, format!("{} of {} KiB for each CPU", size >> 10, wanted >> 10))
        .losing(
            "room for bursts: the misses that overflow are counted on the check row",
            fixes::remove(Obstacle::LockedMemory),
        )
}

pub(super) fn disk(context: &ProbeContext) -> ProbeResult {
    const FIX: [&str; 1] = ["run this in a folder on a disk that you may write"];
    match &context.test_file {
        Ok(TestFile { is_on_disk: true, folder, .. }) => ProbeResult::new(
            Works,
            format!("a file in {:?} can be cold", folder.parent().unwrap_or(folder)),
        ),
        Ok(_) => ProbeResult::new(Limited, "files stay in memory in every folder tried")
            .losing("the proof of the count", FIX),
        Err(why) => ProbeResult::new(Limited, format!("found no folder to write in ({why})"))
            .losing("the proof of the count", FIX),
    }
}

pub(super) fn mincore(context: &ProbeContext) -> ProbeResult {
    const LOST: &str = "resident, loaded and evicted; without perf, also misses per file";
    let Ok(test_file) = &context.test_file else {
        return ProbeResult::new(Skipped, "needs a folder");
    };
    let resident = || {
        let mut probe = Probe::new(test_file.file.as_fd(), PAGES * page_size(), false).ok()?;
        let (mut pages, mut count) = (0..PAGES, 0);
        let mut add = |Run { pages, resident }| {
            let is_full = resident == u128::MAX;
            count += if is_full { pages.end - pages.start } else { resident.count_ones().into() };
        };
        while !pages.is_empty() {
            probe.step(&mut pages, &mut add).ok()?;
        }
        Some(count)
    };
    match context.survivable.mincore.then(|| cold_and_warm(test_file, resident)).flatten() {
        Some((cold, warm)) if cold < warm || !test_file.is_on_disk => ProbeResult::new(
            Works,
            format!("saw {cold}, then {warm} pages; it shows files that you own or may write"),
        ),
        _ if sandbox::refuses(libc::SYS_mincore) => {
            ProbeResult::new(Limited, FILTERED).losing(LOST, fixes::allow_call("mincore"))
        }
        _ => ProbeResult::new(Limited, "does not tell the truth here, or is not asked, as on FUSE")
            .losing(LOST, [ON_PLAIN_FILE_SYSTEM]),
    }
}

pub(super) fn cachestat(context: &ProbeContext) -> ProbeResult {
    const LOST: &str = "speed: very large files are sampled less often";
    if let Some(result) = lacking(LOST, KernelVersion(6, 5), "cachestat", SYS_CACHESTAT) {
        return result;
    }
    let Ok(test_file) = &context.test_file else {
        return ProbeResult::new(Skipped, "needs a folder");
    };
    let cached = || cached_pages(test_file.file.as_fd(), [0, 0]).ok();
    match context.survivable.cachestat.then(|| cold_and_warm(test_file, cached)).flatten() {
        Some((cold, warm @ 1..)) => {
            ProbeResult::new(Works, format!("saw {cold}, then {warm} pages"))
        }
        _ => ProbeResult::new(Limited, "is blind on this file system")
            .losing(LOST, [ON_PLAIN_FILE_SYSTEM]),
    }
}

fn open_perf(context: &ProbeContext) -> nix::Result<Perf> {
    if !context.survivable.perf {
        return Err(Errno::EPERM);
    }
    let mut perf = Perf::new(Reach::Tree, <_>::default())?;
    perf.follow(thread::id())?;
    Ok(perf)
}

/// Misses as often as it can, and returns how often that was.
fn miss(context: &ProbeContext) -> u64 {
    let test_file = context.test_file.as_ref().ok();
    test_file
        .and_then(|test_file| test_file.evict().and_then(|()| test_file.touch()).ok())
        .unwrap_or(0)
}

fn cold_and_warm(test_file: &TestFile, look: impl Fn() -> Option<u64>) -> Option<(u64, u64)> {
    test_file.evict().ok()?;
    let cold = look()?;
    test_file.touch().ok()?;
    Some((cold, look()?))
}

pub(super) fn userfault(_: &ProbeContext) -> ProbeResult {
    const LOST: &str = "exact figures from --touches: they are upper bounds";
    if let Some(result) = lacking(LOST, KernelVersion(6, 7), "userfaultfd", libc::SYS_userfaultfd) {
        return result;
    }
    let open = || WriteWatch::open().map_err(|error| Errno::from_raw(error.raw_os_error()));
    let watch = if sandbox::survives_touches().1 { open() } else { Err(Errno::EPERM) };
    match watch.map(|watch| exercise::watched_writes(&watch, 3)) {
        Ok(Some(3)) => ProbeResult::new(Works, "saw 3 of 3 written pages"),
        Ok(_) | Err(Errno::EINVAL) => ProbeResult::new(Limited, "lacks the asynchronous mode")
            .losing(LOST, ["use Linux 6.7 or later, with CONFIG_PTE_MARKER_UFFD_WP"]),
        Err(error) => ProbeResult::new(Limited, format!("is missing or denied ({error:?})"))
            .losing(LOST, ["use a kernel with CONFIG_USERFAULTFD, and a policy that allows it"]),
    }
}
