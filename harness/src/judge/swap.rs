//! Proves that a rank ran the stack that was asked for, and says what kind of evidence that is.

use std::path::Path;

use streamgate_gpu::Collectives;
use streamgate_reports::Evidence;
use streamgate_workloads::identity::{Binding, Loaded};

use crate::{launch::JobSpec, stack::is_stand_in};

/// The libraries of which a process must load at most one copy.
const SINGLETONS: [&str; 3] = ["libamdhip64.so", "libhsa-runtime64.so", "libcuda.so"];

/// The kind of evidence that a process with these libraries and devices gives.
pub fn evidence(loaded: &Loaded) -> Option<Evidence> {
    Some(match loaded.runtime.first()? {
        runtime if is_stand_in(&runtime.path) => Evidence::Simulated,
        // Until the runtime has started, it is unknown whether it has a GPU.
        _ if loaded.devices.is_empty() => return None,
        _ if loaded.gpu_node_open => Evidence::Hardware,
        _ => Evidence::HostOnly,
    })
}

/// Fails, with the reason, if a key symbol is bound to another file than the swap intended.
pub fn check(spec: &JobSpec<'_>, loaded: &Loaded) -> Result<(), String> {
    let platform = spec.platform;
    let preloaded = platform
        .runtime
        .library
        .as_ref()
        .map(|library| (library.path.as_path(), library.sha256.as_str()));
    let probed = platform
        .loaded
        .runtime
        .first()
        .map(|binding| (binding.path.as_path(), binding.sha256.as_str()));
    if let Some(runtime) = preloaded.or(probed).filter(|_| spec.swap.replaces_runtime) {
        bound_to(runtime, platform.runtime.api().key_symbols(), &loaded.runtime)?;
    }
    if let Some(library) = spec.swap.library {
        bound_to((&library.path, &library.sha256), Collectives::KEY_SYMBOLS, &loaded.collectives)?;
    }
    one_runtime(loaded)
}

fn bound_to(
    (path, sha256): (&Path, &str),
    symbols: &[&str],
    bindings: &[Binding],
) -> Result<(), String> {
    symbols.iter().try_for_each(|&symbol| {
        match bindings.iter().find(|binding| binding.symbols.iter().any(|bound| bound == symbol)) {
            Some(binding) if binding.sha256 == sha256 => Ok(()),
            Some(binding) if binding.path == path => {
                Err(format!("{} changed during the run", path.display()))
            }
            Some(binding) => Err(format!(
                "{symbol} is bound to {}, not to {}",
                binding.path.display(),
                path.display()
            )),
            None => Err(format!("{} does not export {symbol}", path.display())),
        }
    })
}

fn one_runtime(loaded: &Loaded) -> Result<(), String> {
    SINGLETONS.iter().try_for_each(|name| {
        let named = loaded.mapped.iter().filter(|path| {
            path.file_name().is_some_and(|file| file.to_string_lossy().starts_with(name))
        });
        match named.map(|path| path.display().to_string()).collect::<Vec<_>>().as_slice() {
            [] | [_] => Ok(()),
            copies => Err(format!("two runtimes are loaded: {}", copies.join(" and "))),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binding(path: &str, sha256: &str) -> Vec<Binding> {
        vec![Binding { path: path.into(), sha256: sha256.into(), symbols: vec!["f".into()] }]
    }

    #[test]
    fn the_hash_decides_whether_a_swap_took() {
        let check = |bindings: &[Binding]| {
            bound_to(("/a".as_ref(), "11"), &["f"], bindings).err().unwrap_or_default()
        };
        assert_eq!(check(&binding("/copy-of-a", "11")), "");
        assert_eq!(check(&binding("/b", "22")), "f is bound to /b, not to /a");
        assert_eq!(check(&binding("/a", "22")), "/a changed during the run");
        assert_eq!(check(&[]), "/a does not export f");
    }

    #[test]
    fn a_vendors_runtime_is_hardware_only_with_a_gpu_open() {
        let mut loaded =
            Loaded { runtime: binding("/vendor/libamdhip64.so.7", "11"), ..Loaded::default() };
        assert_eq!(evidence(&loaded), None);
        loaded.devices.push("a GPU".into());
        assert_eq!(evidence(&loaded), Some(Evidence::HostOnly));
        loaded.gpu_node_open = true;
        assert_eq!(evidence(&loaded), Some(Evidence::Hardware));
    }
}
