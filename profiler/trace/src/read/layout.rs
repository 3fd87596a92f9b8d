//! Reads an event by the layout of an earlier one. A profiler writes a few kinds of event, and two
//! of one kind differ only in their values. Comparing the text between the values is much faster
//! than parsing it again.

use std::ops::Range;

use super::{
    skim,
    vocabulary::{Category, Field},
};

const MOST_LAYOUTS: usize = 16;

/// Text that is the same in each event, and the value that follows it.
struct Step {
    length: usize,
    field: Option<Field>,
}

/// One kind of event. Its phase and category count as fixed text, and so do the ids of an ignored event.
#[derive(Default)]
struct Layout {
    /// The fixed text of all steps, and then that which ends the event.
    text: Vec<u8>,
    steps: Vec<Step>,
    phase: Range<usize>,
    category: Category,
}

impl Layout {
    /// Takes the layout of the event at the start of `text`, unless something in it is unusual.
    fn learn(&mut self, text: &[u8], depth: u32) -> Option<()> {
        let mut values = Vec::with_capacity(32);
        let mut note = |field: Option<Field>, at: usize| {
            skim::value(text, at, depth).inspect(|&end| values.push((field, at..end)))
        };
        text.starts_with(b"{").then_some(())?;
        let end = skim::each_member(text, 1, |key, at| {
            let has_arguments =
                key == b"args" && text[at] == b'{' && skim::token(text, at + 1)?.0 != b'}';
            match has_arguments {
                true => {
                    skim::each_member(text, at + 1, |key, at| note(Field::of_arguments(key), at))
                }
                false => note(Field::of_event(key), at),
            }
        })?;
        let category = values.iter().rfind(|(field, _)| *field == Some(Field::Category));
        self.category = match category.map(|(_, value)| &text[value.clone()]) {
            Some([b'"', name @ .., b'"']) => Category::named(name),
            Some(_) => return None,
            None => Category::Absent,
        };
        let is_ignored = self.category == Category::Ignored;
        self.text.clear();
        self.steps.clear();
        self.phase = 0..0;
        let mut done = 0;
        for (field, value) in values {
            match field {
                Some(Field::Phase) => {
                    let start = self.text.len() + value.start - done;
                    self.phase = start..start + value.len();
                }
                Some(Field::Category) => {}
                Some(Field::Pid | Field::Tid) if is_ignored => {}
                _ => {
                    self.text.extend(&text[done..value.start]);
                    self.steps.push(Step {
                        length: value.start - done,
                        field: field.filter(|_| !is_ignored),
                    });
                    done = value.end;
                }
            }
        }
        self.text.extend(&text[done..end]);
        Some(())
    }

    /// The length of the event at the start of `text`, if it has this layout.
    #[inline(always)]
    fn read(
        &self,
        text: &[u8],
        depth: u32,
        found: &mut Vec<(Field, Range<usize>)>,
    ) -> Option<usize> {
        let (mut at, mut fixed) = (0, &self.text[..]);
        found.clear();
        for step in &self.steps {
            let (expected, rest) = fixed.split_at(step.length);
            starts_with(&text[at..], expected).then_some(())?;
            let start = at + step.length;
            (at, fixed) = (skim::value(text, start, depth)?, rest);
            if let Some(field) = step.field {
                found.push((field, start..at));
            }
        }
        starts_with(&text[at..], fixed).then_some(at + fixed.len())
    }
}

/// Compares short text without a call to `memcmp`.
#[inline(always)]
fn starts_with(text: &[u8], expected: &[u8]) -> bool {
    let Some(text) = text.get(..expected.len()) else { return false };
    match (text.last_chunk::<8>(), expected.last_chunk::<8>()) {
        (Some(last), Some(expected_last)) => {
            let mut words = text.as_chunks::<8>().0.iter().zip(expected.as_chunks::<8>().0);
            last == expected_last && words.all(|(word, expected)| word == expected)
        }
        _ => text.iter().zip(expected).all(|(byte, expected)| byte == expected),
    }
}

/// What one event holds.
pub struct Event<'a> {
    pub length: usize,
    pub category: Category,
    /// The value of `ph` with its quotes, and where each other field's value is.
    pub phase: &'a [u8],
    pub values: &'a [(Field, Range<usize>)],
}

/// The layouts that were seen last.
#[derive(Default)]
pub struct Layouts {
    all: [Layout; MOST_LAYOUTS],
    /// The indices of those in use, the latest first.
    order: Vec<u8>,
    values: Vec<(Field, Range<usize>)>,
}

impl Layouts {
    /// Reads the event at the start of `text`, if it is whole and has nothing unusual. Its values
    /// may nest `depth` levels deep.
    #[inline]
    pub fn read(&mut self, text: &[u8], depth: u32) -> Option<Event<'_>> {
        let Self { all, order, values } = self;
        let mut known = order.iter().enumerate();
        let known = known.find_map(|(at, &index)| {
            Some((at, all[usize::from(index)].read(text, depth, values)?))
        });
        let (at, length) = match known {
            Some(known) => known,
            None => {
                let at = order.len().min(MOST_LAYOUTS - 1);
                let layout = &mut all[order.get(at).map_or(at, |&index| index.into())];
                layout.learn(text, depth)?;
                order.extend((at == order.len()).then_some(at as u8));
                (at, layout.read(text, depth, values)?)
            }
        };
        (0..at).rev().for_each(|at| order.swap(at, at + 1));
        let layout = &all[usize::from(order[0])];
        Some(Event {
            length,
            category: layout.category,
            phase: &layout.text[layout.phase.clone()],
            values,
        })
    }
}
