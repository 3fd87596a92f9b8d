//! The words for a condition, and for the rows and columns of the report's grid.

use super::{
    condition::{Condition, Extent},
    plan::Plan,
    probe::{
        Between, CommunicatorUse, EARLIER, Grouping, History, LATER, Probe, Root, Setting,
        StreamUse, Value,
    },
};
use crate::{expected::reduces, scenario::step::CallKind};

/// The grid's classes of size: the largest size of each, and its name.
const SIZE_CLASSES: [(usize, &str); 7] = [
    (8, "one element"),
    (32 << 10, "up to 32 KiB"),
    (1 << 20, "up to 1 MiB"),
    (8 << 20, "up to 8 MiB"),
    (16 << 20, "past 8 MiB"),
    (128 << 20, "past 16 MiB"),
    (usize::MAX, "past 128 MiB"),
];

fn size(bytes: usize) -> String {
    match bytes {
        1 => "one element".into(),
        _ if bytes.is_multiple_of(1 << 20) => format!("{} MiB", bytes >> 20),
        _ if bytes.is_multiple_of(1 << 10) => format!("{} KiB", bytes >> 10),
        _ => format!("{bytes} bytes"),
    }
}

impl Value {
    /// The dimension's name, and the value's place in it.
    fn place(self) -> (&'static str, usize) {
        match self {
            Self::Kind(kind) => ("collective", kind as usize),
            Self::Grouping(grouping) => ("grouping", grouping as usize),
            Self::Bytes(bytes) => {
                ("size", SIZE_CLASSES.iter().filter(|(largest, _)| bytes > *largest).count())
            }
            Self::Type(dtype) => ("datatype", dtype as usize),
            Self::Operator(op) => ("operator", op as usize),
            Self::Root(root) => ("root", root as usize),
            Self::InPlace(is) => ("placement", is.into()),
            Self::Stream(stream) => ("stream", stream as usize),
            Self::OtherDevice(is) => ("current device", is.into()),
            Self::Replayed(is) => ("launch", is.into()),
            Self::Communicator(communicator) => ("communicator", communicator as usize),
            Self::Between(between) => ("in between", between as usize),
            Self::Back(is) => ("switch", is.into()),
            Self::History(History::None) => ("history", 0),
            Self::History(History::Switches(_)) => ("history", 1),
            Self::History(History::OneStream(_)) => ("history", 2),
            Self::History(History::NewStreams(_)) => ("history", 3),
        }
    }

    /// The value as a row of the grid, and as part of a sentence about calls.
    fn words(self) -> (String, String) {
        let pair = |row: &str, phrase: &str| (row.into(), phrase.into());
        let same = |word: String| (word.clone(), word);
        match self {
            Self::Kind(kind) => same(kind.to_string()),
            Self::Grouping(Grouping::Grouped) => same("grouped".into()),
            Self::Grouping(Grouping::Ungrouped) => same("ungrouped".into()),
            Self::Grouping(Grouping::TwoStreams) => {
                pair("on two streams", "in a group on two streams")
            }
            Self::Bytes(bytes) => {
                (SIZE_CLASSES[self.place().1].1.into(), format!("of {}", size(bytes)))
            }
            Self::Type(dtype) => same(dtype.to_string()),
            Self::Operator(op) => same(op.to_string()),
            Self::Root(Root::First) => pair("rank 0", "with root 0"),
            Self::Root(Root::Middle) => pair("a middle rank", "with a middle rank as root"),
            Self::Root(Root::Last) => pair("the last rank", "with the last rank as root"),
            Self::InPlace(false) => pair("out of place", "out-of-place"),
            Self::InPlace(true) => pair("in place", "in-place"),
            Self::Stream(StreamUse::Plain) => pair("plain", "on a plain stream"),
            Self::Stream(StreamUse::Null) => pair("null", "on the null stream"),
            Self::Stream(StreamUse::Legacy) => pair("legacy", "on the legacy stream handle"),
            Self::Stream(StreamUse::PerThread) => pair("per-thread", "on a per-thread stream"),
            Self::Stream(StreamUse::Blocking) => pair("blocking", "on a blocking stream"),
            Self::Stream(StreamUse::HighPriority) => {
                pair("high priority", "on a high-priority stream")
            }
            Self::Stream(StreamUse::LowPriority) => {
                pair("low priority", "on a low-priority stream")
            }
            Self::Stream(StreamUse::OtherThread) => pair("another thread's", "from another thread"),
            Self::OtherDevice(false) => pair("its own", "with their own device current"),
            Self::OtherDevice(true) => pair("another", "with another device current"),
            Self::Replayed(false) => same("eager".into()),
            Self::Replayed(true) => same("replayed".into()),
            Self::Communicator(CommunicatorUse::First) => {
                pair("first", "on the first communicator")
            }
            Self::Communicator(CommunicatorUse::Second) => {
                pair("second", "on a second communicator")
            }
            Self::Communicator(CommunicatorUse::Split) => pair("split", "on a split communicator"),
            Self::Communicator(CommunicatorUse::NonBlocking) => {
                pair("non-blocking", "on a non-blocking communicator")
            }
            Self::Communicator(CommunicatorUse::AfterAbort) => {
                pair("made after an abort", "on a new communicator, made after an abort")
            }
            Self::Between(Between::Nothing) => pair("nothing", "with nothing in between"),
            Self::Between(Between::OtherCommunicator) => {
                pair("another communicator", "with another communicator's call in between")
            }
            Self::Between(Between::Destroy) => {
                pair("a destroy", "once the last stream is destroyed")
            }
            Self::Between(Between::Capture) => pair("a capture", "with a capture in between"),
            Self::Back(false) => pair("onwards", "on a stream other than the one before last"),
            Self::Back(true) => pair("back", "back on the stream before last"),
            Self::History(History::None) => pair("short", "with no history"),
            Self::History(History::Switches(calls)) => {
                (format!("{calls} switches"), format!("among {calls} switches"))
            }
            Self::History(History::OneStream(calls)) => (
                format!("{calls} calls on one stream"),
                format!("after {calls} calls on one stream"),
            ),
            Self::History(History::NewStreams(streams)) => {
                (format!("{streams} new streams"), format!("among {streams} new streams"))
            }
        }
    }

