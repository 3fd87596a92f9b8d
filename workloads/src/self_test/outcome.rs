//! The outcome of one self-test on one device.

/// A sentence that says what was seen if the device passed, or what is wrong if it failed.
pub type Outcome = Result<String, String>;
