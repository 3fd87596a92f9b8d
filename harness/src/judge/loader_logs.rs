//! Which GPU libraries a user's program used, from the dynamic loader's logs under `LD_DEBUG=bindings`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use streamgate_workloads::identity::{Binding, Loaded, sha256};

/// For each file, the symbols that were bound to it.
type Files = BTreeMap<PathBuf, Vec<String>>;

/// The uses of the runtime, or of the collective library.
#[derive(Default)]
struct Uses {
    /// Uses through another file's imports.
    linked: Files,
    /// Uses through `dlsym` on the library's own handle, as a statically linked CUDA runtime finds the driver.
    looked_up: Files,
}

#[derive(Default)]
struct Reader {
    runtime: Uses,
    collectives: Uses,
}

/// Parses a line of the log into the file that needs a symbol, the file that has it, and the symbol.
fn binding(line: &str) -> Option<(&str, &str, &str)> {
    let (user, rest) = line.split_once("binding file ")?.1.split_once(" to /")?;
    let (file, rest) = line[line.len() - rest.len() - 1..].rsplit_once("]: ")?;
    let symbol = rest.split_once('`')?.1.split_once('\'')?.0;
    Some((user.rsplit_once(" [")?.0, file.rsplit_once(" [")?.0, symbol))
}

impl Reader {
    fn uses_of(&mut self, symbol: &str) -> Option<&mut Uses> {
        match symbol {
            "hipMalloc"
            | "hipInit"
            | "hipStreamCreateWithFlags"
            | "hipGetDeviceCount"
            | "cuInit"
            | "cuGetProcAddress"
            | "cuGetProcAddress_v2" => Some(&mut self.runtime),
            _ if symbol.starts_with("ncclComm") || symbol == "ncclAllReduce" => {
                Some(&mut self.collectives)
            }
            _ => None,
        }
    }

    /// Reads one process's log. The loader shows a `dlsym` on a library's handle as that library
    /// binding to itself. The library's own relocations look the same, but they come before its
    /// initialiser is called.
    fn read(&mut self, log: impl BufRead) {
        let mut initialised = BTreeSet::new();
        for line in log.split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            initialised.extend(line.split_once("calling init: ").map(|(_, file)| file.to_owned()));
            let Some((user, file, symbol)) = binding(&line) else { continue };
            let files = match self.uses_of(symbol).filter(|_| !file.contains("libstreamgate-")) {
                Some(uses) if user != file => &mut uses.linked,
                Some(uses) if initialised.contains(file) => &mut uses.looked_up,
                _ => continue,
            };
            let symbols =
                files.entry(fs::canonicalize(file).unwrap_or_else(|_| file.into())).or_default();
            if !symbols.iter().any(|known| known == symbol) {
                symbols.push(symbol.into());
            }
        }
    }
}

impl Uses {
    /// Look-ups count only where nothing is linked, since a wrapper looks up the library behind it.
    fn bindings(self) -> Vec<Binding> {
        let files = if self.linked.is_empty() { self.looked_up } else { self.linked };
        let hashed = |(path, symbols): (PathBuf, _)| Binding {
            sha256: sha256(&path).unwrap_or_default(),
            path,
            symbols,
        };
        files.into_iter().map(hashed).collect()
    }
}

/// Reads the logs in a folder, one for each process that the program started.
pub fn loaded(logs: &Path) -> Loaded {
    let mut reader = Reader::default();
    let entries = fs::read_dir(logs).into_iter().flatten().flatten();
    for log in entries.filter_map(|entry| File::open(entry.path()).ok()) {
        reader.read(BufReader::new(log));
    }
    let (runtime, collectives) = (reader.runtime.bindings(), reader.collectives.bindings());
    Loaded { runtime, collectives, ..Loaded::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DRIVER: &str = "/a b/libcuda.so.1";

    fn bound(user: &str, file: &str) -> String {
        format!("  7:\tbinding file {user} [0] to {file} [0]: normal symbol `cuInit' [V1]\n")
    }

    fn runtimes(lines: &[&str]) -> Vec<PathBuf> {
        let mut reader = Reader::default();
        reader.read(lines.concat().as_bytes());
        reader.runtime.bindings().into_iter().map(|binding| binding.path).collect()
    }

    #[test]
    fn an_import_and_a_look_up_are_uses_and_a_librarys_own_relocation_is_none() {
        let (own, init) = (bound(DRIVER, DRIVER), format!("  7:\tcalling init: {DRIVER}\n"));
        assert_eq!(runtimes(&[&bound("./app", DRIVER)]), [Path::new(DRIVER)]);
        assert_eq!(runtimes(&[&init, &own]), [Path::new(DRIVER)]);
        assert!(runtimes(&[&own, &init]).is_empty());
        assert_eq!(runtimes(&[&init, &own, &bound("./app", "/wrap.so")]), [Path::new("/wrap.so")]);
    }
}
