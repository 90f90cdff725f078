//! How LCOV and gcov count a line.

/// The number beside a line that was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counts {
    /// How often it was read.
    #[default]
    Full,
    /// Always 1.
    Binary,
}

impl Counts {
    pub(super) fn of(self, reads: u32) -> u32 {
        if self == Self::Binary { reads.min(1) } else { reads }
    }
}
