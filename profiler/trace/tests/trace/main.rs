//! The crate's integration tests. They share one binary, so that they are compiled and linked once.

mod attribution;
mod checks;
mod diff;
mod files;
mod formats;
mod lost;
mod properties;
mod record;
mod recorded;
mod repair;
mod spool;
mod support;
