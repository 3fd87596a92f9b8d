//! Tables of styled text, which the terminal, Markdown and HTML reports each draw in their own way.

/// Whether a piece of text reports a success, a failure or neither. Each format maps this to a
/// colour or a font.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Good,
    Bad,
    Unsure,
    Quiet,
}

impl Tone {
    /// The CSS class that `report.html` uses for this tone.
    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Unsure => "unsure",
            Self::Quiet => "quiet",
        }
    }
}

/// A piece of text and its tone, such as one entry of a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Text {
    pub words: String,
    pub tone: Tone,
    /// The id of the cell that the text is about.
    pub cell: Option<String>,
}

impl<S: Into<String>> From<S> for Text {
    fn from(words: S) -> Self {
        Self { words: words.into(), ..Self::default() }
    }
}

pub struct Table {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Text>>,
    pub footnote: Option<String>,
}

/// Removes duplicates, and keeps the items in the order of their first appearance.
pub fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut seen, item| {
        if !seen.contains(&item) {
            seen.push(item);
        }
        seen
    })
}
