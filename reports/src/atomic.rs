//! Writes files atomically: a reader sees either the old file or the whole new one.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::NamedTempFile;

/// The prefix of a temporary file's name, until the file is complete and is renamed.
const TEMPORARY_PREFIX: &str = ".streamgate-draft-";

/// Lets `write` fill a temporary file in the folder of `path`, then renames that file to `path`.
///
/// The file gets the permissions that `File::create` would give a new file. If `write` fails, `path`
/// is left as it was. To survive a power cut too, `write` must end with `File::sync_data`.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut temporary = temporary_beside(path)?;
    write(temporary.as_file_mut())?;
    temporary.persist(path)?;
    Ok(())
}

/// Works like [`write_atomically`], but fails with `AlreadyExists` if there is a file at `path`, even
/// one that another process made while `write` ran.
pub fn create_atomically<T>(
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let mut temporary = temporary_beside(path)?;
    let value = write(temporary.as_file_mut())?;
    temporary.persist_noclobber(path)?;
    Ok(value)
}

fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    tempfile::Builder::new()
        .prefix(TEMPORARY_PREFIX)
        // The umask narrows this mode, as it does for any new file.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder.unwrap_or(Path::new(".")))
}

/// Removes the temporary files that a killed process left in `folder`.
pub fn remove_drafts(folder: &Path) {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(TEMPORARY_PREFIX))
        .for_each(|temporary| _ = fs::remove_file(temporary.path()));
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_is_replaced_whole_or_not_at_all_and_has_the_usual_permissions() {
        let folder = tempfile::tempdir().unwrap();
        let [path, plain] = ["atomic", "plain"].map(|name| folder.path().join(name));
        fs::write(&plain, "").unwrap();
        for text in ["first", "second"] {
            write_atomically(&path, |file| file.write_all(text.as_bytes())).unwrap();
        }
        let fail_half_way = |file: &mut File| {
            file.write_all(b"half")?;
            Err(io::Error::other("failed"))
        };
        assert!(write_atomically(&path, fail_half_way).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "second");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        let permissions = |path| fs::metadata(path).unwrap().permissions();
        assert_eq!(permissions(&path), permissions(&plain));
    }

    #[test]
    fn creating_never_replaces_a_file_that_appears_meanwhile() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("contested");
        let error = create_atomically(&path, |_| fs::write(&path, "other")).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
        assert_eq!(fs::read_to_string(&path).unwrap(), "other");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
