//! The log's columns, in the order that they are written, and how each is read.
//!
//! A new column is a line at the end of this table, a field of [`Row`], and a line in `render.rs`
//! that sets it. The first two do not compile without each other.

use super::row_cells::RowCells;
use super::{Error, Row};

/// Each line has a variant, the name of the column and of its field, and a method of [`RowCells`].
macro_rules! columns {
    ($($variant:ident, $name:ident, $read:ident;)*) => {
        #[derive(Clone, Copy)]
        pub(super) enum LogColumn {
            $($variant,)*
        }

        /// The header. A [`LogColumn`] is an index into it.
        pub(crate) const COLUMNS: &[&str] = &[$(stringify!($name),)*];

        /// Sets every field of `row`.
        pub(super) fn fill(row: &mut Row, cells: &RowCells) -> Result<(), Error> {
            let Row { $($name,)* } = row;
            $(cells.$read(LogColumn::$variant, $name)?;)*
            Ok(())
        }
    };
}

columns! {
    Time, time, read_time;
    Kind, kind, read_kind;
    Pid, pid, read_pid;
    Process, process, read_text;
    Region, region, read_number;
    Path, path, read_text;
    Tag, tag, read_text;
    Misses, misses, read_number;
    Method, method, read_method;
    Resident, resident, read_number;
    Loaded, loaded, read_number;
    Evicted, evicted, read_number;
    Address, address, read_address;
    Offset, offset, read_number;
    Size, size, read_number;
    FileMapped, file_mapped, read_number;
    FileResident, file_resident, read_number;
    Advice, advice, read_text;
    Ended, ended, read_flag;
    RepeatMisses, repeat_misses, read_number;
    MinorFaults, minor_faults, read_number;
    FaultUs, fault_us, read_number;
    StallUs, stall_us, read_number;
    StallHistogram, stall_histogram, read_text;
    Touched, touched, read_number;
    Written, written, read_number;
    TouchMethod, touch_method, read_method;
    CounterMisses, counter_misses, read_number;
    TaskMisses, task_misses, read_number;
    ReadBytes, read_bytes, read_number;
    Lost, lost, read_number;
    Note, note, read_text;
    LoadedTouched, loaded_touched, read_number;
    CachedMisses, cached_misses, read_number;
    LoadedMethod, loaded_method, read_method;
    PopulateUs, populate_us, read_number;
    ReadLoaded, read_loaded, read_number;
    ReadMethod, read_method, read_method;
    ReadSize, read_size, read_number;
    ReadResident, read_resident, read_number;
    LeastResident, least_resident, read_number;
    LeastFileResident, least_file_resident, read_number;
    OrderedMisses, ordered_misses, read_number;
    SwapMisses, swap_misses, read_number;
    MemoryLimit, memory_limit, read_number;
    LimitFile, limit_file, read_text;
    LimitHits, limit_hits, read_number;
    MemoryUsed, memory_used, read_number;
    Reclaimed, reclaimed, read_number;
    HostReclaimed, host_reclaimed, read_number;
    Refaulted, refaulted, read_number;
    SwappedIn, swapped_in, read_number;
    Cgroup, cgroup, read_text;
    FileId, file_id, read_text;
    KernelMisses, kernel_misses, read_number;
}
