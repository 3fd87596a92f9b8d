//! The scenario file. `docs/scenarios.md` describes it for users.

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
    /// One line on what it shows.
    #[serde(default)]
    pub description: String,
    #[serde(default = "one")]
    pub(super) communicators: usize,
    #[serde(deserialize_with = "located")]
    pub(super) steps: Vec<Step>,
    /// The known-bad library that must fail it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Control>,
}

/// A known-bad arm, and how it must fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Control {
    /// A reference variant's name.
    pub variant: String,
    /// Its failure.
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

/// A stream whose steps are all taken by one thread that is not the main one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum StreamKind {
    /// An ordinary stream.
    OwnThread,
    /// That thread's per-thread stream.
    PerThread,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kernel {
    Fill,
    Add,
}

/// Reads each step while its own table is open. Serde would first buffer it, and an error would then
/// point at the whole list.
fn located<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Step>, D::Error> {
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
    /// The step's `op`, and the stream or array that it is about.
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
    /// Reads a scenario. Whether its steps make sense is for [`Scenario::validate`] to say.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        // First, so that a later format is refused as such and not for its first unknown step.
        match toml::from_str::<Versioned>(text)?.schema {
            SCHEMA => Ok(toml::from_str(text)?),
            other => Err(ParseError::Schema(other)),
        }
    }

    /// How many freed blocks of a size glibc's thread cache should hold, if it matters. A handle that
    /// is to be reused must be sure of a place there. One that is to dangle must not get one, since
    /// the cache keeps a block intact.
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
        // One step to a line, as people write them.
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
