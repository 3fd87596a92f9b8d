//! Lets a cell's processes meet through files, without the library under test.
//!
//! A wait has no limit of its own: the harness ends all ranks when one dies or the deadline passes.

use std::{fs, io, path::PathBuf, thread, time::Duration};

pub struct Peers {
    folder: PathBuf,
    process: u32,
    processes: u32,
    meetings: u64,
}

impl Peers {
    pub fn new(folder: PathBuf, process: u32, processes: u32) -> Self {
        Self { folder, process, processes, meetings: 0 }
    }

    /// Waits for all processes, and returns what the first one brought.
    pub fn meet(&mut self, gift: &[u8]) -> io::Result<Vec<u8>> {
        self.meetings += 1;
        let path = |process| self.folder.join(format!("meeting-{}-{process}", self.meetings));
        let draft = path(self.process).with_extension("draft");
        fs::write(&draft, gift)?;
        fs::rename(draft, path(self.process))?;
        for process in 0..self.processes {
            while !path(process).try_exists()? {
                // If the harness was killed and its folder removed, nobody will come. Opening the
                // folder also makes NFS look again for a file that it has found missing.
                fs::read_dir(&self.folder)?;
                thread::sleep(Duration::from_micros(500));
            }
        }
        fs::read(path(0))
    }
}
