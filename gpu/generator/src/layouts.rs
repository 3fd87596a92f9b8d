//! Structs and functions as clang lays them out, read back from bindgen's output.

use std::collections::BTreeMap;

use anyhow::Result;
use syn::{Fields, FnArg, ForeignItem, Item, Pat, ReturnType, Type};

/// A struct's member, or a function's parameter.
pub struct Field {
    pub name: String,
    /// The name of the field's type, or of the type that it points to.
    pub base: String,
    pub is_pointer: bool,
    pub offset: u32,
}

pub struct Function {
    pub returns: String,
    pub parameters: Vec<Field>,
}

#[derive(Default)]
pub struct Layouts {
    records: BTreeMap<String, Vec<Field>>,
    sizes: BTreeMap<String, u32>,
    pub aliases: BTreeMap<String, (String, bool)>,
    pub functions: BTreeMap<String, Function>,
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

/// Extracts sizes or offsets from bindgen's layout assertions: those whose messages start with
/// `label`.
fn asserted_values(source: &str, label: &str) -> BTreeMap<String, u32> {
    let number = |test: &str| {
        let (subject, rest) = test.split_once('"')?;
        Some((subject.into(), rest.split_once("- ")?.1.split_once("usize")?.0.parse().ok()?))
    };
    source.split(label).skip(1).filter_map(number).collect()
}

fn function(signature: &syn::Signature) -> Function {
    let parameter = |input: &FnArg| {
        let FnArg::Typed(input) = input else { return None };
        let name =
            if let Pat::Ident(name) = &*input.pat { name.ident.to_string() } else { String::new() };
        let (base, is_pointer) = base_of(&input.ty);
        Some(Field { name, base, is_pointer, offset: 0 })
    };
    let returns =
        if let ReturnType::Type(_, of) = &signature.output { base_of(of).0 } else { String::new() };
    Function { returns, parameters: signature.inputs.iter().filter_map(parameter).collect() }
}

impl Layouts {
    pub fn of(parser: bindgen::Builder) -> Result<Self> {
        let source = parser.formatter(bindgen::Formatter::None).generate()?.to_string();
        let offsets = asserted_values(&source, "Offset of field: ");
        let mut layouts = Self { sizes: asserted_values(&source, "Size of "), ..Self::default() };
        for item in syn::parse_file(&source)?.items {
            let (record, fields) = match item {
                Item::Struct(record) => (record.ident, record.fields),
                Item::Union(record) => (record.ident, Fields::Named(record.fields)),
                Item::Type(alias) => {
                    layouts.aliases.insert(alias.ident.to_string(), base_of(&alias.ty));
                    continue;
                }
                Item::ForeignMod(block) => {
                    for item in &block.items {
                        if let ForeignItem::Fn(item) = item {
                            layouts
                                .functions
                                .insert(item.sig.ident.to_string(), function(&item.sig));
                        }
                    }
                    continue;
                }
                _ => continue,
            };
            let field = |field: &syn::Field| {
                let (name, (base, is_pointer)) =
                    (field.ident.as_ref()?.to_string(), base_of(&field.ty));
                Some(Field {
                    offset: *offsets.get(&format!("{record}::{name}"))?,
                    name,
                    base,
                    is_pointer,
                })
            };
            layouts.records.insert(record.to_string(), fields.iter().filter_map(field).collect());
        }
        Ok(layouts)
    }

    pub fn fields(&self, name: &str) -> &[Field] {
        let aliased = || self.aliases.get(name).map_or(&[][..], |(name, _)| self.fields(name));
        self.records.get(name).map_or_else(aliased, Vec::as_slice)
    }

    /// How many eight-byte words a value of the named type takes.
    pub fn words(&self, name: &str) -> u32 {
        let aliased = || {
            self.aliases
                .get(name)
                .filter(|(_, is_pointer)| !is_pointer)
                .map_or(1, |(name, _)| self.words(name))
        };
        self.sizes.get(name).map_or_else(aliased, |size| size.div_ceil(8))
    }
}

impl Field {
    pub fn is_stream(&self) -> bool {
        matches!(&*self.base, "hipStream_t" | "CUstream" | "cudaStream_t")
    }

    pub fn is_event(&self) -> bool {
        matches!(&*self.base, "hipEvent_t" | "CUevent")
    }
}
