//! Writes a process's output to its log. Of very long output, only the start and the end are kept.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use crate::secrets;

const HEAD_BYTES: usize = 32 << 20;
const TAIL_BYTES: usize = 1 << 20;
/// The longest wait for the end of the output. A process that outlives SIGKILL never closes its end
/// of the pipe.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

fn open(log: &Path) -> io::Result<File> {
    File::options().create(true).append(true).open(log)
}

fn command(words: &[OsString], [output, errors]: [impl Into<Stdio>; 2]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(output).stderr(errors);
    command
}

/// A command with no input, whose output is added to `log` whole.
pub fn logged(words: &[OsString], log: &Path) -> io::Result<Command> {
    Ok(command(words, [open(log)?, open(log)?]))
}

/// The thread that copies one command's output to its log.
pub struct LogWriter(Receiver<io::Result<u64>>);

impl LogWriter {
    /// Starts the thread, and returns it with a command for `words` whose output it will copy.
    pub fn start(words: &[OsString], log: &Path) -> io::Result<(Self, Command)> {
        let (file, (reader, writer), (sender, receiver)) =
            (open(log)?, io::pipe()?, mpsc::channel());
        thread::Builder::new()
            .spawn(move || sender.send(copy(reader, file, HEAD_BYTES, TAIL_BYTES)))?;
        Ok((Self(receiver), command(words, [writer.try_clone()?, writer])))
    }

    /// Waits for the end of the output, and returns how many bytes of it were left out.
    pub fn finish(self) -> io::Result<u64> {
        self.0
            .recv_timeout(LONGEST_WAIT)
            .unwrap_or(Ok(0))
            .map_err(|error| io::Error::other(format!("cannot write a rank's log: {error}")))
    }
}

/// Copies the first `room` and the last `tail_bytes` bytes, and returns how many were left out.
/// Reading goes on after a failed write, so that a full disk cannot look like a hang.
fn copy(
    mut from: impl Read,
    mut to: impl Write,
    mut room: usize,
    tail_bytes: usize,
) -> io::Result<u64> {
    let mut written = Ok(());
    let (mut block, mut tail, mut left_out) = (vec![0; 64 << 10], VecDeque::<u8>::new(), 0);
    loop {
        let length = match from.read(&mut block) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => break,
            Ok(length) => length,
        };
        let (head, rest) = block[..length].split_at(length.min(room));
        room -= head.len();
        written = written.and_then(|()| to.write_all(head));
        tail.extend(rest);
        left_out += tail.drain(..tail.len().saturating_sub(tail_bytes)).len() as u64;
    }
    written?;
    if left_out > 0 {
        writeln!(to, "\n[streamgate left out {left_out} bytes]")?;
    }
    to.write_all(tail.make_contiguous()).map(|()| left_out)
}

/// Removes every known secret from a finished log. A log that has none is left as it is.
pub fn redact(log: &Path) -> io::Result<()> {
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    match secrets::redact_text(&text) {
        redacted if redacted == text => Ok(()),
        redacted => fs::write(log, redacted.as_bytes()),
    }
}

/// A clause that quotes the last line of `log` that has words. Empty if there is no such line.
pub fn quote_last_line(log: &Path) -> String {
    let mut tail = Vec::new();
    if let Ok(mut file) = File::open(log) {
        // On a shorter file the seek fails, and all of it is read.
        let _ = file.seek(SeekFrom::End(-400));
        let _ = file.read_to_end(&mut tail);
    }
    let tail = String::from_utf8_lossy(&tail);
    let last = tail.lines().rev().find(|line| line.contains(char::is_alphanumeric));
    last.map(|line| format!("; its log ends: {}", line.trim())).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_is_told_once_all_has_been_read() {
        let mut input = io::repeat(b'x').take(1 << 20);
        assert!(copy(&mut input, &mut [0; 8][..], 100, 2).is_err() && input.limit() == 0);
    }

    #[test]
    fn only_what_passes_both_limits_loses_its_middle() {
        let kept = |text: &str| {
            let mut log = Vec::new();
            (copy(text.as_bytes(), &mut log, 3, 2).unwrap(), String::from_utf8(log).unwrap())
        };
        assert_eq!(kept("abcde"), (0, "abcde".into()));
        assert_eq!(kept("abcdefg"), (2, "abc\n[streamgate left out 2 bytes]\nfg".into()));
    }
}
