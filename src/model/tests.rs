//! The model against a naive one.
