//! The operators that a program makes with `ncclRedOpCreatePreMulSum`.

use streamgate_gpu::{
    DataType, ReduceOp,
    bindings::nccl::{ncclNumOps, ncclRedOp_t},
};

use crate::error::{Error, Result};

/// What a rank multiplies its input by.
#[derive(Clone, Copy)]
pub enum Factor {
    /// The bits of one element.
    Value(u64),
    /// The device address of one element, which is read when the kernel runs.
    Address(u64),
}

/// One communicator's operators. Their codes follow those of the built-in ones.
#[derive(Default)]
pub struct Operators(Vec<Option<(DataType, Factor)>>);

impl Operators {
    pub fn create(&mut self, dtype: DataType, factor: Factor) -> ncclRedOp_t {
        let free = self.0.iter().position(Option::is_none).unwrap_or_else(|| {
            self.0.push(None);
            self.0.len() - 1
        });
        self.0[free] = Some((dtype, factor));
        ncclNumOps + free as ncclRedOp_t
    }

    fn find(&self, code: ncclRedOp_t) -> Result<(usize, DataType, Factor)> {
        let index = code.wrapping_sub(ncclNumOps) as usize;
        let (dtype, factor) = self.0.get(index).copied().flatten().ok_or_else(|| {
            Error::InvalidArgument(format!("the communicator has no operator {code} of its own"))
        })?;
        Ok((index, dtype, factor))
    }

    pub fn destroy(&mut self, code: ncclRedOp_t) -> Result<()> {
        self.find(code).map(|(index, ..)| self.0[index] = None)
    }

    /// What a call on elements of `dtype` computes with the operator that has this code.
    pub fn resolve(
        &self,
        code: ncclRedOp_t,
        dtype: DataType,
    ) -> Result<(ReduceOp, Option<Factor>)> {
        if let Some(&built_in) = ReduceOp::ALL.get(code as usize) {
            return Ok((built_in, None));
        }
        match self.find(code)? {
            (_, own, factor) if own == dtype => Ok((ReduceOp::Sum, Some(factor))),
            (_, own, _) => Err(Error::InvalidArgument(format!(
                "the operator was made for {own}, and not for {dtype}"
            ))),
        }
    }
}
