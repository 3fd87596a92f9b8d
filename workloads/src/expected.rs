//! The host's model of what each collective computes, against which GPU results are checked.
//!
//! Test data consists of whole numbers and repeats with a short period, so the model holds only one
//! period of each buffer.

use streamgate_gpu::{Collective, CollectiveKind, DataType, ReduceOp};

/// One period of a buffer's contents, for each rank.
pub type Values = Vec<Vec<u64>>;

/// Each rank's output when `collective` runs on `inputs`, or `None` if an element would not be a
/// whole number. A value that overflows becomes `u64::MAX`, which no data type holds exactly.
pub fn outputs(collective: Collective, inputs: &Values) -> Option<Values> {
    match collective.kind {
        CollectiveKind::AllReduce => Some(vec![reduce(collective, inputs)?; inputs.len()]),
    }
}

/// Combines all ranks' inputs, element by element.
fn reduce(Collective { dtype, op, .. }: Collective, inputs: &Values) -> Option<Vec<u64>> {
    let ranks = inputs.len() as u64;
    let is_float = matches!(dtype, DataType::F16 | DataType::Bf16 | DataType::F32 | DataType::F64);
    let element = |index: usize| {
        let terms = inputs.iter().map(|input| input[index]);
        match op {
            ReduceOp::Sum => terms.reduce(u64::saturating_add),
            ReduceOp::Prod => terms.reduce(u64::saturating_mul),
            ReduceOp::Max => terms.max(),
            ReduceOp::Min => terms.min(),
            // An integer average is truncated.
            ReduceOp::Avg => {
                let sum = terms.reduce(u64::saturating_add)?;
                (!is_float || sum.is_multiple_of(ranks)).then_some(sum / ranks)
            }
        }
    };
    (0..inputs.first().map_or(0, Vec::len)).map(element).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_reduce_gives_every_rank_the_operators_result() {
        let inputs = vec![vec![2, 7], vec![4, 2]];
        let run = |dtype, op| outputs(Collective::all_reduce(dtype, op, 2), &inputs);
        let results = [[6, 9], [8, 14], [4, 7], [2, 2], [3, 4]];
        for (op, result) in ReduceOp::ALL.into_iter().zip(results) {
            assert_eq!(run(DataType::I32, op), Some(vec![result.to_vec(); 2]), "{op:?}");
        }
        assert_eq!(run(DataType::F32, ReduceOp::Avg), None);
    }
}
