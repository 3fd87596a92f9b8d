//! Reads rocprofv3's SQLite database (rocpd) through its views, which stay stable when its tables
//! change. The RPD tracer's database is opened here too.

use std::{fs, io, path::Path};

use rusqlite::{Connection, OpenFlags, Row};

use super::{
    error::{ReadError, Result, malformed},
    foreign,
    input::Input,
    keep::Keep,
    rocprof::{self, Builder, Work},
    rpd,
};
use crate::{Format, PackedTrace, Span};

pub const MAGIC: &[u8] = b"SQLite format 3\0";

/// The columns that every view has. `stack_id` is what the other formats call the correlation id.
const COMMON: &str = r#"pid, name, stack_id, start, "end""#;

/// Reads the database. `plain` is its path if SQLite can open the file directly. Otherwise `input`
/// is copied to a temporary file.
pub fn read(mut input: Input, plain: Option<&Path>, keep: &Keep) -> Result<PackedTrace> {
    let stated = stated_size(input.head());
    let copy;
    let path = match plain {
        Some(path) => path,
        None => {
            copy = tempfile::NamedTempFile::new().map_err(ReadError::Io)?;
            if let Err(error) = io::copy(&mut input, &mut copy.as_file()) {
                return Err(malformed(
                    copy.as_file().metadata().map_or(0, |file| file.len()),
                    error.to_string(),
                ));
            }
            copy.path()
        }
    };
    let size = fs::metadata(path).map_err(ReadError::Io)?.len();
    if size < stated {
        return Err(malformed(
            size,
            format!("the database is cut off: it should have {stated} bytes"),
        ));
    }
    // Without the `./`, SQLite would take a name that starts with `file:` for a URI.
    let outcome =
        Connection::open_with_flags(Path::new(".").join(path), OpenFlags::SQLITE_OPEN_READ_ONLY)
            .and_then(|database| tables(&database, keep));
    outcome.unwrap_or_else(|error| {
        Err(ReadError::Io(io::Error::other(format!("the database cannot be read: {error}"))).into())
    })
}

/// The file size that the SQLite header states: pages times page size. For a header that is cut
/// off, the size of a whole header.
fn stated_size(head: &[u8]) -> u64 {
    let Some(header) = head.first_chunk::<100>() else { return 100 };
    let number = |bytes: &[u8]| bytes.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    let page = match number(&header[16..18]) {
        1 => 1 << 16,
        size => size,
    };
    page * number(&header[28..32])
}

fn tables(database: &Connection, keep: &Keep) -> rusqlite::Result<Result<PackedTrace>> {
    database.pragma_update(None, "trusted_schema", false)?;
    let has = |name: &str| {
        database.query_row("SELECT count(*) FROM sqlite_master WHERE name = ?1", [name], |row| {
            row.get::<_, bool>(0)
        })
    };
    if has("rocpd_op")? && has("rocpd_api_ops")? {
        return rpd::tables(database, keep);
    } else if has("StringIds")? {
        return Ok(Err(ReadError::Unknown(foreign::NSIGHT_SYSTEMS).into()));
    } else if !has("kernels")? {
        let why = "this database has neither rocprofv3's `kernels` view nor RPD's `rocpd_op` table";
        return Ok(Err(ReadError::Other(why.into()).into()));
    }
    let mut builder = Builder::new(Format::Rocpd, keep);
    // Schema 4.1 spells out the name of the agent's index.
    let is_spelt_out = database.query_row(
        "SELECT count(*) FROM pragma_table_info('kernels') WHERE name = 'agent_logical_index'",
        [],
        |row| row.get(0),
    )?;
    let agent = if is_spelt_out { "agent_logical_index" } else { "agent_log_index" };
    type Add = fn(&Row<'_>, &mut Builder<'_>) -> rusqlite::Result<()>;
    let views: [(&str, &str, Add); 3] = [
        ("kernels", &format!("stream_id, queue_id, {agent}"), |row, builder| {
            work(row, false, builder)
        }),
        (
            "memory_copies",
            &format!("stream_id, queue_id, dst_{agent}, src_{agent}, size"),
            |row, builder| work(row, true, builder),
        ),
        ("regions", "tid", |row, builder| {
            let (process, name, correlation, span) = common(row)?;
            builder.call(&name, process, row.get(5)?, correlation, span);
            Ok(())
        }),
    ];
    for (view, columns, add) in views {
        if !has(view)? {
            continue;
        }
        let mut query = database.prepare(&format!("SELECT {COMMON}, {columns} FROM {view}"))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            add(row, &mut builder)?;
            if let Err(error) = builder.trace.require_room(0) {
                return Ok(Err(error));
            }
        }
    }
    Ok(Ok(builder.finish()))
}

fn unsigned(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(|number| number as u64))
}

fn common(row: &Row<'_>) -> rusqlite::Result<(u32, String, u64, Span)> {
    let name = row.get::<_, Option<String>>(1)?.unwrap_or_default();
    Ok((
        row.get(0)?,
        name,
        unsigned(row, 2)?.unwrap_or(0),
        Span { start: row.get(3)?, end: row.get(4)? },
    ))
}

fn work(row: &Row<'_>, is_copy: bool, builder: &mut Builder<'_>) -> rusqlite::Result<()> {
    let (process, name, correlation, span) = common(row)?;
    let (kernel, agent, bytes) = if is_copy {
        let direction = rocprof::direction(&name);
        (Err(direction), rocprof::gpu_end(direction, 8, 7), unsigned(row, 9)?)
    } else {
        (Ok(name.as_str()), 7, None)
    };
    let (agent, stream, queue) = (row.get(agent)?, row.get(5)?, unsigned(row, 6)?);
    builder.work(Work { process, agent, stream, queue, kernel, correlation, span, bytes });
    Ok(())
}
