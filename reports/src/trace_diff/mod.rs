//! The output of `trace diff`, for a terminal, as Markdown and as a page with both timelines.

mod report;
mod timeline;

pub use report::Report;
pub use timeline::{Event, Timelines};
