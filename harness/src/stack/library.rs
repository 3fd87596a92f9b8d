//! A library file that is to be preloaded, and how one is found in a tree.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use object::{
    Endianness, Object, ObjectKind, ObjectSymbol, ReadCache,
    elf::DT_NEEDED,
    read::elf::{Dyn, ElfFile64},
};
use streamgate_ordering::Variant;
use streamgate_workloads::identity::sha256;

use super::{builds, tree};
use crate::{
    error::{Context, Error, Result},
    workspace::{CANNOT_UNPACK, Workspace},
};

/// Symbols that only the simulator and the reference library export.
const STAND_IN_SYMBOLS: [&str; 2] = ["streamgate_simulator", "streamgate_reference_variant"];

#[derive(Clone, Debug)]
pub struct Library {
    /// The name that the user typed, or the path at which the library was found.
    pub label: String,
    /// The `NAME=` that the user gave the library.
    pub name: Option<String>,
    /// The version that the library reports, if it has been probed.
    pub version: Option<String>,
    /// The absolute path, with links resolved.
    pub path: PathBuf,
    pub sha256: String,
    /// Which reference variant this is, if it was opened as one.
    pub variant: Option<Variant>,
    /// Whether the user chose the library, with `--rccl` or a policy.
    pub is_named: bool,
}

impl Library {
    /// Opens the file, the tree's library or the reference variant that a value of `--rccl` names.
    pub fn collectives(name: &str, workspace: &Workspace) -> Result<Self> {
        Ok(Self { is_named: true, ..Self::find_collectives(name, workspace)? })
    }

    fn find_collectives(name: &str, workspace: &Workspace) -> Result<Self> {
        if let Some(variant) = name.strip_prefix("ref:") {
            return Self::reference(
                variant.parse().or_usage_error(format_args!("--rccl {name}"))?,
                workspace,
            );
        }
        let path = Path::new(name);
        if !path.is_dir() {
            let hint = name.parse::<Variant>().ok().filter(|_| !path.exists());
            return Self::open(name, path).map_err(|error| match hint {
                Some(variant) => {
                    Error::Usage(format!("{error}; the reference variant is `ref:{variant}`"))
                }
                None => error,
            });
        }
        let found = builds::library(path);
        Self::open(name, &found.ok_or_else(|| tree::lacks(name, "librccl.so or libnccl.so"))?)
    }

    pub fn reference(variant: Variant, workspace: &Workspace) -> Result<Self> {
        Ok(Self {
            variant: Some(variant),
            ..Self::open(
                &format!("ref:{variant}"),
                &workspace.reference(variant).or_machine_error(CANNOT_UNPACK)?,
            )?
        })
    }

    pub fn open(label: &str, path: &Path) -> Result<Self> {
        let subject = format!("cannot use {} as a library", path.display());
        let path = path.canonicalize().or_usage_error(&subject)?;
        check_shared_object(&path).or_usage_error(&subject)?;
        Ok(Self {
            label: label.into(),
            name: None,
            version: None,
            sha256: sha256(&path).or_usage_error(&subject)?,
            path,
            variant: None,
            is_named: false,
        })
    }

    /// What reports call the library.
    pub fn shown(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.label)
    }

    /// The major version of the HIP that the library is linked to.
    pub fn hip_major(&self) -> Option<String> {
        let file = ReadCache::new(File::open(&self.path).ok()?);
        let elf = ElfFile64::<Endianness, _>::parse(&file).ok()?;
        let (endian, sections) = (elf.endian(), elf.elf_section_table());
        let (entries, link) = sections.dynamic(endian, &file).ok()??;
        let strings = sections.strings(endian, &file, link).ok()?;
        entries.iter().filter(|entry| entry.tag(endian) == DT_NEEDED).find_map(|entry| {
            let name = str::from_utf8(entry.string(endian, strings).ok()?).ok()?;
            Some(name.strip_prefix("libamdhip64.so.")?.into())
        })
    }
}

fn check_shared_object(path: &Path) -> std::result::Result<(), String> {
    // Opening a pipe or a device could block.
    if !path.is_file() {
        return Err("it is not a regular file".into());
    }
    let (mut file, mut magic) = (File::open(path).map_err(|error| error.to_string())?, [0; 4]);
    if file.read_exact(&mut magic).is_err() || magic != *b"\x7fELF" {
        return Err("it is not an ELF file".into());
    }
    match object::File::parse(&ReadCache::new(file)).map(|elf| elf.kind()) {
        Ok(ObjectKind::Dynamic) => Ok(()),
        Ok(_) => Err("it is an ELF file, but not a shared library".into()),
        Err(error) => Err(format!("it is a damaged or cut-off ELF file ({error})")),
    }
}

/// Whether the file is streamgate's simulator or a reference variant, under whatever name.
pub fn is_stand_in(path: &Path) -> bool {
    let Ok(file) = File::open(path).map(ReadCache::new) else { return false };
    object::File::parse(&file).is_ok_and(|elf| {
        elf.dynamic_symbols().any(|symbol| {
            !symbol.is_undefined()
                && symbol.name().is_ok_and(|name| STAND_IN_SYMBOLS.contains(&name))
        })
    })
}
