//! The arguments of one launch of one of HIP's own kernels.

use std::array;

use crate::{
    dispatch_packet::Dispatch,
    queue::{Ring, Stop},
};

/// One launch of one of HIP's kernels.
pub struct Launch<'a> {
    pub ring: &'a Ring,
    pub dispatch: &'a Dispatch,
    pub name: &'a str,
    /// The bytes of each explicit argument.
    pub arguments: Vec<Vec<u8>>,
}

impl Launch<'_> {
    pub fn sizes(&self) -> Vec<usize> {
        self.arguments.iter().map(Vec::len).collect()
    }

    /// Reads an argument that is an integer or an address.
    pub fn number(&self, index: usize) -> u64 {
        let [number] = self.vector(index);
        number
    }

    /// Reads an argument that is a vector of integers, such as a `ulong4`.
    pub fn vector<const LANES: usize>(&self, index: usize) -> [u64; LANES] {
        let (bytes, width) = (&self.arguments[index], self.arguments[index].len() / LANES);
        array::from_fn(|lane| {
            bytes[lane * width..][..width].iter().rfold(0, |high, &low| high << 8 | u64::from(low))
        })
    }

    pub fn unsupported(&self, variant: &str) -> Stop {
        Stop::Unsupported(format!("the kernel {} with {variant}", self.name))
    }

    pub fn unknown_arguments(&self) -> Stop {
        self.unsupported(&format!("arguments of {:?} bytes", self.sizes()))
    }
}
