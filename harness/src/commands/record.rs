//! `streamgate record`: runs a program, and writes the launch record of each of its processes.

use std::{
    fs,
    io::{self, BufWriter, Write},
    path::Path,
    process::ExitCode,
    time::SystemTime,
};

use streamgate_hazards::{
    journal::{CHUNK_CALLS, Definition, RECORD_VARIABLE},
    log::FOLDER_VARIABLE,
};
use streamgate_reports::{counted, write_atomically};
use streamgate_trace::{
    LaunchRecord,
    recording::{Operation, RecordedCall, Recording, Sequence},
};

use super::last_line::{LastLine, ToolResult, last_line};
use crate::{
    cli::ProgramArgs,
    error::{Context, Result},
    launch::{Program, Tool},
    progress,
    result_folder::{ResultFolder, require_free_space},
    workspace::{CANNOT_UNPACK, Workspace},
};

pub fn record(ProgramArgs { stack, command }: &ProgramArgs) -> Result<ExitCode> {
    let workspace = Workspace::new()?;
    let mut program = Program::new(command, &stack.options(), Tool::Sanitizer, &workspace)?;
    let output = ResultFolder::new(stack.out.as_deref(), SystemTime::now())?;
    let journals = workspace.path().join("journals");
    fs::create_dir(&journals).or_machine_error(journals.display())?;
    program.env.set(FOLDER_VARIABLE, &journals);
    program.env.set(RECORD_VARIABLE, workspace.sanitizer().or_machine_error(CANNOT_UNPACK)?);
    let status = program.run(&journals)?;
    require_free_space(&journals)
        .or_machine_error(format_args!("the program {status}, but calls may be lost"))?;

    let files = fs::read_dir(&journals).or_machine_error(journals.display())?;
    let mut files: Vec<_> = files.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.ends_with(file.with_extension("journal")) || is_first_chunk(file));
    files.iter_mut().for_each(|file| *file = file.with_extension("").with_extension("journal"));
    files.sort();
    files.dedup();
    let (mut records, mut calls, mut incomplete) = (0, 0, 0);
    for journal in files {
        let (recording, is_whole) = read_journal(&journal).or_machine_error(journal.display())?;
        incomplete += usize::from(!is_whole);
        if !recording.streams.is_empty() {
            save(&recording, &journal, &output.path).or_machine_error(output.path.display())?;
            (records, calls) = (records + 1, calls + recording.sequence.calls.len());
        }
    }
    progress::say(&format!("The program {status}. {}", program.evidence()));
    let found = match records {
        _ if incomplete > 0 => {
            ToolResult::Incomplete("not every process was recorded to its end.".into())
        }
        0 => ToolResult::NothingSeen("no kernel, copy or memset was seen.".into()),
        1 => ToolResult::NoErrors(
            Some("RECORDED"),
            format!("{} of 1 process.", counted(calls, "call")),
        ),
        _ => {
            ToolResult::NoErrors(Some("RECORDED"), format!("{calls} calls of {records} processes."))
        }
    };
    let LastLine { text, code } = last_line(found, status, &program.device_log());
    progress::say(&text);
    Ok(code)
}

/// A process makes its first chunk before its journal, so a failure can leave the chunk alone.
fn is_first_chunk(file: &Path) -> bool {
    file.to_string_lossy().ends_with(".0.calls")
}

/// Makes the record of one process, and says whether it has all the process's calls.
fn read_journal(path: &Path) -> io::Result<(Recording, bool)> {
    let mut recording = Recording { schema: LaunchRecord::SCHEMA, ..Recording::default() };
    let Sequence { process, threads, streams, operations, calls } = &mut recording.sequence;
    let text = if path.exists() { fs::read(path)? } else { Vec::new() };
    // A full disk or a crash can cut the last line short.
    for definition in
        serde_json::Deserializer::from_slice(&text).into_iter().map_while(|line| line.ok())
    {
        match definition {
            Definition::Process { id, rank, world_size } => {
                (*process, recording.rank) = (id, rank);
                recording.world_size =
                    world_size.filter(|&size| rank.is_some_and(|rank| rank < size));
            }
            Definition::Thread { id, pthread } => threads.push((id, pthread)),
            Definition::Stream { handle, thread } => streams.push((handle, thread - 1)),
            Definition::Operation { call, stream, kernel, may_be_empty } => {
                operations.push(Operation { call, stream, kernel, may_be_empty })
            }
        }
    }
    let mut is_whole = false;
    let chunks = (0..).map(|number| path.with_extension(format!("{number}.calls")));
    'chunks: for chunk in chunks.take_while(|chunk| chunk.exists()) {
        let bytes = fs::read(chunk)?;
        let words: Vec<u64> =
            bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect();
        for &[start, end, numbers] in words.as_chunks().0 {
            let (thread, operation) = ((numbers >> 32) as u32, numbers as u32);
            if operation == 0 || operation as usize > operations.len() {
                is_whole = operation == 0 && words.len() == 3 * CHUNK_CALLS;
                break 'chunks;
            }
            calls.push(RecordedCall::from((operation - 1, thread - 1, start, end - start)));
        }
    }
    calls.sort_by_key(|call| call.start);
    let origin = calls.first().map_or(0, |call| call.start);
    calls.iter_mut().for_each(|call| call.start -= origin);
    recording.sequence.validate().map_err(io::Error::other)?;
    recording.streams = recording.sequence.counts();
    Ok((recording, is_whole))
}

/// Writes a record under its rank, or under its process id if it has no rank or another process had it.
fn save(recording: &Recording, journal: &Path, folder: &Path) -> io::Result<()> {
    let stem = journal.file_stem().unwrap_or_default().to_string_lossy();
    let named = |name: String| folder.join(name + ".launches.json");
    let path = (recording.rank.map(|rank| named(format!("rank{rank}"))))
        .filter(|path| !path.exists())
        .unwrap_or_else(|| named(format!("process{}", stem.strip_suffix("-1").unwrap_or(&stem))));
    write_atomically(&path, |file| {
        let mut writer = BufWriter::new(file);
        serde_json::to_writer(&mut writer, recording)?;
        writer.write_all(b"\n").and_then(|()| writer.flush())
    })?;
    let work: u64 =
        recording.streams.iter().flat_map(|stream| &stream.work).map(|work| work.count).sum();
    let streams = recording.streams.len();
    progress::say(&format!(
        "{}: {work} {} on {}",
        path.display(),
        if work == 1 { "kernel, copy or memset" } else { "kernels, copies and memsets" },
        counted(streams, "stream")
    ));
    Ok(())
}
