//! Exchanges between a cell's processes. They use files, not the library under test.
//!
//! None has a timeout, because the harness ends all ranks when one dies or the deadline passes.

use std::{
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

use serde::{Serialize, de::DeserializeOwned};

pub struct Peers {
    folder: PathBuf,
    process: u32,
    processes: u32,
    /// How many exchanges this process has entered.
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
        self.meet(data)?;
        fs::read(self.path(self.rounds, 0))
    }

    /// Waits until every process has called this function, and returns each one's `value`.
    pub fn gather<T: Serialize + DeserializeOwned>(&mut self, value: &T) -> io::Result<Vec<T>> {
        self.meet(&serde_json::to_vec(value)?)?;
        let read =
            |process| Ok(serde_json::from_slice(&fs::read(self.path(self.rounds, process))?)?);
        (0..self.processes).map(read).collect()
    }

    fn path(&self, round: u64, process: u32) -> PathBuf {
        self.folder.join(format!("meeting-{round}-{process}"))
    }

    fn meet(&mut self, data: &[u8]) -> io::Result<()> {
        self.rounds += 1;
        let (path, start) = (|process| self.path(self.rounds, process), Instant::now());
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
                thread::sleep(
                    (start.elapsed() / 4)
                        .clamp(Duration::from_micros(20), Duration::from_millis(2)),
                );
            }
        }
        // Every process has entered this round, and so has finished with the last one's files.
        if self.rounds > 1 {
            fs::remove_file(self.path(self.rounds - 1, self.process))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_process_gets_all_values_in_every_round_and_old_files_are_removed() {
        let folder = tempfile::tempdir().unwrap();
        let run = |process: u32| {
            let mut peers = Peers::new(folder.path().into(), process, 3);
            (0..50).all(|round| {
                peers.gather(&(round + process)).unwrap() == [round, round + 1, round + 2]
            })
        };
        let threads = thread::scope(|scope| {
            [0, 1, 2]
                .map(|process| scope.spawn(move || run(process)))
                .map(|thread| thread.join().unwrap())
        });
        assert_eq!((threads, fs::read_dir(&folder).unwrap().count()), ([true; 3], 3));
    }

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
