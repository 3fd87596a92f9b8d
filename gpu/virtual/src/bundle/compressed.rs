//! Decompresses one chip's part of a compressed offload bundle into a file that processes share.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read},
    path::Path,
    slice,
};

use ruzstd::decoding::StreamingDecoder;

use super::plain::{self, read_entries, read_number};

const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const METHOD_ZSTD: u64 = 1;
/// The largest zstd window that is accepted. Clang's bundles have one of 128 MiB.
const MOST_WINDOW_BYTES: u64 = 2 << 30;

/// A bundle that is compressed with zstd.
pub struct Compressed<'a> {
    /// The start of the MD5 of the plain bundle.
    hash: u64,
    pub plain_bytes: u64,
    data: &'a [u8],
}

impl Compressed<'_> {
    /// Reads a header of version 2 or 3. Version 1 does not give the bundle's size.
    ///
    /// # Safety
    /// `bundle` must point to a whole offload bundle or code object.
    pub unsafe fn at(bundle: *const u8) -> Option<Self> {
        // SAFETY: every kind of bundle, and a code object, is longer than the longest header.
        let mut header =
            unsafe { slice::from_raw_parts(bundle, 32) }.strip_prefix(COMPRESSED_MAGIC)?;
        let mut field = |bytes| read_number(&mut header, bytes).ok();
        let size_bytes = match (field(2)?, field(2)?) {
            (2, METHOD_ZSTD) => 4,
            (3, METHOD_ZSTD) => 8,
            _ => return None,
        };
        let (total_bytes, plain_bytes, hash) = (field(size_bytes)?, field(size_bytes)?, field(8)?);
        // SAFETY: the header gives the size of the whole bundle.
        let whole = unsafe { slice::from_raw_parts(bundle, total_bytes as usize) };
        Some(Self { hash, plain_bytes, data: whole.get(16 + 2 * size_bytes..)? })
    }

    /// Opens the plain bundle for `chip` in `folder`. The first process to ask for it writes it.
    pub fn open_or_make(&self, folder: &Path, chip: &str) -> io::Result<File> {
        let path = folder.join(format!("bundle-{:016x}-{}-{chip}", self.hash, self.plain_bytes));
        let lock = File::create(path.with_extension("lock"))?;
        lock.lock()?;
        if !path.exists() {
            let partial = path.with_extension("partial");
            let written = File::create(&partial).and_then(|file| self.write_plain(chip, file));
            written.and_then(|()| fs::rename(&partial, &path)).inspect_err(|_| {
                let _ = fs::remove_file(&partial);
            })?;
        }
        File::open(path)
    }

    /// Writes a plain bundle of the entries that `chip` may be able to run.
    fn write_plain(&self, chip: &str, out: File) -> io::Result<()> {
        let decoder = StreamingDecoder::new_with_max_window_size(self.data, MOST_WINDOW_BYTES);
        // The limit of `Take` counts down, which gives the position in the plain bundle.
        let mut plain = decoder.map_err(io::Error::other)?.take(self.plain_bytes);
        let mut entries = read_entries(&mut plain)?;
        entries.retain(|entry| !is_for_another_chip(&entry.id, chip));
        entries.sort_by_key(|entry| entry.offset);

        let mut out = plain::Writer::new(BufWriter::with_capacity(1 << 20, out));
        for entry in entries {
            if entry.bytes > 0 {
                let gap = entry.offset.checked_sub(self.plain_bytes - plain.limit());
                let mut skipped = plain.by_ref().take(gap.ok_or(io::ErrorKind::InvalidData)?);
                io::copy(&mut skipped, &mut io::sink())?;
            }
            if out.add(&entry.id, plain.by_ref().take(entry.bytes))? != entry.bytes {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        out.finish().map(drop)
    }
}

/// Whether the entry is for one chip, and that is not `chip`. HIP chooses among the other entries,
/// which include those for generic targets and SPIR-V.
fn is_for_another_chip(id: &str, chip: &str) -> bool {
    let target = id.split_once("--").and_then(|(_, target)| target.split(':').next());
    target.is_some_and(|name| name.starts_with("gfx") && !name.ends_with("generic") && name != chip)
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;

    /// streamgate's own kernels, as a compressed bundle with a header of version 3.
    fn own_bundle() -> Vec<u8> {
        let plain = streamgate_kernels::amd_bundle();
        let data = compress_to_vec(plain, CompressionLevel::Fastest);
        let sizes = [32 + data.len() as u64, plain.len() as u64, 0xabc].map(u64::to_le_bytes);
        [b"CCOB\x03\0\x01\0", sizes.as_flattened(), &data].concat()
    }

    fn parse(bundle: &[u8]) -> Option<Compressed<'_>> {
        // SAFETY: each test passes a whole bundle.
        unsafe { Compressed::at(bundle.as_ptr()) }
    }

    #[test]
    fn the_copy_holds_only_the_chips_code_and_is_made_once() {
        let (bundle, folder) = (own_bundle(), tempfile::tempdir().unwrap());
        let read = |from: Compressed<'_>| {
            let mut plain = Vec::new();
            from.open_or_make(folder.path(), "gfx942")?.read_to_end(&mut plain).map(|_| plain)
        };
        let copy = read(parse(&bundle).unwrap()).unwrap();
        let mut wanted = plain::code_objects(streamgate_kernels::amd_bundle()).unwrap();
        wanted.retain(|(id, _)| id.contains("gfx942") || id.starts_with("host"));
        assert!(copy.len() > 8192 && plain::code_objects(&copy) == Some(wanted));
        assert_eq!(read(Compressed { data: &[], ..parse(&bundle).unwrap() }).unwrap(), copy);
    }

    #[test]
    fn a_damaged_bundle_leaves_no_copy_and_other_formats_are_left_to_hip() {
        let (mut bundle, folder) = (own_bundle(), tempfile::tempdir().unwrap());
        let whole = parse(&bundle).unwrap();
        let cut = Compressed { data: &whole.data[..200], ..whole };
        assert!(cut.open_or_make(folder.path(), "gfx942").is_err());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "only the lock remains");
        assert!(parse(streamgate_kernels::amd_bundle()).is_none());
        bundle[6] = 0;
        assert!(parse(&bundle).is_none());
    }

    #[test]
    fn generic_and_host_entries_are_kept() {
        let is_dropped =
            |target| is_for_another_chip(&format!("hipv4-amdgcn-amd-amdhsa--{target}"), "gfx942");
        let targets = ["gfx942:xnack-", "gfx9-4-generic", "gfx90a:xnack+", "gfx950"];
        assert_eq!(targets.map(is_dropped), [false, false, true, true]);
        assert!(!is_for_another_chip("host-x86_64-unknown-linux-gnu-", "gfx942"));
    }
}
