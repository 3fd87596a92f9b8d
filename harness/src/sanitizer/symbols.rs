//! Turns addresses into functions and source lines. The harness does this, so that the preloaded
//! library stays small.

use std::{
    cell::OnceCell,
    collections::HashMap,
    env,
    fs::File,
    ops::Range,
    path::{Path, PathBuf},
    rc::Rc,
};

use addr2line::Loader;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};
use streamgate_reports::sanitized::Frame;

use crate::workspace::Workspace;

pub struct Symbols<'a> {
    workspace: &'a Workspace,
    files: HashMap<PathBuf, Rc<Tables>>,
}

/// The symbols of one file.
struct Tables {
    debugging: Option<Loader>,
    /// The functions of the symbol tables, with their address ranges. In a stripped library, the
    /// nearest exported name is mostly the wrong one.
    functions: Vec<(Range<u64>, String)>,
}

impl Tables {
    /// The tables of `path`. This binary's are read only once: it is large, every rank runs it, and
    /// a sweep or `explore` can have a finding in each of many jobs.
    fn of(path: &Path) -> Rc<Self> {
        thread_local!(static OWN: OnceCell<Rc<Tables>> = const { OnceCell::new() });
        let read = || Rc::new(Self::read(path));
        let is_own = env::current_exe().is_ok_and(|own| own == path);
        if is_own { OWN.with(|own| own.get_or_init(read).clone()) } else { read() }
    }

    fn read(path: &Path) -> Self {
        let functions = || {
            let file = ReadCache::new(File::open(path).ok()?);
            let elf = object::File::parse(&file).ok()?;
            let all = elf
                .symbols()
                .chain(elf.dynamic_symbols())
                .filter(|symbol| symbol.kind() == SymbolKind::Text);
            Some(
                all.filter_map(|symbol| {
                    Some((
                        symbol.address()..symbol.address().saturating_add(symbol.size()),
                        symbol.name().ok()?.into(),
                    ))
                })
                .collect(),
            )
        };
        Self { debugging: Loader::new(path).ok(), functions: functions().unwrap_or_default() }
    }

    /// The name and the source line of each function at `address`. Inlined functions come first.
    fn at(&self, address: u64) -> Vec<(Option<String>, Option<String>)> {
        let mut found = Vec::new();
        let mut frames =
            self.debugging.as_ref().and_then(|loader| loader.find_frames(address).ok());
        while let Some(Ok(Some(frame))) = frames.as_mut().map(|frames| frames.next()) {
            let source =
                frame.location.and_then(|place| Some(format!("{}:{}", place.file?, place.line?)));
            found.push((
                frame.function.and_then(|name| name.demangle().ok().map(Into::into)),
                source,
            ));
        }
        found.resize(found.len().max(1), (None, None));
        let symbol = || self.functions.iter().find(|(extent, _)| extent.contains(&address));
        if let Some((name @ None, _)) = found.last_mut() {
            *name = symbol().map(|(_, name)| addr2line::demangle_auto(name.into(), None).into());
        }
        found
    }
}

impl<'a> Symbols<'a> {
    pub fn new(workspace: &'a Workspace) -> Self {
        Self { workspace, files: HashMap::new() }
    }

    /// The name to report for `file`. An embedded library gets the name that users know, such as
    /// `ref:tag`, since its file is temporary.
    pub fn name(&self, file: &Path) -> String {
        let file = file.canonicalize().unwrap_or_else(|_| file.into());
        let root = self.workspace.path().canonicalize().unwrap_or_default();
        let tree = file.strip_prefix(root).ok().and_then(|inside| inside.iter().next());
        tree.map_or_else(
            || file.to_string_lossy().into(),
            |tree| tree.to_string_lossy().replacen('-', ":", 1),
        )
    }

    pub fn frames(&mut self, file: &Path, return_address: u64) -> Vec<Frame> {
        // The call is just before the address that it returns to.
        let (library, address) = (self.name(file), return_address.saturating_sub(1));
        let found = self.files.entry(file.into()).or_insert_with(|| Tables::of(file)).at(address);
        found
            .into_iter()
            .map(|(function, source)| Frame { library: library.clone(), address, function, source })
            .collect()
    }
}
