//! The cases, each at its size and at a tenth of it.

/// `scale.c` runs `program` with each of `counts`.
pub struct Case {
    pub name: &'static str,
    pub program: &'static str,
    pub counts: &'static [u64],
    /// Follows the count in the table.
    pub about: &'static str,
    pub flags: &'static [&'static str],
    /// The rows of a labels file, for a count.
    pub labels: Option<fn(u64) -> String>,
    /// Processes that keep every CPU busy run beside it.
    pub is_crowded: bool,
}

const fn case(name: &'static str, counts: &'static [u64], about: &'static str) -> Case {
    Case { name, program: name, counts, about, flags: &[], labels: None, is_crowded: false }
}

pub const ALL: &[Case] = &[
    case("live", &[6_000, 60_000, 300_000], "files mapped at once, with a miss each"),
    case("brief", &[100_000, 1_000_000], "brief mappings"),
    case("threads", &[500, 5_000], "threads"),
    case("faults", &[200_000, 2_000_000], "misses"),
    case("sparse", &[819, 8192], "GiB in one sparse mapping"),
    Case {
        labels: Some(|_| {
            (0..10_000).map(|n| format!("*.index,{},4096,part{n}\n", n * 4096)).collect()
        }),
        ..case("workers", &[3, 10, 100], "idle workers, with 10,000 labels")
    },
    case("heirs", &[3, 10, 100], "idle workers, with 10,000 mappings"),
    Case {
        program: "sparse",
        labels: Some(|_| "*.index,0,0x7fffffffffffffff,all\n".into()),
        ..case("endless", &[819, 8192], "GiB in one sparse mapping, with a label to the end")
    },
    case("tags", &[6_000, 60_000], "overlapping tags, with 200,000 misses"),
    Case {
        flags: &["--interval=10ms"],
        is_crowded: true,
        ..case("ticks", &[2_000, 20_000], "mappings at 10 ms, on a busy machine")
    },
    Case {
        flags: &["--touches"],
        ..case(
            "glance",
            &[50, 500],
            "MB mapped, touched once and unmapped 100 times, with `--touches`",
        )
    },
];
