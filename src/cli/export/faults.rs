//! A row of CSV for each fault.

use std::borrow::Cow;
use std::io::Write;

use super::{ExportError, Trace};
use crate::cli::symbols::access::Access;
use crate::log::format::{escape, guard};

const COLUMNS: [&str; 15] = [
    "time_ns",
    "pid",
    "tid",
    "thread",
    "fault",
    "mode",
    "access",
    "address",
    "path",
    "offset",
    "tag",
    "data_symbol",
    "ip",
    "symbol",
    "stall_ns",
];

/// Bytes from outside, spelled as in the log.
pub(super) fn text(bytes: Option<&[u8]>) -> Cow<'_, str> {
    guard(escape(bytes.unwrap_or_default()))
}

pub(super) fn number(value: Option<u64>) -> Cow<'static, str> {
    value.map_or("".into(), |value| value.to_string().into())
}

/// Writes the header and every fault, as it is read.
pub fn write_csv(out: impl Write, trace: &mut Trace) -> Result<(), ExportError> {
    let mut csv = csv::Writer::from_writer(out);
    csv.write_record(COLUMNS)?;
    while let Some(fault) = trace.next_fault()? {
        let symbols = &mut trace.symbols;
        let access = symbols.access(&fault);
        let variable = (access != Some(Access::Exec)).then(|| symbols.variable(&fault)).flatten();
        let function =
            (!fault.is_in_kernel).then(|| symbols.function_name(&fault.instruction(), &fault));
        let area = fault.area.as_deref();
        let row: [Cow<str>; COLUMNS.len()] = [
            number(Some(fault.time_ns)),
            number(Some(fault.thread.pid.into())),
            number(Some(fault.thread.tid.into())),
            text(Some(&fault.thread.name)),
            if fault.is_major { "major" } else { "minor" }.into(),
            if fault.is_in_kernel { "kernel" } else { "user" }.into(),
            access.map_or("", Access::as_str).into(),
            format!("{:#x}", fault.address).into(),
            text(area.map(|area| &*area.path)),
            number(fault.offset()),
            text(area.and_then(|area| area.tag.as_deref())),
            guard(variable.as_ref().map_or("", |symbol| &symbol.name).into()),
            format!("{:#x}", fault.ip).into(),
            guard(function.as_ref().and_then(Option::as_deref).unwrap_or_default().into()),
            number(fault.stall_ns()),
        ];
        csv.write_record(row.iter().map(|cell| cell.as_bytes()))?;
    }
    Ok(csv.flush()?)
}
