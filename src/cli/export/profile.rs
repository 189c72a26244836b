//! Faults added up by their named stacks, and the folded form of that.
//!
//! Minor faults show where memory was first touched. Unlike a heap profile, this subtracts nothing for
//! memory that is freed.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{ExportError, Trace};
use crate::cli::symbols::Symbols;
use crate::cli::text::printable;
use crate::log::format::escape;
use crate::trace::{Fault, Frame};

/// What a stack is counted by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Weight {
    /// Major faults
    Misses,
    /// Nanoseconds lost; needs a recording with --stalls
    Stall,
    /// Major and minor faults
    Faults,
}

impl Weight {
    fn of(self, fault: &Fault) -> Option<u64> {
        match self {
            Self::Misses => Some(fault.is_major.into()),
            Self::Stall => fault.stall_ns(),
            Self::Faults => Some(1),
        }
    }
}

/// A function. All of a library's code that has no name counts as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Function {
    pub name: Option<Arc<str>>,
    /// A path, or a word such as `kernel`.
    pub library: Arc<str>,
}

impl Function {
    fn unnamed(library: &str) -> Self {
        Self { name: None, library: library.into() }
    }

    fn at(frame: &Frame, fault: &Fault, symbols: &mut Symbols) -> Self {
        let name = symbols.function_name(frame, fault);
        let library = match &frame.file {
            Some(file) => escape(&file.path).into(),
            None if name.is_some() => "jit".into(),
            None => "unknown".into(),
        };
        Self { name, library }
    }

    /// The one that faulted.
    pub fn of(fault: &Fault, symbols: &mut Symbols) -> Self {
        if fault.is_in_kernel {
            return Self::unnamed("kernel");
        }
        Self::at(&fault.instruction(), fault, symbols)
    }

    pub fn library_name(&self) -> &str {
        self.library.rsplit('/').next().unwrap_or_default()
    }

    /// Its name, or else its library's in brackets.
    pub fn label(&self) -> String {
        self.name.as_deref().map_or_else(|| format!("[{}]", self.library_name()), Into::into)
    }
}

/// Who faulted, from where, and on what.
pub(super) struct NamedStack {
    pub thread: String,
    /// The innermost first.
    pub frames: Vec<Function>,
    pub path: String,
    pub tag: String,
}

impl NamedStack {
    fn of(fault: &Fault, symbols: &mut Symbols, has_stacks: bool) -> Self {
        let mut frames = vec![Function::of(fault, symbols)];
        let recorded = fault.stack.iter().flat_map(|stack| stack.frames.iter().enumerate());
        for (depth, frame) in recorded.skip(usize::from(!fault.is_in_kernel)) {
            // A call that ends its function returns to the start of the next one.
            let offset = frame.offset.saturating_sub((depth > 0).into());
            frames.push(Function::at(&Frame { offset, ..frame.clone() }, fault, symbols));
        }
        if fault.stack.as_ref().is_some_and(|stack| stack.is_cut_short) {
            frames.push(Function::unnamed("cut short"));
        } else if fault.stack.is_none() && has_stacks {
            frames.push(Function::unnamed("no stack"));
        }
        let area = fault.area.as_deref();
        let [thread, path, tag] =
            [Some(&fault.thread.name), area.map(|a| &a.path), area.and_then(|a| a.tag.as_ref())]
                .map(|text| text.map(|text| escape(text).into_owned()).unwrap_or_default());
        Self { thread, frames, path, tag }
    }

    /// Its thread's name, and then its functions from the outermost.
    fn folded(&self) -> Vec<String> {
        let thread = if self.thread.is_empty() { "[unknown]" } else { &self.thread };
        [thread.into()].into_iter().chain(self.frames.iter().rev().map(Function::label)).collect()
    }
}

/// The process and thread name, the stack and instruction, and the path and tag.
type StackKey = ((u32, Arc<[u8]>), (Option<u64>, Frame), Option<(Arc<[u8]>, Option<Arc<[u8]>>)>);

