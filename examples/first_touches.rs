//! Which pages of a table does a binary search need, in what order, and which thread wrote where?
//!
//! `cargo run --features trap --example first_touches [LOG]`

use std::error::Error;

use faultmap::Recorder;
use faultmap::trap::{SystemCalls, Trap};

fn main() -> Result<(), Box<dyn Error>> {
    let mut builder = Recorder::builder();
    // Under `cargo test`, the arguments are the test runner's.
    if !cfg!(test)
        && let Some(log) = std::env::args_os().nth(1)
    {
        builder = builder.log(log);
    }
    let recorder = builder.start()?;

    // No system call is given this memory, so the trap needs no privilege.
    let memory = memmap2::MmapMut::map_anon(16 << 20)?;
    let mut table = Trap::new("table", memory, SystemCalls::FailWithEfault)?;
    std::thread::scope(|scope| _ = scope.spawn(|| table[0] = 1));
    std::hint::black_box(table.partition_point(|byte| *byte == 0));

    let touches = table.touches()?;
    for touch in &touches {
        let access = if touch.wrote { "wrote" } else { "read" };
        println!("{:>10.1?}  thread {} {access} at {:#x}", touch.time, touch.thread, touch.offset);
    }
    let touched = recorder.finish()?.tag("table").and_then(|tag| tag.touched);
    let touched = touched.ok_or("the recorder saw no touches")?;
    println!("{} pages: {touched} of {} bytes were touched", touches.len(), table.len());
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
