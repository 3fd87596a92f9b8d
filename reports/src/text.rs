//! Makes text from logs, traces and users safe to print.

/// Replaces control characters with spaces, so that text from a log or a trace stays on one line
/// and cannot send escape codes.
pub fn one_line(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
