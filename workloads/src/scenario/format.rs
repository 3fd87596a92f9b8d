//! The scenario file format, which `docs/scenarios.md` describes for users.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::step::{MadeBy, Step, is_default};
use crate::journal::Signature;

const SCHEMA: u32 = 1;
/// The one stream that exists without being created.
pub(crate) const NULL_STREAM: &str = "null";

/// A named list of steps that every rank runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Scenario {
    pub(super) schema: u32,
    /// The case's name in reports.
    pub name: String,
    /// A one-line description of what the scenario shows.
    #[serde(default)]
    pub description: String,
    /// The number of ranks, unless the user chooses another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ranks: Option<u32>,
    #[serde(default = "one")]
    pub(crate) communicators: usize,
    /// How the first communicators are made. The rest are made by `ncclCommInitRank`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) made_by: Vec<MadeBy>,
    /// Whether the ranks run with `NCCL_LAUNCH_ORDER_IMPLICIT=1`, which orders communicators.
    #[serde(default, skip_serializing_if = "is_default")]
    pub implicit_order: bool,
    /// Whether the sanitizer's vector clocks check the order of every call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub check_order: bool,
    #[serde(deserialize_with = "steps_with_spans")]
    pub(crate) steps: Vec<Step>,
    /// The known-bad library that must fail the scenario.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
}

/// A known-bad library, and the way in which it must fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Control {
    /// A reference variant's name.
    pub variant: String,
    /// The failure that the variant must show.
    pub signature: Signature,
    /// Whether the defect is impossible on a runtime whose destroy is seen to wait for the work.
    #[serde(default)]
    pub unless_destroy_blocks: bool,
}

/// Deserialises the steps so that an error points to the step's own line. By default serde buffers
/// a tagged enum first, and the error then points to the whole list.
fn steps_with_spans<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Step>, D::Error> {
    struct Located(Step);
    struct Table;

    impl<'de> de::Visitor<'de> for Table {
        type Value = Step;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a step, such as { op = \"sync\" }")
        }

        fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<Step, A::Error> {
            Step::deserialize(de::value::MapAccessDeserializer::new(table))
        }
    }

    impl<'de> Deserialize<'de> for Located {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            deserializer.deserialize_map(Table).map(Self)
        }
    }

    Ok(Vec::<Located>::deserialize(deserializer)?.into_iter().map(|step| step.0).collect())
}

/// Whether any step that runs passes `test`, including those inside a `repeat` or a `parallel`.
fn any(steps: &[Step], test: fn(&Step) -> bool) -> bool {
    steps.iter().any(|step| match step {
        Step::Repeat { times: 1.., steps } => any(steps, test),
        Step::Parallel { threads } => threads.iter().any(|steps| any(steps, test)),
        step => test(step),
    })
}

fn one() -> usize {
    1
}

/// Why a text is not a scenario.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum ParseError {
    #[error(transparent)]
    Toml(#[from] toml::de::Error),
    #[error("it has schema {0}, and this release reads schema {SCHEMA}")]
    Schema(u32),
}

impl Scenario {
    /// The variable that makes a library order its communicators when it is 1.
    pub const IMPLICIT_ORDER: &str = "NCCL_LAUNCH_ORDER_IMPLICIT";

    pub(crate) fn new(
        name: String,
        description: String,
        communicators: usize,
        steps: Vec<Step>,
    ) -> Self {
        Self {
            schema: SCHEMA,
            name,
            description,
            ranks: None,
            communicators,
            made_by: Vec::new(),
            implicit_order: false,
            check_order: false,
            steps,
            control: None,
        }
    }

    /// Whether all ranks must be in one process.
    pub fn needs_one_process(&self) -> bool {
        self.made_by.contains(&MadeBy::InitAll)
    }

    /// Parses a scenario. [`Scenario::validate`] checks whether its steps make sense.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        // Check the schema first, so that a later format is refused for its version and not for an
        // unknown step.
        match toml::from_str::<Versioned>(text)?.schema {
            SCHEMA => Ok(toml::from_str(text)?),
            other => Err(ParseError::Schema(other)),
        }
    }

    /// The number of freed blocks of each size that glibc's thread cache should hold, or `None` if
    /// it does not matter. A handle that is to be reused needs room in the cache. A handle that is
    /// to dangle must stay out of it, because the cache keeps a block's contents intact.
    pub fn thread_cache(&self) -> Option<u32> {
        if any(&self.steps, |step| matches!(step, Step::Create { handle_of: Some(_), .. })) {
            return Some(4096);
        }
        any(&self.steps, |step| matches!(step, Step::ProveDangling { .. })).then_some(0)
    }

    /// How many streams the scenario and its library may use at once, and whether a copy of the
    /// scenario's may be among their work. NCCL has up to four streams for each communicator.
    pub(crate) fn concurrency(&self) -> (usize, bool) {
        let created = self.steps.iter().filter(|step| matches!(step, Step::Create { .. })).count();
        let is_nested = |step: &Step| matches!(step, Step::Repeat { steps, .. } if any(steps, |step| matches!(step, Step::Create { .. })));
        let streams = if self.steps.iter().any(is_nested) {
            usize::MAX
        } else {
            created + 4 * self.communicators
        };
        (streams, any(&self.steps, |step| matches!(step, Step::Copy { .. })))
    }

    pub(crate) fn has_plain_collective(&self) -> bool {
        any(&self.steps, |step| matches!(step, Step::Collective(_)))
    }

    /// The scenario as a file that [`Scenario::parse`] reads back.
    pub fn to_toml(&self) -> String {
        let reason = "a scenario holds nothing that TOML lacks";
        // Write one step on each line, as in a hand-written scenario.
        let line = |step: &Step| {
            let mut text = String::new();
            step.serialize(toml::ser::ValueSerializer::new(&mut text)).expect(reason);
            format!("  {text},\n")
        };
        let (steps, bare) = (
            self.steps.iter().map(line).collect::<String>(),
            Self { steps: Vec::new(), ..self.clone() },
        );
        let text = toml::to_string(&bare).expect(reason);
        let (before, after) = text.rsplit_once("\nsteps = []").expect("the steps were written");
        format!("{before}\nsteps = [\n{steps}]{after}")
    }
}
