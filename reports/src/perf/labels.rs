//! Separates a log's text from the labels that a launcher puts on each rank's output.

/// Text that one rank wrote without interruption.
pub struct Piece<'a> {
    /// The launcher's label, such as `1,0` or `3: `. Empty if there is none.
    pub label: &'a str,
    pub text: &'a str,
}

/// Splits a line at the tags of Open MPI's `--tag-output`, such as `[1,0]<stdout>:`. Open MPI tags
/// every write, so one line can have several. Other lines give one piece.
pub fn pieces(line: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut label, mut start) = (Vec::new(), "", 0);
    for (at, _) in line.match_indices("<std") {
        let after = ["<stdout>:", "<stderr>:"].iter().find_map(|end| line[at..].strip_prefix(end));
        let Some(after) = after else { continue };
        let (text, next_label) = split_tag(&line[start..at]);
        pieces.push(Piece { label, text });
        (label, start) = (next_label, line.len() - after.len());
    }
    match pieces.is_empty() {
        true => pieces.push(split_rank(line)),
        false => pieces.push(Piece { label, text: &line[start..] }),
    }
    pieces.retain(|piece| !piece.text.trim().is_empty());
    pieces
}

/// Splits the text in front of `<stdout>:` into the previous write and the tag's `job,rank`.
/// The tag can also have a time and a host, each in brackets.
fn split_tag(mut text: &str) -> (&str, &str) {
    let mut label = "";
    while let Some((before, field)) = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('['))
    {
        (text, label) = (before, if field.contains(',') { field } else { label });
    }
    (text, label)
}

/// Splits off the `3: ` of `srun --label`, or the `[3] ` of MPICH's and Intel's `-prepend-rank`.
fn split_rank(line: &str) -> Piece<'_> {
    let line_start = line.trim_start();
    let (digits, ending) =
        line_start.strip_prefix('[').map_or((line_start, ": "), |rest| (rest, "] "));
    let after_digits = digits.trim_start_matches(|letter: char| letter.is_ascii_digit());
    match after_digits.strip_prefix(ending).filter(|_| after_digits.len() < digits.len()) {
        Some(text) => Piece { label: &line_start[..line_start.len() - text.len()], text },
        None => Piece { label: "", text: line },
    }
}

impl Piece<'_> {
    /// The rank's separate writes. An unbuffered launcher repeats its label in front of each.
    pub fn writes(&self) -> Vec<&str> {
        if self.label.ends_with(' ') {
            self.text.split(self.label).collect()
        } else {
            vec![self.text]
        }
    }
}
