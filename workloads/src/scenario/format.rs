//! The scenario file format, which `docs/scenarios.md` describes for users.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de};
use streamgate_gpu::DataType;

use crate::journal::Signature;

pub(super) const SCHEMA: u32 = 1;
/// The one stream that exists without being created.
pub(super) const NULL_STREAM: &str = "null";

/// A named list of steps that every rank runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub(super) schema: u32,
    /// The case's name in reports.
    pub name: String,
    /// A one-line description of what the scenario shows.
    #[serde(default)]
    pub description: String,
    #[serde(default = "one")]
    pub(super) communicators: usize,
    #[serde(deserialize_with = "steps_with_spans")]
    pub(super) steps: Vec<Step>,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "op",
    deny_unknown_fields,
    rename_all = "kebab-case",
    rename_all_fields = "kebab-case"
)]
pub(super) enum Step {
    Buffers {
        names: Vec<String>,
        #[serde(default, rename = "type")]
        dtype: DataType,
        #[serde(default = "default_elements")]
        elements: usize,
    },
    Create {
        stream: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        handle_of: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        kind: Option<StreamKind>,
    },
    Destroy {
        stream: String,
    },
    Launch {
        stream: String,
        kernel: Kernel,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        from: Option<String>,
        to: String,
    },
    Copy {
        stream: String,
        from: String,
        to: String,
    },
    Collective {
        stream: String,
        #[serde(default)]
        comm: usize,
        from: String,
        to: String,
    },
    Group {
        steps: Vec<Step>,
    },
    Remake {
        #[serde(default)]
        comm: usize,
    },
    Capture {
        stream: String,
        graph: String,
        #[serde(default)]
        comm: usize,
        from: String,
        to: String,
    },
    Replay {
        stream: String,
        graph: String,
    },
    Record {
        stream: String,
        event: String,
    },
    Wait {
        stream: String,
        event: String,
    },
    Sync {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stream: Option<String>,
    },
    Repeat {
        times: u32,
        steps: Vec<Step>,
    },
    Hold {
        stream: String,
    },
    Release {
        hold: String,
    },
    ProveDangling {
        stream: String,
    },
    ProveIndependent {
        stream: String,
        hold: String,
    },
    ProveFree {
        stream: String,
        hold: String,
    },
    ExpectBlocked {
        stream: String,
        hold: String,
    },
    ExpectFree {
        stream: String,
        hold: String,
    },
    Check {
        buffer: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signature: Option<Signature>,
    },
}

/// The kinds of stream whose steps all run on a dedicated thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum StreamKind {
    /// An ordinary stream.
    OwnThread,
    /// The dedicated thread's per-thread stream.
    PerThread,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kernel {
    Fill,
    Add,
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

/// Whether any step that runs passes `test`, including those inside a `repeat`.
fn any(steps: &[Step], test: fn(&Step) -> bool) -> bool {
    steps.iter().any(|step| {
        test(step) || matches!(step, Step::Repeat { times: 1.., steps } if any(steps, test))
    })
}

fn one() -> usize {
    1
}

fn default_elements() -> usize {
    1024
}

impl fmt::Display for Step {
    /// Writes the step's `op`, and the stream or array that it acts on.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = serde_json::to_value(self).map_err(|_| fmt::Error)?;
        let words: Vec<_> =
            ["op", "stream", "buffer"].iter().filter_map(|&key| fields[key].as_str()).collect();
        f.write_str(&words.join(" "))
    }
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

    pub(crate) fn has_plain_collective(&self) -> bool {
        any(&self.steps, |step| matches!(step, Step::Collective { .. }))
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
