//! A barrier and a broadcast between a cell's processes. They use files, not the library under test.
//!
//! Neither has a timeout, because the harness ends all ranks when one dies or the deadline passes.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    thread,
    time::Duration,
};

pub struct Peers {
    folder: PathBuf,
    process: u32,
    processes: u32,
    /// How many barriers and broadcasts this process has entered.
    rounds: u64,
}

impl Peers {
    pub fn new(folder: PathBuf, process: u32, processes: u32) -> Self {
        Self { folder, process, processes, rounds: 0 }
    }

    /// Waits until every process has called this function.
    pub fn barrier(&mut self) -> io::Result<()> {
        self.broadcast(&[]).map(drop)
    }

    /// Waits until every process has called this function, and returns the `data` of process 0.
    pub fn broadcast(&mut self, data: &[u8]) -> io::Result<Vec<u8>> {
        self.rounds += 1;
        let path = |process| self.folder.join(format!("meeting-{}-{process}", self.rounds));
        // The umask decides who may read the file, as it does for the run's other files.
        let permissions = Permissions::from_mode(0o666);
        let mut file =
            tempfile::Builder::new().permissions(permissions).tempfile_in(&self.folder)?;
        file.write_all(data)?;
        // Close the file before renaming it, because NFS sends the data to the server on close.
        file.into_temp_path().persist(path(self.process))?;
        for process in 0..self.processes {
            while !path(process).try_exists()? {
                // Reading the folder fails if it was removed after the harness was killed, which ends
                // the wait. It also makes NFS look again for a file that it has cached as missing.
                fs::read_dir(&self.folder)?;
                thread::sleep(Duration::from_micros(500));
            }
        }
        fs::read(path(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_process_gets_the_data_of_process_0_and_no_temporary_file_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let run =
            |process: u8| Peers::new(folder.path().into(), process.into(), 2).broadcast(&[process]);
        let received = thread::scope(|scope| {
            let second = scope.spawn(|| run(1));
            [run(0).unwrap(), second.join().unwrap().unwrap()]
        });
        assert_eq!(received, [[0], [0]]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    }
}
