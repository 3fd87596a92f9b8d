//! How wide a table of `report.html` must be. In a narrower window, the page draws each row as a
//! card, so that no column is cut off.

use crate::view::Table;

/// A longer word, such as a path, may be broken anywhere. The style sheet gives it this much room.
const LONGEST_WORD: usize = 20;
/// A column of sentences gets room for at least this many characters.
const SHORTEST_LINE: usize = 10;
/// The width of a character in a wide bold font, and a column's padding.
const CHARACTER_PIXELS: usize = 9;
const PADDING_PIXELS: usize = 18;

/// The most characters between two places where a browser may break the line.
fn longest_word(text: &str) -> usize {
    let (mut longest, mut length, mut previous) = (0, 0, ' ');
    for letter in text.chars() {
        let begins_word = previous == ' ' || previous == '-' && letter.is_alphabetic();
        length = if begins_word { 1 } else { length + usize::from(letter != ' ') };
        (longest, previous) = (longest.max(length), letter);
    }
    longest
}

pub fn has_long_word(text: &str) -> bool {
    longest_word(text) > LONGEST_WORD
}

/// Whether the text needs a whole line of a card.
pub fn is_sentence(text: &str) -> bool {
    text.chars().count() > 2 * LONGEST_WORD
}

/// The least width, in pixels, at which the table's columns fit side by side.
pub fn least_width(table: &Table) -> usize {
    let room = |text: &String| {
        longest_word(text).clamp(text.chars().count().min(SHORTEST_LINE), LONGEST_WORD)
    };
    let column = |(index, name)| {
        let texts = table.rows.iter().filter_map(|row| row.get::<usize>(index));
        let characters = texts.map(|text| room(&text.words)).fold(room(name), usize::max);
        characters * CHARACTER_PIXELS + PADDING_PIXELS
    };
    table.header.iter().enumerate().map(column).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_breaks_at_a_space_and_at_a_hyphen_before_a_letter() {
        assert_eq!(["FAIL lost-edge", "2026-01-02", ""].map(longest_word), [5, 10, 0]);
        assert!(
            has_long_word("/opt/rocm/lib/librccl.so") && !has_long_word("ref:record-on-switch")
        );
    }
}
