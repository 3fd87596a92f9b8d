//! The network's size and starting data, shared by the GPU run and the host's reference.

use serde::{Deserialize, Serialize};

pub(super) const LAYERS: usize = 2;
/// The number of training steps. The first warms the libraries up and is not traced.
pub(super) const STEPS: usize = 4;
pub(super) const RATE: f32 = 0.01;
pub(super) const MOMENTUM: f32 = 0.9;
/// Inputs are uploaded as values from 0 to 255, and brought to -1 to 1 on the GPU.
pub(super) const INPUT_FACTOR: f32 = 2.0 / 255.0;
pub(super) const INPUT_OFFSET: f32 = -1.0;

/// The size of an input batch. It is the smallest copy that was seen to use a copy engine, and so
/// to have no queue.
const INPUT_BYTES: usize = 64 << 10;

/// The sizes that a user may choose.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// The number of rows and of columns of each layer.
    pub width: usize,
    /// The most gradient bytes in one all-reduce. A bucket is whole rows, and at least one.
    pub bucket_bytes: usize,
}

impl Shape {
    /// The default size on GPUs, from Kineto's pull request on trace rows. It makes 16 all-reduces
    /// in each step.
    pub const FULL: Self = Self { width: 4096, bucket_bytes: 8 << 20 };
    /// A size that a CPU can simulate, which also makes 16 all-reduces in each step.
    pub const SMALL: Self = Self { width: 256, bucket_bytes: 32 << 10 };

    /// The gradient bytes that each rank reduces in a whole run.
    pub fn reduced_bytes(self) -> u64 {
        (STEPS * LAYERS * self.width * self.width * size_of::<f32>()) as u64
    }

    /// The number of samples for each rank in each step.
    pub(super) fn batch(self) -> usize {
        INPUT_BYTES.div_ceil(self.width * size_of::<f32>())
    }

    pub(super) fn rows_per_bucket(self) -> usize {
        (self.bucket_bytes / (self.width * size_of::<f32>())).clamp(1, self.width)
    }

    /// A layer's initial weights, row-major, with one row for each output.
    pub(super) fn initial_weights(self, layer: usize) -> Vec<f32> {
        let bound = (3.0 / self.width as f32).sqrt();
        bytes(layer as u64, self.width * self.width)
            .map(|byte| (byte * INPUT_FACTOR + INPUT_OFFSET) * bound)
            .collect()
    }

    /// The input batch of one rank and step, before it is scaled on the GPU.
    pub(super) fn raw_input(self, rank: u32, step: usize) -> Vec<f32> {
        bytes((LAYERS + rank as usize * STEPS + step) as u64, self.batch() * self.width).collect()
    }

    /// The learning rate, scaled for gradients that are summed over all samples of all ranks.
    pub(super) fn rate(self, ranks: u32) -> f32 {
        RATE / (self.batch() * ranks as usize) as f32
    }
}

/// Whole numbers from 0 to 255 that depend on the seed alone, from SplitMix64's mixing function.
fn bytes(seed: u64, count: usize) -> impl Iterator<Item = f32> {
    (0..count as u64).map(move |index| {
        let mixed = ((seed << 40) + index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mixed = (mixed ^ (mixed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        f32::from(((mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb) >> 56) as u8)
    })
}
