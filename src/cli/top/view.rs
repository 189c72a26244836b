//! Lays out a frame: two lines of heading, a page, a line of remarks, and the keys.

use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::controls::{Controls, ShownPage, TableKind};
use super::live_log::LiveLog;
use super::output::CommandOutput;
use super::table::{self, marked, rate};
use crate::analysis::LogEnd;
use crate::cli::text::{self, keep_end, keep_start, printable};
use crate::log::Method;

const HELP: &str = "\
s, r        sort by the next column; reverse the order
/           filter by a part of the name; Enter keeps it, Esc clears it
t, Tab      switch between files, tags and a host's cgroups
Enter, Esc  show the files of the chosen cgroup or process; go back
p, Space    pause the screen; the recording goes on
↑ ↓         scroll; also j, k, PgUp, PgDn, Home and End
w, o        all warnings; what the command has printed
q, Ctrl-C   quit; a command that top started gets SIGTERM, or SIGINT

miss/s      major faults in the last second; peak/s, in the worst second
stall/s     time lost in the last second: populating, and with --stalls in faults
resident    the share of what is mapped that is in memory
(50%)       no longer mapped: this was its last sample
~ ≥ -       estimated; at least; not measured
▁▄█ ·       a bar for each interval, scaled line by line; no miss
[unplaced]  misses that no region got, such as those in system calls
[others]    files or tags that were folded, to bound top's memory";

pub(super) struct FrameView<'a> {
    pub live: &'a LiveLog,
    pub controls: &'a mut Controls,
    pub output: Option<&'a CommandOutput>,
    /// A warning that is not the log's.
    pub remark: Option<&'a str>,
}

