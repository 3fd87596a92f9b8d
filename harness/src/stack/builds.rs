//! Builds of a collective library: where one keeps its library, and which ones a folder holds.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::tree;

/// Where RCCL's install.sh, a plain CMake build and NCCL's make leave the library in a checkout.
const BUILD_FOLDERS: [&str; 5] = ["", "build/release", "build", "build/debug", "release"];

/// The collective library of a ROCm tree, an install prefix, a build folder or a checkout.
pub fn library(folder: &Path) -> Option<PathBuf> {
    BUILD_FOLDERS.iter().find_map(|inner| {
        [tree::RCCL, "libnccl.so"].iter().find_map(|stem| tree::find(&folder.join(inner), stem))
    })
}

/// What a folder of builds holds.
#[derive(Debug, Default, PartialEq)]
pub struct Builds {
    /// Folders that hold a library, and libraries such as `librccl-fix.so`.
    pub found: Vec<PathBuf>,
    /// Folders that hold no library, as that of a failed build.
    pub without_library: Vec<PathBuf>,
}

impl Builds {
    /// A folder that is itself a build has only that one. Of several paths that lead to the same file, only
    /// the first is kept.
    pub fn under(folder: &Path) -> Self {
        let is_beside_others = |own: &Path| {
            tree::matches(folder, "*")
                .any(|other| !own.starts_with(&other) && library(&other).is_some())
        };
        // A build called `release` or `lib` makes its parent look like a build as well.
        let is_build = library(folder)
            .is_some_and(|own| own.parent() == Some(folder) || !is_beside_others(&own));
        if is_build {
            return Self { found: vec![folder.into()], ..Self::default() };
        }
        let (mut builds, mut seen) = (Self::default(), HashSet::new());
        let folders = tree::matches(folder, "[!.]*").filter(|path| path.is_dir());
        for path in
            folders.chain(tree::matches(folder, "*[rn]ccl*.so*").filter(|path| path.is_file()))
        {
            match if path.is_dir() { library(&path) } else { Some(path.clone()) } {
                Some(file) if seen.insert(file.canonicalize().unwrap_or(file.clone())) => {
                    builds.found.push(path)
                }
                Some(_) => {}
                None => builds.without_library.push(path),
            }
        }
        builds
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_folder_of_builds_gives_each_once_and_a_build_gives_itself() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        for file in [
            "a/librccl.so.1",
            "a/old/librccl.so.1",
            "checkout/build/release/librccl.so.1.0",
            "failed/make.log",
            "nccl/build/lib/libnccl.so.2",
            "release/librccl.so",
            "librccl-fix.so",
            "notes.txt",
            ".git/HEAD",
        ] {
            fs::create_dir_all(at(file).parent().unwrap()).unwrap();
            fs::write(at(file), "").unwrap();
        }
        symlink("a", at("latest")).unwrap();
        let found = ["a", "checkout", "nccl", "release", "librccl-fix.so"].map(at).into();
        assert_eq!(
            Builds::under(root.path()),
            Builds { found, without_library: vec![at("failed")] }
        );
        for build in ["a", "checkout", "nccl"].map(at) {
            assert_eq!(Builds::under(&build).found, [build]);
        }
    }
}
