//! How soon a page is wanted again once it has left.
//!
//! One page misses too seldom to tell. So pages are put in classes by how long they have stayed away so
//! far, and each takes the rate at which absent pages of its class have come back. Time is counted in
//! pages loaded, so a pause of the program changes nothing.

/// For mean absences from 1/64 of a stay in memory up, each twice the one before.
const LENGTHS: usize = 10;

/// For one, two, and more absences.
const COUNTS: usize = 3;

/// Old returns fade once a class has this many, so that the rates follow the work.
const REMEMBERED_RETURNS: f64 = 2000.0;

/// The class of a page that has not yet come back is 0.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct RateClass(u8);

/// One page's absences.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Absences {
    count: u8,
    mean: f32,
    class: RateClass,
}

impl Absences {
    /// `stay` is how long pages stay in memory.
    pub fn add(&mut self, length: u64, stay: u64) {
        self.count = (self.count + 1).min(4);
        self.mean += (length as f32 - self.mean) / f32::from(self.count);
        let sixty_fourths = (self.mean * 64.0 / stay.max(1) as f32) as u64;
        let length = (sixty_fourths.saturating_add(1).ilog2() as usize).min(LENGTHS - 1);
        let count = usize::from(self.count).min(COUNTS);
        self.class = RateClass((1 + (count - 1) * LENGTHS + length) as u8);
    }

    pub fn class(self) -> RateClass {
        self.class
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct ClassReturns {
    returns: f64,
    time_absent: f64,
}

#[derive(Debug, Default)]
pub(super) struct ReturnRates([ClassReturns; 1 + COUNTS * LENGTHS]);

impl ReturnRates {
    pub fn add(&mut self, class: RateClass, time_absent: u64, has_returned: bool) {
        let class = &mut self.0[usize::from(class.0)];
        class.time_absent += time_absent as f64;
        class.returns += f64::from(has_returned);
    }

    pub fn fade(&mut self) {
        for class in &mut self.0 {
            let kept = (REMEMBERED_RETURNS / class.returns.max(1.0)).min(1.0);
            class.returns *= kept;
            class.time_absent *= kept;
        }
    }

    /// The time until a page is next wanted, at random. `dice` is any number with well mixed bits.
    pub fn draw_wait(&self, class: RateClass, dice: u64) -> u64 {
        let class = Some(self.0[usize::from(class.0)]).filter(|class| class.returns > 0.0);
        let ClassReturns { returns, time_absent } = class.unwrap_or(self.0[0]);
        if returns == 0.0 {
            return u64::MAX;
        }
        // Close to minus the logarithm of a uniform number, which would take the maths library.
        let root = (((dice >> 11) + 1) as f64 / (1u64 << 53) as f64).sqrt().sqrt().sqrt();
        (4.0 * (1.0 / root - root) * time_absent / returns) as u64
    }
}
