//! The facts about a recording that its log holds as `key=value`. `docs/formats.md` gives the values.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Note {
    pub key: NoteKey,
    pub value: Vec<u8>,
}

impl Note {
    pub fn new(key: NoteKey, value: impl ToString) -> Self {
        Self { key, value: value.to_string().into_bytes() }
    }

    pub fn warning(text: impl ToString) -> Self {
        Self::new(NoteKey::Warning, text)
    }
}

/// The value of a note `cause=`, which tells a program what the warning right after it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WarningCause {
    /// A file's residency cannot be seen.
    NoResidency,
    /// A rule of `--advise` matched no mapping.
    UnmatchedAdvice,
    /// The program undid one, by a call that no hook saw.
    OverriddenAdvice,
}

impl WarningCause {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::NoResidency, Self::UnmatchedAdvice, Self::OverriddenAdvice]
            .into_iter()
            .find(|cause| cause.as_str() == name)
    }

    pub fn note(self) -> Note {
        Note::new(NoteKey::Cause, self.as_str())
    }

    fn as_str(self) -> &'static str {
        match self {
            Self::NoResidency => "no_residency",
            Self::UnmatchedAdvice => "unmatched_advice",
            Self::OverriddenAdvice => "overridden_advice",
        }
    }
}

/// Where in a log a note belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum NotePosition {
    /// Before the first rows of each file of a rotated log.
    Opening,
    BeforeRows,
    AfterRows,
}

macro_rules! note_keys {
    ($($key:ident = $name:literal, $position:ident;)*) => {
        /// What a note is about.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum NoteKey {
            $($key,)*
        }

        impl NoteKey {
            /// `None` for a key that this version does not know.
            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$key),)*
                    _ => None,
                }
            }

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$key => $name,)*
                }
            }

            fn position(self) -> NotePosition {
                match self {
                    $(Self::$key => NotePosition::$position,)*
                }
            }
        }
    };
}

note_keys! {
    Format = "format", Opening;
    Version = "version", Opening;
    Recording = "recording", Opening;
    Command = "command", Opening;
    Started = "started", Opening;
    Scope = "scope", Opening;
    Interval = "interval", Opening;
    Duration = "duration", Opening;
    Host = "host", Opening;
    Kernel = "kernel", Opening;
    PageSize = "page_size", Opening;
    Perf = "perf", Opening;
    Stalls = "stalls", Opening;
    Faults = "faults", Opening;
    Touches = "touches", Opening;
    Reads = "reads", Opening;
    Memory = "memory", Opening;
    Metrics = "metrics", Opening;
    MissesBefore = "misses_before", BeforeRows;
    Part = "part", BeforeRows;
    Gap = "gap", BeforeRows;
    Advise = "advise", AfterRows;
    Reader = "reader", AfterRows;
    CurveBefore = "curve_before", AfterRows;
    Curve = "curve", AfterRows;
    Unhooked = "unhooked", AfterRows;
    Cause = "cause", AfterRows;
    Warning = "warning", AfterRows;
    Exit = "exit", AfterRows;
    Signal = "signal", AfterRows;
    Alive = "alive", AfterRows;
    Total = "total", AfterRows;
    End = "end", AfterRows;
}

impl NoteKey {
    /// Whether it is written before its interval's rows, rather than after them.
    pub fn precedes_rows(self) -> bool {
        self.position() != NotePosition::AfterRows
    }

    /// Whether such a note of the first interval is repeated in each later file of a rotated log.
    pub fn is_repeated(self) -> bool {
        self.position() == NotePosition::Opening || matches!(self, Self::Cause | Self::Warning)
    }
}
