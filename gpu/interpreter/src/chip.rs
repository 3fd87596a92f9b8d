//! The GPUs whose code can be run.

/// An instruction set. Later chips compare as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Chip {
    /// CDNA 2, as in the MI200 series.
    Gfx90a,
    /// CDNA 3, as in the MI300 series.
    Gfx942,
    /// CDNA 4, as in the MI350 series.
    Gfx950,
}
