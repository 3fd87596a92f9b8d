//! The ways in which ROCm is installed, and where such trees are found.

use std::{
    env,
    path::{Path, PathBuf},
};

use glob::{Pattern, glob};

use crate::error::Error;

pub const HIP: &str = "libamdhip64.so";
pub const RCCL: &str = "librccl.so";
const LOADER: &str = "ld-linux-x86-64.so.2";

/// Where a tree keeps its libraries. To support another layout, add its line.
const LAYOUTS: [&str; 10] = [
    // /opt/rocm*, TheRock's tarballs and conda.
    "lib",
    "lib64",
    // TheRock's packages.
    "core/lib",
    // Debian's /usr, and an unpacked Debian root.
    "lib/x86_64-linux-gnu",
    "usr/lib/x86_64-linux-gnu",
    // A site-packages folder and a virtual environment, with ROCm's wheels or PyTorch's.
    "_rocm_sdk_[cl]*/lib",
    "lib/python3*/site-packages/_rocm_sdk_[cl]*/lib",
    "torch/lib",
    "lib/python3*/site-packages/torch/lib",
    // The library folder itself.
    ".",
];

pub fn matches(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let pattern = format!("{}/{pattern}", Pattern::escape(&folder.to_string_lossy()));
    glob(&pattern).into_iter().flatten().flatten()
}

/// Finds the library whose name starts with `stem`. The shortest name is the link that programs use.
pub fn find(tree: &Path, stem: &str) -> Option<PathBuf> {
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name[stem.len()..].chars().all(|letter| letter == '.' || letter.is_ascii_digit())
    };
    LAYOUTS.iter().find_map(|layout| {
        let pattern = format!("{layout}/{stem}*");
        matches(tree, pattern.trim_start_matches("./"))
            .filter(is_library)
            .min_by_key(|path| path.as_os_str().len())
    })
}

/// The error for a tree that has no library called `what`.
pub fn lacks(tree: &str, what: &str) -> Error {
    Error::Usage(format!("{tree} holds no {what}; looked in {}", LAYOUTS.join(", ")))
}

/// The dynamic loader beside `hip`, unless it is the system's. Such a tree has a C library of its
/// own, which works with that loader alone.
pub fn own_loader(hip: &Path) -> Option<PathBuf> {
    let loader = hip.with_file_name(LOADER).canonicalize().ok()?;
    (Path::new("/lib64").join(LOADER).canonicalize().ok().as_ref() != Some(&loader))
        .then_some(loader)
}

/// The trees on this machine, the preferred one first.
pub fn installed() -> Vec<PathBuf> {
    let named =
        |variable| env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    let under_opt = ["rocm", "rocm?*", "rocm/core-*"]
        .into_iter()
        .flat_map(|pattern| matches("/opt".as_ref(), pattern));
    let environments = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(named);
    with_hip(
        named("ROCM_PATH").into_iter().chain(under_opt).chain(environments).chain(["/usr".into()]),
    )
}

/// The trees among `folder` and the folders in it.
pub fn under(folder: &Path) -> Vec<PathBuf> {
    with_hip([folder.into()].into_iter().chain(matches(folder, "*")))
}

/// Keeps the candidates that hold HIP. Of several that lead to the same file, only the first is kept.
fn with_hip(candidates: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    candidates
        .filter(|tree| {
            find(tree, HIP)
                .and_then(|hip| hip.canonicalize().ok())
                .is_some_and(|hip| seen.insert(hip))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    fn touch(path: PathBuf) -> PathBuf {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "").unwrap();
        path
    }

    #[test]
    fn both_libraries_are_found_in_every_layout() {
        let site = "lib/python3.12/site-packages";
        for (hip, rccl) in [
            ("lib/libamdhip64.so.6", "lib/librccl.so.1"),
            ("core/lib/libamdhip64.so.7", "core/lib/librccl.so.1"),
            ("usr/lib/x86_64-linux-gnu/libamdhip64.so.7", "usr/lib/x86_64-linux-gnu/librccl.so.1"),
            (
                "_rocm_sdk_core/lib/libamdhip64.so.7",
                "_rocm_sdk_libraries_gfx94X_dcgpu/lib/librccl.so.1",
            ),
            (
                &format!("{site}/_rocm_sdk_core/lib/libamdhip64.so.7"),
                &format!("{site}/_rocm_sdk_libraries/lib/librccl.so.1"),
            ),
            (&format!("{site}/torch/lib/libamdhip64.so"), &format!("{site}/torch/lib/librccl.so")),
            ("libamdhip64.so.7", "librccl.so.1"),
        ] {
            let root = tempfile::tempdir().unwrap();
            let tree = root.path().join("a [tree]");
            touch(tree.join(format!("{rccl}.0.70200")));
            touch(tree.join("librccl.so.debug"));
            let files = [hip, rccl].map(|file| Some(touch(tree.join(file))));
            assert_eq!([HIP, RCCL].map(|stem| find(&tree, stem)), files);
        }
    }

    #[test]
    fn discovery_skips_other_folders_and_second_names() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for file in
            ["rocm-6/lib/libamdhip64.so.6", "rocm-7/lib/libamdhip64.so.7", "other/lib/libz.so"]
        {
            touch(at(file));
        }
        symlink("rocm-7", at("rocm-latest")).unwrap();
        assert_eq!(under(root.path()), [at("rocm-6"), at("rocm-7")]);
    }

    #[test]
    fn only_a_loader_that_is_not_the_systems_is_used() {
        let root = tempfile::tempdir().unwrap();
        let hip = touch(root.path().join(HIP));
        assert_eq!(own_loader(&hip), None);
        symlink(Path::new("/lib64").join(LOADER), root.path().join(LOADER)).unwrap();
        assert_eq!(own_loader(&hip), None);
        fs::remove_file(root.path().join(LOADER)).unwrap();
        assert_eq!(Some(touch(root.path().join(LOADER)).canonicalize().unwrap()), own_loader(&hip));
    }
}
