//! Parsers for the values of flags.

use std::{path::Path, time::Duration};

use clap::{
    ValueEnum,
    builder::{PossibleValue, PossibleValuesParser, TypedValueParser},
};
use streamgate_reports::Level;

use crate::{
    options::{LauncherKind, Named, Python, VirtualKernels},
    target::Target,
};

impl ValueEnum for Target {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Auto, Self::Rocm, Self::Cuda, Self::Virtual, Self::Sim]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Auto => ("auto", "rocm, then cuda, then sim"),
            Self::Rocm => ("rocm", "HIP and RCCL on AMD GPUs"),
            Self::Cuda => ("cuda", "The CUDA driver and NCCL on NVIDIA GPUs"),
            Self::Virtual => (
                "virtual",
                "AMD's real HIP and RCCL on a stand-in for the kernel driver; needs a ROCm tree, but no GPU",
            ),
            Self::Sim => ("sim", "The simulator, which needs no GPU"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for LauncherKind {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Local, Self::Mpirun, Self::Srun]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Local => ("local", "This machine, with no launcher"),
            Self::Mpirun => ("mpirun", "Open MPI"),
            Self::Srun => ("srun", "Slurm"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for VirtualKernels {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Auto, Self::Execute, Self::Skip]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = match self {
            Self::Auto => "Run streamgate's own kernels as host code, and interpret all others",
            Self::Execute => "Interpret every kernel; an unknown instruction gives no verdict",
            Self::Skip => {
                "Run streamgate's own kernels as host code, and skip a library's or a program's"
            }
        };
        Some(PossibleValue::new(self.name()).help(help))
    }
}

pub fn level() -> impl TypedValueParser<Value = Level> {
    PossibleValuesParser::new(["strict", "promised"])
        .map(|name| if name == "strict" { Level::Strict } else { Level::Promised })
}

/// Parses `[NAME=]VALUE`. An existing path is a value, even with `=` in it.
pub fn named(text: &str) -> Result<Named, String> {
    let exists = |path: &str| Path::new(path).symlink_metadata().is_ok();
    let Some((name, value)) = text.split_once('=').filter(|_| !exists(text)) else {
        return Ok(text.into());
    };
    let is_built_in = value.starts_with("ref:") || value.starts_with("sim:");
    match name.trim() {
        // A branch's name may have a slash. So has a mistyped path, which the error should show whole.
        name if name.contains('/') && !is_built_in && !exists(value) => Ok(text.into()),
        "" => Err("the name before `=` is empty".into()),
        _ if value.is_empty() => Err("nothing follows the name".into()),
        name => Ok(Named { name: Some(name.into()), value: value.into() }),
    }
}

pub fn python(text: &str) -> Result<Python, String> {
    let typed = named(text)?;
    Ok(Python { program: crate::input::python(&typed.value)?, typed })
}

pub fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.into(), value.into())),
        _ => Err("expected NAME=VALUE".into()),
    }
}

/// Parses a duration such as `20m`. A bare number is seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds
        .map_or_else(|| humantime::parse_duration(text).map_err(|error| error.to_string()), Ok)?;
    if time.is_zero() { Err("a deadline must be longer than nothing".into()) } else { Ok(time) }
}

/// Parses a number of bytes. K and M are powers of two, as in rccl-tests, with or without `B` or `iB`.
pub fn size(text: &str) -> Result<usize, String> {
    const LARGEST: usize = 256 << 20;
    let unit = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    let scale = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => return Err("expected a whole number with an optional K or M, such as 64K".into()),
    };
    let bytes = text[..text.len() - unit.len()]
        .parse::<usize>()
        .ok()
        .and_then(|count| count.checked_mul(scale));
    bytes
        .filter(|bytes| (1..=LARGEST).contains(bytes))
        .ok_or_else(|| "expected a size from 1 byte to 256M".into())
}

pub fn not_negative(text: &str) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or_else(|| "expected a number, 0 or more".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(
            ["8", "64K", "64 kb", "256MB", "1MiB"].map(|text| size(text).unwrap()),
            [8, 65536, 65536, 256 << 20, 1 << 20]
        );
        for bad in ["", "0", "257M", "1G", "1.5M", "-1", "M", "99999999999999999999K"] {
            assert!(size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_name_comes_before_the_first_equals_sign_unless_the_whole_is_a_path() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("O=3").to_string_lossy().into_owned();
        std::fs::create_dir(&path).unwrap();
        let missing = format!("{path}/missing");
        for (text, name, value) in [
            ("mine=lib.so", Some("mine"), "lib.so"),
            ("fix/streams=ref:tag", Some("fix/streams"), "ref:tag"),
            (&format!("this branch={path}"), Some("this branch"), &*path),
            (&path, None, &path),
            (&missing, None, &missing),
        ] {
            assert_eq!(named(text), Ok(Named { name: name.map(Into::into), value: value.into() }));
        }
        assert!(named("=lib.so").is_err() && named("mine=").is_err());
    }

    #[test]
    fn times_are_seconds_unless_they_say_otherwise() {
        assert_eq!(
            ["90", "0.5", "20m"].map(|text| time(text).unwrap().as_millis()),
            [90_000, 500, 1_200_000]
        );
        assert!(["0", "-1", "soon", "nan"].iter().all(|bad| time(bad).is_err()));
    }
}
