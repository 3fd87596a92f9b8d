//! Findings that a user has chosen to accept.

use std::path::Path;

use glob::Pattern;
use serde::{Deserialize, Deserializer, de};
use streamgate_hazards::Kind;
use streamgate_reports::sanitized::Finding;

use crate::{error::Result, input::Source};

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suppressions {
    #[serde(rename = "schema")]
    _schema: de::IgnoredAny,
    #[serde(default)]
    suppress: Vec<Rule>,
}

/// A rule covers a finding if all of its fields match.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    kind: Kind,
    #[serde(default, deserialize_with = "pattern")]
    library: Option<Pattern>,
    #[serde(default, deserialize_with = "pattern")]
    function: Option<Pattern>,
}

/// Reads a pattern, which matches any part of a name, and in which only `*` is special.
fn pattern<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<Pattern>, D::Error> {
    let parts: Vec<_> = String::deserialize(deserializer)?
        .split('*')
        .filter(|part| !part.is_empty())
        .map(Pattern::escape)
        .collect();
    if parts.is_empty() {
        return Err(de::Error::custom(
            "an empty pattern would match everything; leave the key out for that",
        ));
    }
    Pattern::new(&format!("*{}*", parts.join("*"))).map(Some).map_err(de::Error::custom)
}

impl Suppressions {
    pub fn read(path: &Path) -> Result<Self> {
        Source::read(path, "suppressions")?.parse(1)
    }

    pub fn cover(&self, kind: Kind, finding: &Finding) -> bool {
        let functions = || {
            finding
                .stacks
                .iter()
                .enumerate()
                // Either access of a race can be the one that the user knows.
                .filter(|(index, stack)| *index == 0 || kind.is_race() && stack.role == "earlier")
                .flat_map(|(_, stack)| &stack.frames)
                .filter_map(|frame| frame.function.as_deref())
        };
        self.suppress.iter().any(|rule| {
            rule.kind == kind
                && rule.library.as_ref().is_none_or(|pattern| pattern.matches(&finding.library))
                && rule
                    .function
                    .as_ref()
                    .is_none_or(|pattern| functions().any(|function| pattern.matches(function)))
        })
    }
}