    /// Whether the value's phrase goes before the noun.
    fn is_adjective(self) -> bool {
        matches!(
            self,
            Self::Grouping(Grouping::Grouped | Grouping::Ungrouped)
                | Self::Type(_)
                | Self::Operator(_)
                | Self::InPlace(_)
                | Self::Replayed(_)
        )
    }
}

/// The words that go before and after the name of a call's collective.
#[derive(Default)]
struct Phrase {
    before: Vec<String>,
    noun: Option<String>,
    after: Vec<String>,
}

impl Phrase {
    /// Says that of one dimension's values, the calls have those in `failing` and none in `passing`.
    fn restrict(&mut self, failing: &[Value], passing: &[Value]) {
        let either = |values: &[Value]| {
            Vec::from_iter(values.iter().map(|value| value.words().1)).join(" or ")
        };
        let [grouped, ungrouped, two_streams] =
            [Grouping::Grouped, Grouping::Ungrouped, Grouping::TwoStreams].map(Value::Grouping);
        let bytes = |value: &Value| if let Value::Bytes(bytes) = *value { bytes } else { 0 };
        match failing[0] {
            Value::Bytes(_) if failing.len() > 1 || passing.len() > 1 => {
                let (smallest, largest) = (bytes(&failing[0]), bytes(&failing[failing.len() - 1]));
                let passes = |test: &dyn Fn(usize) -> bool| passing.iter().map(bytes).any(test);
                if passes(&|other| (smallest..largest).contains(&other))
                    || smallest == largest && passes(&|other| other > largest)
                {
                    return self.after.push(either(failing));
                }
                self.after.extend(
                    passes(&|other| other < smallest).then(|| format!("from {}", size(smallest))),
                );
                self.after.extend(
                    passes(&|other| other > largest).then(|| format!("up to {}", size(largest))),
                );
            }
            _ if failing == [grouped, two_streams] || failing == [grouped] => {
                self.before.extend(passing.contains(&ungrouped).then(|| either(&[grouped])));
                self.after.extend(passing.contains(&two_streams).then(|| "on one stream".into()));
            }
            _ if failing == [grouped, ungrouped] => self.after.push("on one stream".into()),
            first if passing.len() < failing.len() => {
                let negation = if first.is_adjective() || matches!(first, Value::Kind(_)) {
                    "other than"
                } else {
                    "not"
                };
                self.after.push(format!("{negation} {}", either(passing)));
            }
            Value::Kind(_) => self.noun = Some(either(failing)),
            _ if failing.iter().all(|value| value.is_adjective()) => {
                self.before.push(either(failing))
            }
            _ => self.after.push(either(failing)),
        }
    }

    /// The phrase for one call, or `None` if no setting of it passes.
    fn of(call: usize, failing: &[Setting], passing: &[Setting]) -> Option<String> {
        let mut phrase = Self::default();
        for (_, plain) in Probe::PLAIN.settings().filter(|&(of, _)| of == call) {
            let [failing, passing] = [failing, passing].map(|settings| {
                Vec::from_iter(
                    settings
                        .iter()
                        .filter(|&&(of, value)| of == call && value.is_like(plain))
                        .map(|&(_, value)| value),
                )
            });
            if !passing.is_empty() && !failing.is_empty() {
                phrase.restrict(&failing, &passing);
            }
        }
        let is_empty = phrase.before.is_empty() && phrase.noun.is_none() && phrase.after.is_empty();
        (!is_empty).then(|| {
            [phrase.before, vec![phrase.noun.unwrap_or("calls".into())], phrase.after]
                .concat()
                .join(" ")
        })
    }
}

