//! Reads the fields of an instruction's words.

pub trait Fields: Copy {
    /// The bits from `high` down to `low`, as the ISA's manuals number them.
    fn bits(self, high: u32, low: u32) -> u32;

    fn bit(self, index: u32) -> bool {
        self.bits(index, index) == 1
    }

    fn signed_bits(self, high: u32, low: u32) -> i32 {
        let unused = 31 - (high - low);
        (self.bits(high, low) << unused) as i32 >> unused
    }
}

impl Fields for u32 {
    fn bits(self, high: u32, low: u32) -> u32 {
        self << (31 - high) >> (31 - high + low)
    }
}
