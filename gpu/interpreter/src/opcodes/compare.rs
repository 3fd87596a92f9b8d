//! Vector comparisons. Each also has a form `v_cmpx`, which writes the execution mask.

use super::vector::{Form, VectorOp, half};
use crate::math::float::{is_in_class, power_of_two};

/// Makes a table of one type's comparisons, whose opcodes start at `$first`.
macro_rules! comparisons {
    ($first:literal, $suffix:literal, $type:ident, $a:ident, $b:ident, $($index:literal $name:literal $test:expr,)*) => {{
        const TESTS: &[super::vector::Computation] = &[$(computation!(($a: $type, $b: $type) -> bool = {
            let _ = ($a, $b);
            $test
        })),*];
        &[$(
            VectorOp::new($first + $index, concat!("v_cmp_", $name, $suffix), TESTS[$index]),
            VectorOp::new($first + 16 + $index, concat!("v_cmpx_", $name, $suffix), TESTS[$index])
                .form(Form::WritesExec),
        )*]
    }};
}

macro_rules! integers {
    ($first:literal, $suffix:literal, $type:ident) => {
        comparisons! { $first, $suffix, $type, a, b,
            0 "f" false, 1 "lt" a < b, 2 "eq" a == b, 3 "le" a <= b,
            4 "gt" a > b, 5 "ne" a != b, 6 "ge" a >= b, 7 "t" true,
        }
    };
}

macro_rules! floats {
    ($first:literal, $suffix:literal, $type:ident) => {
        comparisons! { $first, $suffix, $type, a, b,
            0 "f" false, 1 "lt" a < b, 2 "eq" a == b, 3 "le" a <= b,
            4 "gt" a > b, 5 "lg" (a < b) | (a > b), 6 "ge" a >= b, 7 "o" !(a.is_nan() | b.is_nan()),
            8 "u" a.is_nan() | b.is_nan(), 9 "nge" !a.ge(&b), 10 "nlg" !((a < b) | (a > b)), 11 "ngt" !a.gt(&b),
            12 "nle" !a.le(&b), 13 "neq" a != b, 14 "nlt" !a.lt(&b), 15 "tru" true,
        }
    };
}

#[inline(always)]
fn single_class(value: f32, least_exponent: i32, classes: u32) -> bool {
    is_in_class(value.into(), value.to_bits() & 1 << 22 != 0, power_of_two(least_exponent), classes)
}

#[inline(always)]
fn double_class(value: f64, classes: u32) -> bool {
    is_in_class(value, value.to_bits() & 1 << 51 != 0, f64::MIN_POSITIVE, classes)
}

pub static TABLES: &[&[VectorOp]] = &[
    integers!(192, "_i32", i32),
    integers!(200, "_u32", u32),
    integers!(224, "_i64", i64),
    integers!(232, "_u64", u64),
    integers!(160, "_i16", i16),
    integers!(168, "_u16", u16),
    floats!(64, "_f32", f32),
    floats!(96, "_f64", f64),
    floats!(32, "_f16", half),
    vector_table! {
        16, v_cmp_class_f32(a: f32, b: u32) -> bool = single_class(a, -126, b);
        17, v_cmpx_class_f32(a: f32, b: u32) -> bool = single_class(a, -126, b), form(Form::WritesExec);
        18, v_cmp_class_f64(a: f64, b: u32) -> bool = double_class(a, b);
        19, v_cmpx_class_f64(a: f64, b: u32) -> bool = double_class(a, b), form(Form::WritesExec);
        20, v_cmp_class_f16(a: half, b: u32) -> bool = single_class(a, -14, b);
        21, v_cmpx_class_f16(a: half, b: u32) -> bool = single_class(a, -14, b), form(Form::WritesExec);
    },
];
