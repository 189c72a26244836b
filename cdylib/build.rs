//! Gives the library an entry point, so that the dynamic loader can run it as the recorder.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-e,faultmap_entry,-z,nodelete");
}
