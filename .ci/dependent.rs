//! Another project's program, for `.ci/package`: reads each page of a file and prints its misses.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::fs::File::open("cold.dat")?;
    // SAFETY: nothing writes to the file.
    let map = unsafe { memmap2::Mmap::map(&file)? };
    map.advise(memmap2::Advice::Random)?;
    let _tag = faultmap::tag("cold", &map[..]);
    let recorder = faultmap::Recorder::builder().start()?;
    std::hint::black_box(map.iter().max());
    println!("{}", recorder.finish()?.tag("cold").map_or(0, |tag| tag.misses));
    Ok(())
}
