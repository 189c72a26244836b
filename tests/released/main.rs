//! What version 0.1.0 promised, and every later version keeps.
//!
//! The modules other than `samples` are a program that names each released item with its exact
//! type, so a broken promise fails to compile. Add to them with each release, and change nothing.

/// Requires that a type has these traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

/// Requires that a struct has these public fields. Without `..` it must have no others, since a
/// program can build such a struct and take it apart.
macro_rules! fields {
    ($type:ident { $($field:ident: $field_type:ty,)+ .. }) => {
        const _: fn($type) = |value| {
            $(let _: [$field_type; 1] = [value.$field];)+
        };
    };
    ($type:ident { $($field:ident: $field_type:ty),+ $(,)? }) => {
        const _: fn($($field_type),+) -> $type = |$($field),+| $type { $($field),+ };
        fields!($type { $($field: $field_type,)+ .. });
    };
}

/// Requires that an enum has a variant with these named fields.
macro_rules! variant {
    ($type:ident::$variant:ident { $($field:ident: $field_type:ty),+ }) => {
        const _: fn($type) -> Option<($($field_type,)+)> = |value| {
            let $type::$variant { $($field,)+ .. } = value else { return None };
            Some(($($field,)+))
        };
    };
}

mod log;
mod recorder;
mod samples;
mod trace;
#[cfg(feature = "trap")]
mod trap;

use std::panic::{RefUnwindSafe, UnwindSafe};

/// The traits that the compiler derives from private fields, so that they are easily lost.
trait AutoTraits: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> AutoTraits for T {}
