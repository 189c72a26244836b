//! Files that lose their name, change their size, or are no plain files on a disk.

use std::fs::{self, File};
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};

use crate::support::{Lab, Launcher, MIB, Recorder, Recording, User};
use crate::support::{as_root, every_way, evict, is_root, page, unsupported, wait_until};

pub fn act(lab: &Lab, steps: &str) -> Recording {
    lab.record("act").option("interval", "20ms").args(steps.split(' ')).spawn()
}

pub fn wait_for_resident(recording: &Recording, file: &Path, bytes: u64) {
    recording.wait_for_log(&format!("{bytes} resident bytes of {file:?}"), |log| {
        log.file(file).latest("resident") == Some(bytes)
    });
}

#[test]
fn a_deleted_file_is_counted_and_sampled_and_let_go_once_it_is_unmapped() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 2 * MIB);
        let mut act = act(lab, "map cold await a unlink cold close read await b unmap await c");
        let recorder = Recorder::of(&mut act);
        let is_held = || {
            let name = cold.to_str().unwrap();
            recorder.open_files().iter().any(|open| open.to_string_lossy().starts_with(name))
        };
        wait_for_resident(&act, &cold, 0);
        act.resume();
        wait_for_resident(&act, &cold, 2 * MIB);
        assert!(is_held());
        act.resume();
        wait_until("the recorder to close the file", || (!is_held()).then_some(()));
        assert_eq!(act.finish().1.file(&cold).misses(), 2 * MIB / page());
    });
}

#[test]
fn a_file_that_takes_anothers_name_does_not_lend_it_its_residency() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 2 * MIB);
        lab.warm_file("warm", 2 * MIB);
        let mut act = act(lab, "map cold rename cold moved rename warm cold await a read await b");
        act.wait_for("a");
        let log = act.wait_for_log("samples", |log| log.file(&cold).numbers("resident").len() > 3);
        assert_eq!(log.file(&cold).sum("resident"), 0);
        act.resume();
        wait_for_resident(&act, &cold, 2 * MIB);
        let log = act.finish().1;
        assert_eq!(log.file(&cold).misses(), 2 * MIB / page(), "{log:#?}");
    });
}

#[test]
fn a_file_that_shrinks_and_grows_has_the_residency_of_its_present_size() {
    every_way(|lab| {
        let cold = lab.cold_file("cold", 400 * page());
        let mut act = act(lab, "map cold read await a resize 100 await b resize 700 read await c");
        wait_for_resident(&act, &cold, 400 * page());
        act.resume();
        wait_for_resident(&act, &cold, 100 * page());
        File::options().write(true).open(&cold).unwrap().set_len(700 * page()).unwrap();
        act.resume();
        wait_for_resident(&act, &cold, 700 * page());
        assert_eq!(act.finish().1.file(&cold).misses(), 400 + 600);
    });
}

#[test]
fn a_memfd_is_shared_memory_that_is_resident_and_never_misses() {
    every_way(|lab| {
        let (act, name) = (act(lab, "memfd 300 write await a"), Path::new("/memfd:scratch"));
        wait_for_resident(&act, name, 300 * page());
        let rows = act.finish().1.file(name);
        assert_eq!((rows.with("kind", "shm").len(), rows.misses()), (rows.len(), 0));
    });
}

/// Records `act` after `mount`, which mounts something on `mnt` where only the recording sees it.
pub fn on_mount(lab: &Lab, mount: &str, steps: &str) -> Recording {
    fs::create_dir(lab.path("mnt")).unwrap();
    let script = format!("{mount} && exec \"$@\"");
    let launch = lab.record("act").under(["unshare", "--mount", "dash", "-c", &script, "dash"]);
    launch.option("interval", "20ms").args(steps.split(' ')).spawn()
}

#[test]
fn a_file_on_tmpfs_is_shared_memory() {
    as_root(|lab| {
        let mount = "mount -t tmpfs small mnt && head -c 2M /dev/zero >mnt/data";
        let (act, file) = (on_mount(lab, mount, "map mnt/data read await a"), lab.path("mnt/data"));
        wait_for_resident(&act, &file, 2 * MIB);
        let rows = act.finish().1.file(&file);
        assert_eq!((rows.last().unwrap().text("kind"), rows.misses()), ("shm", 0));
    });
}

#[test]
fn a_file_on_overlayfs_has_its_misses_and_its_residency() {
    as_root(|lab| {
        for folder in ["lower", "upper", "work"] {
            fs::create_dir(lab.path(folder)).unwrap();
        }
        lab.cold_file("upper/data", 2 * MIB);
        let mount = "mount -t overlay layers mnt -o lowerdir=lower,upperdir=upper,workdir=work";
        // Without `volatile`, unmounting syncs the whole disk. A host could then reclaim the warm
        // files of other tests. Kernels before 5.10 lack the option.
        let mount = format!("{{ {mount},volatile || {mount}; }}");
        let mut act = on_mount(lab, &mount, "map mnt/data await a read await b");
        let file = lab.path("mnt/data");
        wait_for_resident(&act, &file, 0);
        act.resume();
        wait_for_resident(&act, &file, 2 * MIB);
        let rows = act.finish().1.file(&file);
        assert_eq!([rows.misses(), rows.sum("loaded")], [2 * MIB / page(), 2 * MIB]);
    });
}

#[test]
fn a_mapped_device_is_never_opened() {
    as_root(|lab| {
        // A second name for /dev/zero, which nobody else opens.
        let device = lab.path("device");
        mknod(&device, SFlag::S_IFCHR, Mode::S_IRUSR, makedev(1, 5)).unwrap();
        let watcher = Inotify::init(InitFlags::IN_NONBLOCK).unwrap();
        // With closes between them, the kernel does not merge the opens.
        watcher.add_watch(&device, AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE).unwrap();
        let mut act = act(lab, "await a device device await b");
        let mut recorder = Recorder::of(&mut act);
        recorder.stop();
        act.resume();
        act.wait_for("b");
        assert_eq!(watcher.read_events().unwrap().len(), 1, "the program's own open");
        recorder.resume();
        let seen = act.wait_for_log("an interval", |log| !log.checks().is_empty()).checks().len();
        act.wait_for_log("more intervals", |log| log.checks().len() > seen + 10);

        assert!(act.finish().1.file(&device).numbers("resident").is_empty());
        let events = watcher.read_events().unwrap_or_default();
        assert!(!events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_OPEN)));
    });
}

#[test]
fn residency_is_empty_with_a_note_where_the_kernel_would_call_every_page_resident() {
    if !is_root() {
        return unsupported("making a file of another user's needs root");
    }
    for launcher in [Launcher::Preload, Launcher::Run, Launcher::InProcess] {
        let Some(lab) = Lab::new(launcher, User::Unprivileged) else { return };
        let cold = lab.cold_file("cold", 2 * MIB);
        std::os::unix::fs::chown(&cold, Some(0), Some(0)).unwrap();
        evict(&cold);
        let act = act(&lab, "map cold await a read");
        act.wait_for_log("a warning", |log| log.note("warning").is_some());

        let log = act.finish().1;
        assert_eq!(log.file(&cold).misses(), 2 * MIB / page());
        for column in ["resident", "file_resident", "loaded", "evicted"] {
            assert_eq!(log.file(&cold).numbers(column), [0u64; 0], "{column}");
        }
        assert_eq!(log.notes("warning").len(), 1);
        assert!(log.notes("warning")[0].contains(cold.to_str().unwrap()));
    }
}
