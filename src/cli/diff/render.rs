//! A diff as a table, as CSV and as JSON.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::{Diff, DiffLine, SIDES};
use crate::analysis::{By, Sums};
use crate::cli::logs::columns::{Columns, NOT_MEASURED};
use crate::cli::logs::json::JsonDocument;
use crate::cli::logs::layout::{MIN_NAME_WIDTH, TableRoom, UNTAGGED, title};
use crate::cli::logs::log_json;
use crate::cli::table::Grid;
use crate::cli::text::{count, keep_distinct, printable};
use crate::log::Method;
use crate::log::cells::csv_error;
use crate::log::format::guard;

impl Diff<'_> {
    fn key(&self) -> &'static str {
        if self.by() == By::Tag { "tag" } else { "path" }
    }

    /// Writes the largest changes, the total, the warnings and the gate's verdict.
    pub fn write_table(&self, out: &mut impl Write, layout: TableRoom) -> io::Result<()> {
        for (side, analysis) in SIDES.into_iter().zip(self.analyses) {
            let room = layout.width.map(|width| width.saturating_sub(8));
            writeln!(out, "{:8}{}", format!("{side}:"), title(analysis, room))?;
        }
        let (mut ranked, has_times) = (Vec::from_iter(&self.lines), self.has_times());
        ranked.retain(|line| !line.sides.iter().flatten().all(|sums| sums.is_idle()));
        if has_times {
            ranked.sort_by_key(|line| Reverse(line.cost_change()));
        }
        let (top, rest) = ranked.split_at(match ranked.len() {
            all if all <= layout.lines + 1 => all,
            _ => layout.lines,
        });
        let others = [0, 1].map(|side| {
            let mut sum = Sums::default();
            for sums in rest.iter().filter_map(|line| line.sides[side]) {
                sum.merge(sums);
            }
            sum
        });
        let name = format!("({} more)", count(rest.len() as u64));
        let others = DiffLine { name: &name, sides: others.each_ref().map(Some) };
        let shown = (top.iter().copied())
            .chain((!rest.is_empty()).then_some(&others))
            .chain((self.unplaced.misses() != [0, 0]).then_some(&self.unplaced))
            .chain([&self.total]);

        let mut columns = Columns::new(&self.analyses[0].total);
        let name =
            |line: &DiffLine| printable(if line.name.is_empty() { UNTAGGED } else { line.name });
        let (lines, names): (Vec<_>, Vec<_>) =
            shown.map(|line| (cells(line, has_times, &mut columns), name(line))).unzip();
        let mut titles = vec!["before", "after", "change", "%", "loaded before", "after"];
        if has_times {
            titles.extend(["lost before", "after"]);
        }
        let mut grid = Grid::new(&titles);
        for cells in &lines {
            grid.fit(cells);
        }
        let room = layout.width.unwrap_or(usize::MAX).saturating_sub(grid.width());
        writeln!(out)?;
        grid.write(out, &titles, self.key())?;
        for (cells, name) in lines.iter().zip(keep_distinct(&names, room.max(MIN_NAME_WIDTH))) {
            grid.write(out, cells, &name)?;
        }
        let legend = Some(columns.legend()).filter(|legend| !legend.is_empty());
        let remarks: Vec<_> = legend.into_iter().chain(self.remarks()).collect();
        if remarks.is_empty() { Ok(()) } else { writeln!(out, "\n{}", remarks.join("\n")) }
    }

    /// The warnings, and last the gate's verdict, safe for a terminal.
    pub fn remarks(&self) -> Vec<String> {
        let warnings = self.warnings().into_iter().map(|text| format!("warning: {text}"));
        let verdict = self.judgement.as_ref().map(|judgement| judgement.sentence());
        warnings.chain(verdict).map(|text| printable(&text)).collect()
    }

    /// Writes a header and every line. They add up to the totals.
    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record(self.fields(&self.total).into_iter().map(|(name, _)| name))
            .map_err(csv_error)?;
        for line in self.lines.iter().chain([&self.unplaced]) {
            let cells = self.fields(line).into_iter().map(|(_, value)| match value {
                Value::Null => String::new(),
                Value::String(text) => guard(text.into()).into_owned(),
                number => number.to_string(),
            });
            csv.write_record(cells).map_err(csv_error)?;
        }
        csv.flush()
    }

    /// Writes one object, with the CSV's lines as `rows`.
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let gate = self.judgement.as_ref().map(|judgement| {
            json!({
                "verdict": judgement.verdict.as_str(),
                "fail_above": judgement.gate.percent,
                "on": judgement.gate.on.iter().map(|one| one.as_str()).collect::<Vec<_>>(),
                "min_misses": judgement.gate.min_misses,
                "reasons": judgement.reasons,
                "estimated_lines": judgement.estimated,
            })
        });
        let [before, after] = self.analyses.map(|analysis| analysis.logs.first().map(log_json));
        let total: Value = self.fields(&self.total).into_iter().skip(1).collect();
        let mut document = JsonDocument::begin(out)?;
        document.member("key", &self.key())?;
        document.member("before", &before)?;
        document.member("after", &after)?;
        document.member("total", &total)?;
        document.member("gate", &gate)?;
        document.member("warnings", &self.warnings())?;
        let mut rows = document.rows()?;
        for line in self.lines.iter().chain([&self.unplaced]) {
            rows.row(self.fields(line), |out, cell| Ok(serde_json::to_writer(out, &cell)?))?;
        }
        rows.end()
    }

    fn fields(&self, line: &DiffLine) -> Vec<(&'static str, Value)> {
        let mut fields = Vec::from(fields(self.key(), line));
        if self.has_times() {
            let times = line.sides.map(|side| json!(side.and_then(Sums::lost_us)));
            fields.extend(["before_lost_us", "after_lost_us"].into_iter().zip(times));
        }
        fields
    }
}

