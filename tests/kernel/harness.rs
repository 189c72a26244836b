//! The premises of the other tests: cold files miss, and a log that breaks a rule is caught.

use crate::support::{Log, every_user, page};

#[test]
fn the_kernel_counts_a_miss_per_cold_page_and_none_per_warm_page() {
    every_user(|lab| {
        let files = [lab.cold_file("cold", 50 * page()), lab.warm_file("warm", 50 * page())];
        let out = lab.spawn(lab.command(lab.program("touch")).args(files)).wait().success();
        assert_eq!(out.values("misses"), [50, 0]);
    });
}

/// A whole log of four intervals, in the columns that the rules are about.
const GOOD: &str = "\
10,note,1,p,,,,,,,,,format=1
10,note,1,p,,,,,,,,,interval=1
10,file,1,p,7,/data,5,exact,1048576,,,,
10,check,1,p,,[unplaced],0,,,,5,5,
11,file,1,p,7,/data,0,exact,1048576,,,,
11,check,1,p,,[unplaced],0,,,,0,0,
12,file,1,p,7,/data,0,exact,1048576,,,,
12,check,1,p,,[unplaced],2,,,,0,2,
13,file,1,p,7,/data,0,exact,1048576,1,,,
13,check,1,p,,[unplaced],0,,,,0,0,
13,note,1,p,,,,,,,,,total=exact
13,note,1,p,,,,,,,,,end=exit
";

fn verdict(rows: &str) -> Result<(), String> {
    let used = "time,kind,pid,process,region,path,misses,method,size,ended,counter_misses,\
        task_misses,note";
    let unused = ",tag,resident,loaded,evicted,address,file_mapped,file_resident,advice,\
        repeat_misses,minor_faults,fault_us,stall_us,touched,written,read_bytes,lost";
    let padding = ",".repeat(unused.matches(',').count());
    let text = format!("{used}{unused}\n{}", rows.replace('\n', &format!("{padding}\n")));
    Log::checked(text.as_bytes()).map(drop)
}

#[test]
fn the_rule_checker_catches_a_breach_of_each_rule() {
    assert_eq!(verdict(GOOD), Ok(()));
    let idle = "12,file,1,p,7,/data,0,exact,1048576,,,,\n";
    let breaches = [
        ("rule 1", "11,check,1,p,,[unplaced],0,,,,0,0,\n", ""),
        ("rule 1", "[unplaced],2,", "[unplaced],-2,"),
        ("rule 2", "/data,5,", "/data,6,"),
        ("rule 3", idle, ""),
        ("rule 3", idle, "12,file,1,p,7,/data,0,exact,1048576,1,,,\n"),
        ("rule 3", idle, &format!("{idle}12,anon,1,p,8,[heap],0,exact,4096,,,,\n")),
        ("rule 4", idle, &idle.repeat(2)),
        ("rule 5", idle, &format!("{idle}12,file,1,p,,,0,exact,4096,1,,,\n")),
        ("rule 6", "13,note,1,p,,,,,,,,,end=exit\n", ""),
        ("rule 6", "12,file", "10,file"),
        ("rule 7", "10,file,1,p", "10,file,1,=p"),
    ];
    for (rule, good, bad) in breaches {
        let verdict = verdict(&GOOD.replace(good, bad));
        assert!(verdict.as_ref().is_err_and(|why| why.starts_with(rule)), "{bad}: {verdict:?}");
    }
}
