//! The harness's own premises: cold files miss, and warm ones do not.

use crate::support::{every_user, page};

#[test]
fn the_kernel_counts_a_miss_per_cold_page_and_none_per_warm_page() {
    every_user(|lab| {
        let files = [lab.cold_file("cold", 50 * page()), lab.warm_file("warm", 50 * page())];
        let out = lab.spawn(lab.command(lab.program("touch")).args(files)).wait().success();
        assert_eq!(out.values("misses"), [50, 0]);
    });
}