fn cells(line: &DiffLine, has_times: bool, columns: &mut Columns) -> Vec<String> {
    let mut cells = Vec::from(line.sides.map(|side| {
        side.map_or(NOT_MEASURED.into(), |sums| columns.mark(sums.method, count(sums.misses)))
    }));
    // A difference of bounds or estimates is no exact number.
    let is_exact = line.sides.iter().flatten().all(|sums| sums.method == Method::Exact);
    let doubt = if is_exact { "" } else { "?" };
    let sign = ["-", "", "+"][(line.change().signum() + 1) as usize];
    cells.push(format!("{sign}{}{doubt}", count(line.change().unsigned_abs() as u64)));
    cells.push(match (line.sides, line.percent()) {
        ([None, _], _) => "new".into(),
        ([_, None], _) => "gone".into(),
        (_, None) => "from 0".into(),
        (_, Some(percent)) => format!("{sign}{:.1}%{doubt}", percent.abs()),
    });
    let loaded = line.sides.map(|side| side.map(|sums| sums.loaded).unwrap_or_default());
    cells.extend(loaded.map(|amount| columns.amount(amount)));
    if has_times {
        cells.extend(line.sides.map(|side| match side {
            Some(sums) if sums.stall.is_some() => columns.time(sums.method, sums.lost_us()),
            Some(sums) if sums.misses > 0 => columns.time(Method::LowerBound, sums.lost_us()),
            _ => columns.time(Method::Exact, side.and_then(Sums::lost_us)),
        }));
    }
    cells
}

fn fields(key: &'static str, line: &DiffLine) -> [(&'static str, Value); 12] {
    let misses = line.misses();
    let methods = line.sides.map(|side| side.map(|sums| sums.method.as_str()));
    let loaded = line.sides.map(|side| side.map(|sums| sums.loaded).unwrap_or_default());
    [
        (key, json!(Some(line.name).filter(|name| !name.is_empty()))),
        ("before", json!(misses[0])),
        ("after", json!(misses[1])),
        ("change", json!(line.change().clamp(i64::MIN.into(), i64::MAX.into()) as i64)),
        ("percent", json!(line.percent().map(|percent| (percent * 100.0).round() / 100.0))),
        ("only_in", json!(line.only_in())),
        ("before_method", json!(methods[0])),
        ("after_method", json!(methods[1])),
        ("before_loaded", json!(loaded[0].sum)),
        ("after_loaded", json!(loaded[1].sum)),
        ("before_loaded_method", json!(loaded[0].method().map(Method::as_str))),
        ("after_loaded_method", json!(loaded[1].method().map(Method::as_str))),
    ]
}
