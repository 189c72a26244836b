//! Misses as a function of extra memory, and how the note `curve=` spells that.

/// Sizes keep this many binary digits, so that a sum of any number of curves has few points.
const SIZE_DIGITS: u32 = 6;

/// More than there are sizes.
const MAX_NOTED_POINTS: usize = 2048;

/// The misses that some work would have taken with so much more memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CurvePoint {
    pub extra_bytes: u64,
    pub misses: f64,
    pub low: f64,
    pub high: f64,
}

impl CurvePoint {
    pub fn exact(extra_bytes: u64, misses: f64) -> Self {
        Self { extra_bytes, misses, low: misses, high: misses }
    }

    /// The most by which one of their counts differs.
    fn distance(self, other: Self) -> f64 {
        let off = self.mix(other, (1.0, -1.0), 0);
        off.misses.abs().max(off.low.abs()).max(off.high.abs())
    }

    /// `weights` are for this point and for `other`.
    fn mix(self, other: Self, weights: (f64, f64), extra_bytes: u64) -> Self {
        let mix = |own, others| own * weights.0 + others * weights.1;
        Self {
            extra_bytes,
            misses: mix(self.misses, other.misses),
            low: mix(self.low, other.low),
            high: mix(self.high, other.high),
        }
    }
}

/// Points by rising size, the first at 0. It is straight between them, and level after the last.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Curve(Vec<CurvePoint>);

impl Curve {
    /// `points` rise in size from 0. Of those that round to one size, the last is kept.
    pub fn new(points: impl IntoIterator<Item = CurvePoint>) -> Self {
        let mut kept: Vec<CurvePoint> = Vec::new();
        for point in points {
            let extra_bytes = round_size_up(point.extra_bytes);
            kept.pop_if(|last| last.extra_bytes == extra_bytes);
            kept.push(CurvePoint { extra_bytes, ..point });
        }
        Self(kept)
    }

    pub fn points(&self) -> &[CurvePoint] {
        &self.0
    }

    /// The misses that were taken.
    pub fn recorded(&self) -> f64 {
        self.at(0).misses
    }

    /// Where it becomes level.
    pub fn end(&self) -> CurvePoint {
        self.0.last().copied().unwrap_or_default()
    }

    pub fn at(&self, extra_bytes: u64) -> CurvePoint {
        let next = self.0.partition_point(|point| point.extra_bytes <= extra_bytes);
        let (Some(before), Some(after)) = (self.0[..next].last(), self.0.get(next)) else {
            return CurvePoint { extra_bytes, ..self.end() };
        };
        let part = (extra_bytes - before.extra_bytes) as f64
            / (after.extra_bytes - before.extra_bytes) as f64;
        before.mix(*after, (1.0 - part, part), extra_bytes)
    }

    pub fn add(&mut self, other: &Self) {
        let mut sizes = Vec::from_iter(self.0.iter().chain(&other.0).map(|it| it.extra_bytes));
        sizes.sort_unstable();
        sizes.dedup();
        let sum = |size| self.at(size).mix(other.at(size), (1.0, 1.0), size);
        self.0 = sizes.into_iter().map(sum).collect();
    }

    /// Without the points that lie within `tolerance` misses of a line between others.
    pub fn simplified(&self, tolerance: f64) -> Self {
        let (mut kept, mut from) = (Vec::from_iter(self.0.first().copied()), 0);
        // It ends where it becomes level.
        let last = self
            .0
            .iter()
            .rposition(|point| point.distance(self.end()) > 0.0)
            .map_or(0, |at| at + 1);
        for next in 2..=last {
            let line = Self(vec![self.0[from], self.0[next]]);
            let is_off =
                |point: &CurvePoint| point.distance(line.at(point.extra_bytes)) > tolerance;
            if self.0[from + 1..next].iter().any(is_off) {
                from = next - 1;
                kept.push(self.0[from]);
            }
        }
        kept.extend(self.0.get(last).filter(|_| last > 0));
        Self(kept)
    }

    /// `BYTES:MISSES:LOW:HIGH` for each point, joined by `;`.
    fn spell(&self) -> String {
        let spell = |CurvePoint { extra_bytes, misses, low, high }: &CurvePoint| {
            format!("{extra_bytes}:{misses:.0}:{low:.0}:{high:.0}")
        };
        Vec::from_iter(self.0.iter().map(spell)).join(";")
    }

    fn parse(text: &str) -> Option<Self> {
        let mut points: Vec<CurvePoint> = Vec::new();
        for point in text.split(';') {
            let numbers: Option<Vec<u64>> = point.split(':').map(|it| it.parse().ok()).collect();
            let &[extra_bytes, misses, low, high] = &numbers?[..] else { return None };
            let is_in_order = match points.first().zip(points.last()) {
                Some((first, last)) => extra_bytes > last.extra_bytes && high as f64 <= first.high,
                None => extra_bytes == 0 && low == high,
            };
            if !is_in_order || !(low..=high).contains(&misses) || points.len() == MAX_NOTED_POINTS {
                return None;
            }
            let [misses, low, high] = [misses, low, high].map(|count| count as f64);
            points.push(CurvePoint { extra_bytes, misses, low, high });
        }
        Some(Self::new(points))
    }
}

fn round_size_up(bytes: u64) -> u64 {
    let step = 1 << (u64::BITS - bytes.leading_zeros()).saturating_sub(SIZE_DIGITS);
    bytes.checked_next_multiple_of(step).unwrap_or(u64::MAX)
}

/// Why a curve's range is wider than usual.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CurveDoubt {
    /// Many misses were on pages that the program may have used before the recording.
    ShortRecording,
    /// The file's misses ascend, and so may push out pages that the kernel would protect.
    Scan,
    /// Most of the file's pages came without a miss.
    ReadaheadScan,
    /// No sample has yet shown what a miss reads.
    NoSample,
    NoResidency,
}

impl CurveDoubt {
    const ALL: [Self; 5] =
        [Self::ShortRecording, Self::Scan, Self::ReadaheadScan, Self::NoSample, Self::NoResidency];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::ShortRecording => "short_recording",
            Self::Scan => "scan",
            Self::ReadaheadScan => "readahead_scan",
            Self::NoSample => "no_sample",
            Self::NoResidency => "no_residency",
        }
    }
}

/// The value of a note `curve=`: the curve of a file's misses since its last such note.
#[derive(Clone, Debug)]
pub(crate) struct CurveNote<'a> {
    pub curve: Curve,
    pub doubt: Option<CurveDoubt>,
    /// Empty for all the files that have no note of their own.
    pub path: &'a [u8],
}

impl<'a> CurveNote<'a> {
    pub fn spell(&self) -> Vec<u8> {
        let doubt = self.doubt.map_or("none", CurveDoubt::as_str);
        let start = format!("{} {doubt} ", self.curve.spell());
        match self.path {
            [] => start.trim_end().into(),
            path => [start.as_bytes(), path].concat(),
        }
    }

    /// A doubt that this version does not know is none. The range tells of it all the same.
    pub fn parse(value: &'a str) -> Option<Self> {
        let (curve, rest) = value.split_once(' ')?;
        let (doubt, path) = rest.split_once(' ').unwrap_or((rest, ""));
        Some(Self {
            curve: Curve::parse(curve)?,
            doubt: CurveDoubt::ALL.into_iter().find(|known| known.as_str() == doubt),
            path: path.as_bytes(),
        })
    }
}
