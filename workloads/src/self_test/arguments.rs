//! The self-test for kernel arguments. It runs each compute kernel with arguments that all differ,
//! so that a misplaced field changes the result. All values are exact in `f32`.

use streamgate_gpu::{
    Buffer, DataType, Epilogue, Kernel, Kernels, Matmul, Result, Runtime, Stream,
};

use super::outcome::Outcome;

const ROWS: usize = 35;
const COLUMNS: usize = 37;
const INNER: usize = 5;
/// The elements in each array. They need more than one block, and do not fill the last one.
const COUNT: usize = ROWS * COLUMNS;

fn pattern(seed: u32) -> Vec<f64> {
    let period: Vec<_> = Kernels::pattern(seed).map(|value| value as f64).collect();
    period.into_iter().cycle().take(COUNT).collect()
}

pub fn check(runtime: Runtime, kernels: &Kernels) -> Result<Outcome> {
    let stream = Stream::create(runtime)?;
    let filled = |dtype, seed| -> Result<Buffer> {
        let array = Buffer::zeroed(runtime, dtype, COUNT)?;
        kernels.fill(&array, seed, &stream).map(|()| array)
    };
    let floats = |seed| filled(DataType::F32, seed);
    let [a, b, c] = [1, 2, 3].map(pattern);
    let (left, right, third, bytes) =
        (floats(1)?, floats(2)?, floats(3)?, filled(DataType::U8, 2)?);
    let (sum, scaled, weights, velocity, product) =
        (floats(1)?, floats(1)?, floats(1)?, floats(2)?, floats(4)?);

    kernels.add(&bytes, &sum, &stream)?;
    kernels.scale(&scaled, 3.0, 0.5, &stream)?;
    kernels.sgd([&weights, &velocity, &third], 0.25, 0.5, &stream)?;
    let matmul = Matmul {
        left: (&left, 11, 2),
        right: (&right, 3, 17),
        out: &product,
        rows: 0..ROWS,
        columns: COLUMNS,
        inner: INNER,
        epilogue: Epilogue::SoftsignBackward(&third),
    };
    kernels.matmul(&matmul, &stream)?;

    let dot = |i: usize| -> f64 {
        (0..INNER).map(|k| a[i / COLUMNS * 11 + k * 2] * b[k * 3 + i % COLUMNS * 17]).sum()
    };
    type Element<'a> = &'a dyn Fn(usize) -> f64;
    let expected: [(Kernel, &Buffer, Element<'_>); 5] = [
        (Kernel::Fill, &right, &|i| b[i]),
        (Kernel::Add, &sum, &|i| a[i] + b[i]),
        (Kernel::Scale, &scaled, &|i| a[i] * 3.0 + 0.5),
        (Kernel::Sgd, &weights, &|i| a[i] - 0.25 * (b[i] * 0.5 + c[i])),
        (Kernel::Matmul, &product, &|i| dot(i) * (1.0 - c[i]).powi(2)),
    ];
    for (kernel, array, right) in expected {
        let bytes = array.download(&stream)?;
        let found = bytes.chunks(size_of::<f32>()).map(|element| DataType::F32.decode(element));
        if let Some((index, found)) =
            found.enumerate().find(|&(index, found)| found != right(index))
        {
            return Ok(Err(format!(
                "{} wrote {found} to element {index}, and not {}: its arguments do not reach it as the host laid them out",
                kernel.name(),
                right(index)
            )));
        }
    }
    Ok(Ok("each computing kernel got its arguments, and computed what the host does".into()))
}
