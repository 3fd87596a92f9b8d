//! Lists, for every call that a tracing interface reports, where its stream and event are.
//!
//! The calls are found in the headers by the types of their arguments, so none can be forgotten.

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Context, Result, ensure};
use syn::{Fields, Item, Type};

pub struct Table {
    pub header: &'static str,
    pub output: &'static str,
    pub language: &'static str,
    /// The struct whose `args` is a union of all calls' arguments. CUPTI has a struct for each call.
    payload: Option<&'static str>,
}

pub const TABLES: &[Table] = &[
    Table {
        header: "gpu/generator/headers/rocprofiler.h",
        output: "profiler/collector/src/sdk/arguments.rs",
        language: "c++",
        payload: Some("rocprofiler_callback_tracing_hip_api_data_t"),
    },
    Table {
        header: "gpu/generator/headers/hook.h",
        output: "profiler/collector/src/hook/arguments.rs",
        language: "c++",
        payload: Some("hip_api_data_s"),
    },
    Table {
        header: "gpu/generator/headers/cupti.h",
        output: "profiler/collector/src/cupti/arguments.rs",
        language: "c",
        payload: None,
    },
];

struct Field {
    name: String,
    /// The name of its type, or of the type that it points to.
    base: String,
    is_pointer: bool,
    offset: u32,
}

#[derive(Default)]
struct Layouts {
    records: BTreeMap<String, Vec<Field>>,
    aliases: BTreeMap<String, String>,
}

fn base_of(of: &Type) -> (String, bool) {
    match of {
        Type::Ptr(pointer) => (base_of(&pointer.elem).0, true),
        Type::Path(path) => (
            path.path.segments.last().map(|last| last.ident.to_string()).unwrap_or_default(),
            false,
        ),
        _ => Default::default(),
    }
}

impl Layouts {
    /// The offsets are clang's, taken from the layout tests that bindgen writes.
    fn parse(source: &str) -> Result<Self> {
        let offsets: BTreeMap<&str, u32> = (source.split("Offset of field: ").skip(1))
            .filter_map(|test| {
                let (field, rest) = test.split_once('"')?;
                Some((field, rest.split_once("- ")?.1.split_once("usize")?.0.parse().ok()?))
            })
            .collect();
        let mut layouts = Self::default();
        for item in syn::parse_file(source)?.items {
            let (record, fields) = match item {
                Item::Struct(record) => (record.ident, record.fields),
                Item::Union(record) => (record.ident, Fields::Named(record.fields)),
                Item::Type(alias) => {
                    layouts.aliases.insert(alias.ident.to_string(), base_of(&alias.ty).0);
                    continue;
                }
                _ => continue,
            };
            let field = |field: &syn::Field| {
                let (name, (base, is_pointer)) =
                    (field.ident.as_ref()?.to_string(), base_of(&field.ty));
                Some(Field {
                    offset: *offsets.get(format!("{record}::{name}").as_str())?,
                    name,
                    base,
                    is_pointer,
                })
            };
            layouts.records.insert(record.to_string(), fields.iter().filter_map(field).collect());
        }
        Ok(layouts)
    }

    fn fields(&self, name: &str) -> &[Field] {
        let aliased = || self.aliases.get(name).map_or(&[][..], |name| self.fields(name));
        self.records.get(name).map_or_else(aliased, Vec::as_slice)
    }

    /// What the collector needs of one call, as its `Argument` values.
    fn arguments(&self, call: &str, record: &str, start: u32) -> Vec<String> {
        let is_stream = |field: &&Field| {
            matches!(
                (&*field.name, &*field.base, field.is_pointer),
                ("stream" | "hStream", "hipStream_t" | "CUstream", false)
            )
        };
        let fields = self.fields(record);
        let wants_event =
            call.contains("EventDestroy") || fields.iter().any(|field| is_stream(&field));
        let describe = |field: &Field| {
            let at = start + field.offset;
            Some(match (&*field.name, &*field.base, field.is_pointer) {
                _ if is_stream(&field) => format!("Stream({at})"),
                ("config", config, true) => format!(
                    "StreamBehind({at}, {})",
                    self.fields(config).iter().find(is_stream)?.offset
                ),
                ("event" | "hEvent" | "stopEvent", "hipEvent_t" | "CUevent", false)
                    if wants_event =>
                {
                    format!("Event({at})")
                }
                (_, "hipMemcpyKind", false) if !call.contains("Graph") => format!("CopyKind({at})"),
                ("sizeBytes", "usize", false) if call.starts_with("hipMem") => {
                    format!("Bytes({at})")
                }
                ("deviceId", _, false) if call == "hipSetDevice" => format!("Device({at})"),
                _ => return None,
            })
        };
        fields.iter().filter_map(describe).collect()
    }
}

impl Table {
    pub fn generate(&self, parser: bindgen::Builder) -> Result<String> {
        let source = parser
            .allowlist_type(self.payload.unwrap_or("cu[A-Z].*_params"))
            .formatter(bindgen::Formatter::None);
        let layouts = Layouts::parse(&source.generate()?.to_string())?;
        let calls: BTreeMap<&str, (&str, u32)> = match self.payload {
            Some(payload) => {
                let all = layouts
                    .fields(payload)
                    .iter()
                    .find(|field| field.name == "args")
                    .context("the payload has no args")?;
                layouts
                    .fields(&all.base)
                    .iter()
                    .map(|call| (&*call.name, (&*call.base, all.offset)))
                    .collect()
            }
            None => layouts
                .aliases
                .keys()
                .filter_map(|name| Some((name.strip_suffix("_params")?, (&**name, 0))))
                .collect(),
        };
        ensure!(!calls.is_empty(), "the header declares no calls");
        let mut out = String::from(
            "/* automatically generated by streamgate-generator */\n\n\
             use crate::signature::Argument::{self, *};\n\n\
             pub const CALLS: &[(&str, &[Argument])] = &[\n",
        );
        for (call, (record, start)) in calls {
            let arguments = layouts.arguments(call, record, start);
            if !arguments.is_empty() {
                writeln!(out, "    ({call:?}, &[{}]),", arguments.join(", "))?;
            }
        }
        Ok(out + "];\n")
    }
}
