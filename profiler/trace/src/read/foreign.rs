//! Recognises profiles and archives that streamgate does not read, and says what to do instead.

use std::path::Path;

pub const NSIGHT_SYSTEMS: &str = "it is from Nsight Systems, none of whose exports streamgate reads; \
    trace the program with `streamgate profile`, torch.profiler or JAX's profiler instead";
const NSIGHT_COMPUTE: &str = "it is a report of Nsight Compute, which has no timeline to convert; \
    trace the program with `streamgate profile` instead";
const XPLANE: &str = "it is XLA's xplane.pb, which streamgate does not read; use the *.trace.json.gz \
    that JAX writes beside it, or pass `create_perfetto_trace=True` to `jax.profiler.trace`";
const PERFETTO: &str = "it is a Perfetto protobuf trace (pftrace), which streamgate does not read; \
    use the rocpd database that it was converted from, or run rocprofv3 with `--output-format json`";
const OTF2: &str = "it is an OTF2 trace, which streamgate does not read; \
    use the rocpd database that it was converted from, or run rocprofv3 with `--output-format json`";
const XZ: &str = "it is xz data, which streamgate does not read; \
    convert it with `xz -dc FILE | streamgate trace check -`";
const BZIP2: &str = "it is bzip2 data, which streamgate does not read; \
    convert it with `bzip2 -dc FILE | streamgate trace check -`";
const SEVEN_ZIP: &str =
    "it is a 7z archive, which streamgate does not read; extract it with `7z x FILE`";

/// Whether `cause` is one of the texts above.
pub fn is_advice(cause: &str) -> bool {
    [NSIGHT_SYSTEMS, NSIGHT_COMPUTE, XPLANE, PERFETTO, OTF2, XZ, BZIP2, SEVEN_ZIP].contains(&cause)
}

/// The advice for content that starts with `head`.
pub fn by_content(head: &[u8]) -> Option<&'static str> {
    let start = &head[..head.len().min(64)];
    let has = |text: &[u8]| start.windows(text.len()).any(|part| part == text);
    // Both protobuf formats are one repeated field number 1, whose tag is a line feed.
    let is_protobuf = head.first() == Some(&b'\n')
        && start.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    match head {
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(XZ),
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => Some(BZIP2),
        [b'7', b'z', 0xbc, 0xaf, ..] => Some(SEVEN_ZIP),
        [b'N', b'V', b'R', 0, ..] => Some(NSIGHT_COMPUTE),
        _ if head.starts_with(b"NVIDIA Tegra Profiler Report") => Some(NSIGHT_SYSTEMS),
        _ if is_protobuf && (has(b"/host:") || has(b"/device:")) => Some(XPLANE),
        _ => None,
    }
}

/// The advice for a file of this name whose content is in no known format.
pub fn by_name(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let endings = [
        ("xplane.pb", XPLANE),
        (".pftrace", PERFETTO),
        ("perfetto-trace", PERFETTO),
        (".nsys-rep", NSIGHT_SYSTEMS),
        (".qdrep", NSIGHT_SYSTEMS),
        (".qdstrm", NSIGHT_SYSTEMS),
        (".ncu-rep", NSIGHT_COMPUTE),
        (".otf2", OTF2),
    ];
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, advice)| advice)
}
