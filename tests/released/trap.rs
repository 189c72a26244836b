//! `faultmap::trap`.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut, Range};
use std::time::Duration;

use faultmap::Error;
use faultmap::trap::{SystemCalls, Touch, Trap};

use crate::AutoTraits;

implements!(Trap<Vec<u8>>: AutoTraits);

fn _any_slice_can_be_trapped<T, M: Deref<Target = [T]>>() {
    let _: fn(&str, M, SystemCalls) -> Result<Trap<M>, Error> = Trap::new;
}

fn _a_trap_asks_nothing_more_of_its_memory<M>(trap: Trap<M>) -> impl Debug + Unpin {
    let _: fn(&Trap<M>) -> Result<Vec<Touch>, Error> = Trap::touches;
    let _: fn(&Trap<M>) -> &[Range<usize>] = Trap::unseen;
    let _: fn(Trap<M>) -> M = Trap::into_inner;
    trap
}

fn _a_trap_reads_as_its_memory<M: Deref>(trap: Trap<M>) -> impl Deref<Target = M::Target> {
    trap
}

fn _a_trap_writes_as_its_memory<M: DerefMut>(trap: Trap<M>) -> impl DerefMut<Target = M::Target> {
    trap
}

implements!(SystemCalls: AutoTraits + Copy + Debug + Eq);
const _: [SystemCalls; 2] = [SystemCalls::FailWithEfault, SystemCalls::Trapped];

implements!(Touch: AutoTraits + Copy + Debug + Eq);
fields!(Touch { offset: usize, thread: u32, wrote: bool, time: Duration, .. });