fn both_calls(failing: &[Setting], passing: &[Setting]) -> Option<String> {
    let [earlier, later] = [EARLIER, LATER].map(|call| Phrase::of(call, failing, passing));
    later
        .into_iter()
        .chain(earlier.map(|earlier| format!("after {earlier}")))
        .reduce(|later, earlier| format!("{later}, {earlier}"))
}

impl Probe {
    /// Says how the probe differs from two small grouped sums on plain streams.
    pub fn describe(&self) -> String {
        let own: Vec<Setting> = self.settings().filter(|&own| !Self::PLAIN.has(own)).collect();
        let plain: Vec<Setting> =
            Self::PLAIN.settings().filter(|&plain| !self.has(plain)).collect();
        both_calls(&own, &plain).unwrap_or("plain all-reduces".into())
    }

    /// The places in the grid that the probe counts for: each value of each of its calls, under
    /// that call's collective.
    pub fn grid_entries(&self, failed_by: Option<&Condition>) -> Vec<GridEntry> {
        let entry = |(call, value): Setting| {
            let kind = self.calls[call].kind;
            let is_meaningless = match value {
                Value::Kind(_) => true,
                Value::Operator(_) => !reduces(kind.function()),
                Value::Root(_) => !kind.has_root(),
                _ => false,
            };
            // A failure counts only for the values that it depends on.
            let is_cause = |condition: &Condition| match condition.extent {
                Extent::Once => {
                    call == LATER && matches!(value, Value::Grouping(_))
                        || !Self::PLAIN.has((call, value))
                }
                _ => {
                    let is_restricted = |&(of, other): &Setting| {
                        of == call && (other.is_like(value) || matches!(other, Value::Kind(_)))
                    };
                    condition.passing.is_empty() || condition.passing.iter().any(is_restricted)
                }
            };
            (!is_meaningless && failed_by.is_none_or(is_cause))
                .then(|| GridEntry { column: kind as usize, ..value.grid_entry() })
        };
        self.settings().filter_map(entry).collect()
    }
}

/// One place in the grid of values and collectives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GridEntry {
    /// The row's place among all rows.
    pub order: u32,
    /// The name of the row's dimension.
    pub dimension: &'static str,
    /// The name of the row's value.
    pub value: String,
    /// The collective, as an index into [`grid_columns`].
    pub column: usize,
}

impl Value {
    pub(super) fn grid_entry(self) -> GridEntry {
        let (dimension, place) = self.place();
        let before = Probe::PLAIN
            .settings()
            .filter(|&(call, _)| call == LATER)
            .take_while(|(_, plain)| !plain.is_like(self));
        GridEntry {
            order: (100 * before.count() + place) as u32,
            dimension,
            value: self.words().0,
            column: 0,
        }
    }
}

/// The names of the collectives.
pub fn grid_columns() -> Vec<String> {
    CallKind::ALL.map(|kind| kind.to_string()).into()
}

impl Plan {
    /// The values that are out of reach, each with the reason.
    pub fn out_of_reach(&self) -> impl Iterator<Item = (GridEntry, &str)> {
        self.lacking.iter().map(|(value, reason)| (value.grid_entry(), reason.as_str()))
    }
}

impl Condition {
    /// The description of a failure that no value avoids.
    pub const EVERYWHERE: &str = "on every path probed";

    /// Says where the failure occurs, such as "only ungrouped all-gather from 1 MiB".
    pub fn describe(&self, plan: &Plan) -> String {
        let ranks = &self.failure.ranks;
        let on_ranks = (1..plan.context.ranks as usize).contains(&ranks.len()).then(|| {
            let plural = if ranks.len() == 1 { "" } else { "s" };
            format!(
                "on rank{plural} {}",
                Vec::from_iter(ranks.iter().map(u32::to_string)).join(" and ")
            )
        });
        let paths = match self.extent {
            Extent::Once => Some(self.probe.describe()),
            Extent::Always | Extent::NotAtFirst => both_calls(&self.failing, &self.passing),
        };
        let when = (self.extent != Extent::Always && self.failure.is_inferred).then(|| {
            format!("first at call {} of the communicator", self.failure.earlier_calls + 1)
        });
        let parts = Vec::from_iter(paths.into_iter().chain(on_ranks).chain(when)).join(", ");
        match self.extent {
            Extent::Once => format!("seen with {parts}"),
            Extent::Always if parts.is_empty() => Self::EVERYWHERE.into(),
            Extent::NotAtFirst if self.passing.is_empty() => format!(
                "not on a new communicator{}{parts}",
                if parts.is_empty() { "" } else { ", and " }
            ),
            Extent::Always | Extent::NotAtFirst => format!("only {parts}"),
        }
    }
}
