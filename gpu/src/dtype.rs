//! The element types of a collective.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};

/// An element type. The discriminants are `ncclDataType_t`'s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs)]
pub enum DataType {
    I8,
    U8,
    I32,
    U32,
    I64,
    U64,
    F16,
    #[default]
    F32,
    F64,
    Bf16,
    E4m3,
    E5m2,
}

impl DataType {
    /// The types that every release of RCCL and NCCL has, in the order of their codes.
    pub const ALL: [Self; 10] = {
        use DataType::*;
        [I8, U8, I32, U32, I64, U64, F16, F32, F64, Bf16]
    };

    /// The 8-bit floats of later releases. Their codes follow those of [`Self::ALL`].
    pub const FP8: [Self; 2] = [Self::E4m3, Self::E5m2];

    /// Whether the type has a fractional part.
    pub fn is_float(self) -> bool {
        self as u32 >= Self::F16 as u32
    }

    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::E4m3 | Self::E5m2 => 1,
            Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The limit up to which every whole number is exact, both in this type and in `f64`.
    pub fn exact_up_to(self) -> u64 {
        match self {
            Self::I8 => i8::MAX as u64,
            Self::U8 => u8::MAX.into(),
            Self::I32 => i32::MAX as u64,
            Self::U32 => u32::MAX.into(),
            Self::E4m3 => 16,
            Self::E5m2 => 8,
            Self::F16 => 1 << f16::MANTISSA_DIGITS,
            Self::Bf16 => 1 << bf16::MANTISSA_DIGITS,
            Self::F32 => 1 << f32::MANTISSA_DIGITS,
            Self::I64 | Self::U64 | Self::F64 => 1 << f64::MANTISSA_DIGITS,
        }
    }

    /// The bits of a whole number. `None` for the 8-bit floats, whose bias differs between GPUs.
    pub(crate) fn encode(self, number: u8) -> Option<u64> {
        Some(match self {
            Self::E4m3 | Self::E5m2 => return None,
            Self::F16 => f16::from(number).to_bits().into(),
            Self::Bf16 => bf16::from(number).to_bits().into(),
            Self::F32 => f32::from(number).to_bits().into(),
            Self::F64 => f64::from(number).to_bits(),
            Self::I8 | Self::U8 | Self::I32 | Self::U32 | Self::I64 | Self::U64 => number.into(),
        })
    }

    /// Decodes one element, which must be exactly [`Self::bytes`] bytes long.
    pub fn decode(self, element: &[u8]) -> f64 {
        let mut wide = [0; 8];
        wide[..self.bytes()].copy_from_slice(element);
        let bits = u64::from_le_bytes(wide);
        match self {
            Self::I8 => (bits as i8).into(),
            Self::I32 => (bits as i32).into(),
            Self::I64 => bits as i64 as f64,
            Self::U8 | Self::U32 | Self::U64 => bits as f64,
            // Moved into an f16, the bits of an E4M3 are right but for its smaller exponent bias.
            Self::E4m3 if bits & 0x7f == 0x7f => f64::NAN,
            Self::E4m3 => {
                f64::from(f16::from_bits(((bits & 0x80) << 8 | (bits & 0x7f) << 7) as u16)) * 256.0
            }
            Self::E5m2 => f16::from_bits((bits << 8) as u16).into(),
            Self::F16 => f16::from_bits(bits as u16).into(),
            Self::Bf16 => bf16::from_bits(bits as u16).into(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            Self::F64 => f64::from_bits(bits),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use streamgate_kernels::args::*;

    use super::*;
    use crate::bindings::nccl::*;

    #[test]
    fn the_8_bit_floats_decode_as_the_ocp_specification_lists_them() {
        let decode = |dtype: DataType, bytes: [u8; 4]| bytes.map(|byte| dtype.decode(&[byte]));
        assert_eq!(
            decode(DataType::E4m3, [0x38, 0x7e, 0x01, 0xc4]),
            [1.0, 448.0, 1.0 / 512.0, -3.0]
        );
        assert_eq!(
            decode(DataType::E5m2, [0x3c, 0x7b, 0x04, 0xc2]),
            [1.0, 57344.0, 1.0 / 16384.0, -3.0]
        );
        assert!(DataType::E4m3.decode(&[0xff]).is_nan());
    }

    #[test]
    fn codes_agree_with_nccl_and_the_kernels() {
        let ours = DataType::ALL.map(|dtype| dtype as u32);
        let kernels =
            [SG_I8, SG_U8, SG_I32, SG_U32, SG_I64, SG_U64, SG_F16, SG_F32, SG_F64, SG_BF16];
        assert_eq!(ours, kernels);
        assert_eq!(ours[..6], [ncclInt8, ncclUint8, ncclInt32, ncclUint32, ncclInt64, ncclUint64]);
        assert_eq!(ours[6..], [ncclFloat16, ncclFloat32, ncclFloat64, ncclBfloat16]);
        assert_eq!(DataType::FP8.map(|dtype| dtype as u32), [ncclFloat8e4m3, ncclFloat8e5m2]);
        assert_eq!([SG_E4M3, SG_E5M2], [ncclFloat8e4m3, ncclFloat8e5m2]);
        assert_eq!(
            [SG_SUM, SG_PROD, SG_MAX, SG_MIN, SG_AVG],
            [ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg]
        );
    }
}
