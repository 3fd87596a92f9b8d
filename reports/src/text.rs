//! Makes text from logs, traces and users safe to print.

/// Text from a log or a trace, made safe for one line of a terminal or of Markdown.
pub fn one_line(text: &str) -> String {
    text.chars().map(|letter| if letter.is_control() { ' ' } else { letter }).collect()
}
