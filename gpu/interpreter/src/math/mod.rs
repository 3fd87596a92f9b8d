//! What instructions compute for one lane, where that takes more than an expression.

pub mod bits;
pub mod division;
pub mod float;
pub mod narrow;