/// The distinct stacks of a trace, each named once. Without stacks, a fault has its function alone.
#[derive(Default)]
pub struct StackNames {
    places: FxHashMap<StackKey, usize>,
    stacks: Vec<NamedStack>,
    stackless: u64,
}

impl StackNames {
    /// The number of a fault's stack. A new one gets the next.
    pub fn place(&mut self, fault: &Fault, trace: &mut Trace) -> usize {
        let has_stacks = trace.header().has_stacks;
        self.stackless += u64::from(has_stacks && fault.stack.is_none());
        let key = (
            (fault.thread.pid, fault.thread.name.clone()),
            (fault.stack.as_ref().map(|stack| stack.id), fault.instruction()),
            fault.area.as_ref().map(|area| (area.path.clone(), area.tag.clone())),
        );
        *self.places.entry(key).or_insert_with(|| {
            self.stacks.push(NamedStack::of(fault, &mut trace.symbols, has_stacks));
            self.stacks.len() - 1
        })
    }

    pub fn folded(&self, place: usize) -> Vec<String> {
        self.stacks[place].folded()
    }

    pub fn lack(&self) -> Option<String> {
        let lost = self.stackless;
        (lost > 0).then(|| format!("faults whose stack was lost, under [no stack]: {lost}"))
    }
}

/// The weight of each stack.
pub struct Profile {
    pub(super) weight: Weight,
    stacks: Vec<(NamedStack, u64)>,
}

impl Profile {
    /// Reads a whole trace.
    pub fn read(trace: &mut Trace, weight: Weight) -> Result<Self, ExportError> {
        let header = trace.header().clone();
        if weight == Weight::Stall && !header.has_stalls {
            return Err(ExportError::NoStalls);
        }
        let (mut names, mut sums, mut untimed) = (StackNames::default(), Vec::new(), 0u64);
        while let Some(fault) = trace.next_fault()? {
            let value = weight.of(&fault);
            untimed += u64::from(value.is_none());
            let Some(value @ 1..) = value else { continue };
            let place = names.place(&fault, trace);
            sums.resize(names.stacks.len(), 0u64);
            sums[place] = sums[place].saturating_add(value);
        }
        trace.lacks.extend(names.lack());
        let stacks = Vec::from_iter(names.stacks.into_iter().zip(sums));
        let lacks = [
            (!header.has_stacks, "the trace has no callers; record with --stacks".into()),
            (untimed > 0, format!("faults that were not timed, and are left out: {untimed}")),
            (
                weight == Weight::Faults && !header.has_minor_faults,
                "the trace has only misses; record with --faults all".into(),
            ),
            (
                stacks.is_empty() && weight == Weight::Misses,
                "the trace has no misses; --weight faults counts minor faults too".into(),
            ),
        ];
        trace.lacks.extend(lacks.into_iter().filter_map(|(is_so, text)| is_so.then_some(text)));
        Ok(Self { weight, stacks })
    }

    pub(super) fn stacks(&self) -> impl Iterator<Item = (&NamedStack, u64)> {
        self.stacks.iter().map(|(stack, value)| (stack, *value))
    }

    /// Writes a line of `thread;outer;inner WEIGHT` for each distinct stack.
    /// A `;` in a name becomes `:`.
    pub fn write_folded(&self, mut out: impl Write) -> io::Result<()> {
        let mut folded = BTreeMap::new();
        for (stack, value) in self.stacks() {
            let sum = folded.entry(stack.folded()).or_insert(0);
            *sum = value.saturating_add(*sum);
        }
        for (names, value) in folded {
            let names: Vec<_> =
                names.iter().map(|name| printable(name).replace(';', ":")).collect();
            writeln!(out, "{} {value}", names.join(";"))?;
        }
        Ok(())
    }
}