impl FrameView<'_> {
    pub fn draw(mut self, frame: &mut Buffer) {
        let (width, height) = (usize::from(frame.area.width), usize::from(frame.area.height));
        let warnings: Vec<_> =
            self.remark.map(String::from).into_iter().chain(self.live.warnings()).collect();
        // A low terminal gives up the lines around the page, one by one.
        let above = [(5, self.title(width)), (3, self.totals()), (12, Line::default())];
        let below = [
            (7, self.remarks(&warnings, width)),
            (if self.controls.is_typing { 1 } else { 4 }, self.keys(width)),
        ];
        let fitting = |(least, line)| (height >= least).then_some(line);
        let mut lines: Vec<_> = above.into_iter().filter_map(fitting).collect();
        let below: Vec<_> = below.into_iter().filter_map(fitting).collect();
        let room = height.saturating_sub(lines.len() + below.len());
        lines.extend(self.page(warnings, width, room.saturating_sub(1)));
        lines.resize(height.saturating_sub(below.len()), Line::default());
        for (y, line) in (0..frame.area.height).zip(lines.iter().chain(&below)) {
            frame.set_line(0, y, line, frame.area.width);
        }
    }

    fn title(&self, width: usize) -> Line<'static> {
        let live = self.live;
        let silence = live.written().and_then(|written| written.elapsed().ok()).unwrap_or_default();
        let state = match (&live.notes().outcome, live.notes().end) {
            _ if self.controls.is_paused => " PAUSED ".reversed().yellow(),
            (_, Some(LogEnd::ExecFailed)) => "ended: it could not start".red(),
            (Some(outcome), _) if live.has_ended() => {
                format!("ended: {}", keep_start(&printable(outcome), 20)).yellow()
            }
            _ if live.has_ended() => "ended".yellow(),
            _ if live.written().is_none() => "waiting".dim(),
            _ if silence > live.interval().saturating_add(Duration::from_secs(4)) => {
                format!("no rows for {}", text::duration(Duration::from_secs(silence.as_secs())))
                    .yellow()
            }
            _ => "live".green(),
        };
        let pid = live.pid().map(|pid| format!("  pid {pid}  ")).unwrap_or_default();
        let room = width.saturating_sub(state.width() + pid.len());
        if room < 8 {
            return state.into();
        }
        let command =
            keep_start(&printable(live.notes().command.as_deref().unwrap_or("faultmap top")), room);
        let padding = " ".repeat(room.saturating_sub(command.width()));
        Line::from(vec![command.bold(), padding.into(), pid.into(), state])
    }

    fn totals(&self) -> Line<'static> {
        let (live, methods) = (self.live, self.live.methods(true));
        let Some(length) = live.length() else {
            return "No interval has been recorded yet.".into();
        };
        let (all, mut parts) = (&live.sums().all, Vec::new());
        let now = all.within(live.window());
        if !live.has_ended() {
            parts.push(marked(methods.rate, format!("{} misses/s", rate(live, now.misses))));
        }
        let misses = marked(methods.total, text::counted(all.total.misses, "miss", "misses"));
        let last = if live.lacks_start() { "the last " } else { "" };
        let length =
            if length.as_secs() < 10 { length } else { Duration::from_secs(length.as_secs()) };
        parts.push(format!("{misses} in {last}{}", text::duration(length)));
        let unplaced = live.sums().unplaced.total.misses;
        parts.extend((unplaced > 0).then(|| format!("{} unplaced", text::count(unplaced))));
        if let Some(lost) = all.total.lost_us().filter(|_| live.has_times()) {
            parts.push(marked(methods.total, format!("{} stalled", text::micros(lost))));
        }
        parts.join(", ").into()
    }

    /// A title, and at most `room` lines below it.
    fn page(&mut self, warnings: Vec<String>, width: usize, room: usize) -> Vec<Line<'static>> {
        let (title, text) = match self.controls.page {
            ShownPage::Table => return table::lines(self.live, self.controls, width, room),
            ShownPage::Help => ("Keys and signs", HELP.lines().map(String::from).collect()),
            ShownPage::Warnings => {
                ("Warnings", warnings.iter().map(|warning| format!("! {warning}")).collect())
            }
            ShownPage::Output => {
                ("Output", self.output.map(CommandOutput::lines).unwrap_or_default())
            }
        };
        let text: Vec<_> = text.iter().flat_map(|line| wrap(&printable(line), width)).collect();
        let title = if text.is_empty() { format!("{title}: none") } else { title.into() };
        let shown = text[self.controls.visible(text.len(), room)].iter().cloned().map(Line::from);
        [Line::from(format!("{title:width$}")).reversed()].into_iter().chain(shown).collect()
    }

    /// What the marks mean, and the first warning.
    fn remarks(&self, warnings: &[String], width: usize) -> Line<'static> {
        let legend = match self.live.methods(false).total {
            Method::Exact => "",
            Method::LowerBound => "≥ at least  ",
            _ => "~ estimated  ",
        };
        let (Some(first), false) = (warnings.first(), self.controls.page == ShownPage::Warnings)
        else {
            return legend.into();
        };
        let (first, room) =
            (format!("! {}", printable(first)), width.saturating_sub(legend.width()));
        let more = match warnings.len() {
            1 if first.width() <= room => String::new(),
            1 => " (w: more)".into(),
            count => format!(" (w: all {count})"),
        };
        Line::from(vec![
            legend.into(),
            keep_start(&first, room.saturating_sub(more.len())).yellow(),
            more.into(),
        ])
    }

    fn keys(&self, width: usize) -> Line<'static> {
        let controls = &*self.controls;
        let filter = printable(&controls.filter);
        if controls.is_typing {
            let filter = keep_end(&filter, width.saturating_sub(9));
            return Line::from(vec![
                "filter: ".bold(),
                filter.into(),
                " ".reversed(),
                "  Enter keeps it, Esc clears it".dim(),
            ]);
        }
        let filter = if filter.is_empty() {
            "filter".into()
        } else {
            format!("filter: {}", keep_start(&filter, 16))
        };
        let quit =
            if controls.has_command && !self.live.has_ended() { "end command" } else { "quit" };
        let mut keys = vec![
            ("q", quit),
            ("?", "help"),
            ("/", &filter),
            ("s", "sort"),
            ("p", if controls.is_paused { "resume" } else { "pause" }),
        ];
        let next_table = match controls.next_table() {
            TableKind::Tags => "tags",
            TableKind::Owners => "cgroups",
            TableKind::Files | TableKind::FilesOf(_) => "files",
        };
        if !controls.attaches {
            keys.insert(4, ("t", next_table));
        }
        match controls.table {
            TableKind::Owners => {
                keys.insert(1, ("Enter", if controls.attaches { "attach" } else { "open" }))
            }
            TableKind::FilesOf(_) => keys.insert(1, ("Esc", "back")),
            TableKind::Files | TableKind::Tags => {}
        }
        if self.output.is_some_and(|output| !output.is_empty()) {
            keys.push(("o", "output"));
        }
        if controls.page != ShownPage::Table {
            keys = vec![("Esc", "back"), ("↑↓", "scroll")];
        }
        let mut line = Line::default();
        for (key, action) in keys {
            if line.width() == 0 || line.width() + key.width() + 1 + action.width() <= width {
                line.extend([key.bold(), Span::from(format!(" {action}  "))]);
            }
        }
        line
    }
}

/// Breaks text into lines of `width` cells, after a space where there is one.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let options =
        textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}
