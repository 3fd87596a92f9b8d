//! Reads and writes Clang's uncompressed offload bundles.

use std::io::{self, Read, Seek, SeekFrom, Write};

const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
/// HIP reads a bundle's entries from its first page, and wants each code object on a page.
const PAGE_BYTES: u64 = 4096;

pub struct Entry {
    pub offset: u64,
    pub bytes: u64,
    /// The offload kind and the target, such as `hipv4-amdgcn-amd-amdhsa--gfx942:xnack-`.
    pub id: String,
}

pub fn read_number(from: &mut impl Read, bytes: usize) -> io::Result<u64> {
    let mut number = [0; 8];
    from.read_exact(&mut number[..bytes]).map(|()| u64::from_le_bytes(number))
}

pub fn read_entries(bundle: &mut impl Read) -> io::Result<Vec<Entry>> {
    let mut magic = [0; 24];
    bundle.read_exact(&mut magic)?;
    if &magic != MAGIC {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let count = read_number(bundle, 8)?;
    let entry = |_| {
        let (offset, bytes) = (read_number(bundle, 8)?, read_number(bundle, 8)?);
        let (id_bytes, mut id) = (read_number(bundle, 8)?, String::new());
        bundle.by_ref().take(id_bytes).read_to_string(&mut id)?;
        Ok(Entry { offset, bytes, id })
    };
    (0..count).map(entry).collect()
}

/// Each entry's id and contents, or `None` if the bundle is damaged.
pub fn code_objects(bundle: &[u8]) -> Option<Vec<(String, &[u8])>> {
    let entries = read_entries(&mut &*bundle).ok()?.into_iter();
    let contents = |entry: &Entry| bundle.get(entry.offset as usize..)?.get(..entry.bytes as usize);
    entries.map(|entry| contents(&entry).map(|contents| (entry.id, contents))).collect()
}

pub struct Writer<W> {
    out: W,
    /// The encoded entries, and their number.
    entries: Vec<u8>,
    count: u64,
    end: u64,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W) -> Self {
        Self { out, entries: Vec::new(), count: 0, end: PAGE_BYTES }
    }

    /// Adds an entry, and returns its size.
    pub fn add(&mut self, id: &str, mut contents: impl Read) -> io::Result<u64> {
        let start = self.out.seek(SeekFrom::Start(self.end.next_multiple_of(PAGE_BYTES)))?;
        let bytes = io::copy(&mut contents, &mut self.out)?;
        let offset = if bytes == 0 { PAGE_BYTES } else { start };
        self.entries.extend([offset, bytes, id.len() as u64].map(u64::to_le_bytes).as_flattened());
        self.entries.extend(id.bytes());
        (self.count, self.end) = (self.count + 1, start + bytes);
        Ok(bytes)
    }

    pub fn finish(mut self) -> io::Result<W> {
        let mut header = [&MAGIC[..], &self.count.to_le_bytes(), &self.entries].concat();
        if header.len() as u64 > PAGE_BYTES {
            return Err(io::ErrorKind::InvalidData.into());
        }
        header.resize(PAGE_BYTES as usize, 0);
        self.out.rewind()?;
        self.out.write_all(&header)?;
        self.out.flush().map(|()| self.out)
    }
}
