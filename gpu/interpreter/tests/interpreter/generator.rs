//! Writes random C programs, whose results are defined and the same on any target.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

const INTEGERS: &[&str] = &["i8", "u8", "i16", "u16", "i32", "u32", "i32", "u32", "i64", "u64"];
const REALS: &[&str] = &["f16", "bf16", "f32", "f32", "f64"];
const VECTORS: &[&str] = &["u8x4", "i16x2", "u16x2", "f16x2", "f32x2", "u32x4"];
const VARIABLES: usize = 12;
/// The first variables start with the same value in every work-item, so that scalar code computes them.
const UNIFORM_VARIABLES: usize = 4;

// In these patterns `@` is an expression of the pattern's type, `T` is that type and `W` its width.
// `?` before a type's name is an expression of that type, `?c` is a condition, and `?n` a small number.
#[rustfmt::skip]
const INTEGER_PATTERNS: &[&str] = &[
    "@ + @", "@ - @", "@ * @", "@ * @ + @", "@ + @ + @", "@ / divisor_T(@)", "@ % divisor_T(@)", "@ / (?n + 1)",
    "@ & @", "@ | @", "@ ^ @", "~@", "-@", "@ & ~@", "@ & @ | @", "(@ ^ @) + @", "(u64)@ << (?u32 & W - 1)",
    "@ >> (?u32 & W - 1)", "((u64)@ << ?n % W) + @", "@ >> ?n % W & (1ul << ?n) - 1", "min_T(@, @)", "max_T(@, @)",
    "min_T(max_T(@, 3), 100)", "max_T(max_T(@, @), @)", "min_T(min_T(@, @), @)", "add_sat_T(@, @)", "sub_sat_T(@, @)",
    "overflows_T(@, @)", "__builtin_rotateleftW(@, @)", "__builtin_bitreverseW(@)", "__builtin_popcountl(@)",
    "__builtin_clzg((uW)@, W)", "__builtin_ctzg((uW)OPAQUE((u64)@), -1)", "__builtin_clrsb(?i32)", "__builtin_bswap32(@)",
    "__builtin_bswap64(@)", "__builtin_elementwise_abs((iW)(@ | 1))", "(__int128)@ * @ >> W", "(?u32 & 0xffffff) * (?u32 >> 8)",
    "(i64)(?i32 >> 8) * (?i32 >> 9) + @", "(u64)?u32 * ?u32 + ?u64", "(i64)?i32 * ?i32 + ?i64", "?c", "@ + ?c", "@ - ?c",
    "?u32 & 0xff00ff | ?u32 >> 8 & 0xff00 | ?u32 << 24", "table[?u32 % 8]", "((GLOBAL const T *)in)[?u32 % 16]",
    "TRUNCATE(T, ?f32, -1.0f, 0x1pWf / 2)", "TRUNCATE(T, ?f64, -1.0, 0x1pW / 2)", "TRUNCATE(i32, ?f32, -2e9f, 2e9f)",
    "TRUNCATE(i64, ?f64, -9e18, 9e18)", "TRUNCATE(i16, ?f16, -3e4f16, 3e4f16)", "?u8x4.z", "?i16x2.y", "?u32x4[?u32 % 4]",
];
#[rustfmt::skip]
const REAL_PATTERNS: &[&str] = &[
    "@ + @", "@ - @", "@ * @", "@ / @", "(T)(@ * @) + @", "-@", "__builtin_elementwise_abs(@)", "min_T(@, @)", "max_T(@, @)",
    "min_T(max_T(@, 0.0f), 1.0f)", "max_T(max_T(@, @), @)", "__builtin_elementwise_copysign(@, number_T(@))",
    "(f32)?i32", "(f32)?u32", "(f32)?u8", "?i16", "(f32)?i64", "(f32)?u64", "(f32)?f16", "(f32)?bf16", "(f32)?f64", "OPAQUE(?f32)",
    "?f16x2.y", "OPAQUE(?f32x2.y)", "fma_f32(?f16, ?f16, ?f32)", "__builtin_ldexpf(?f32, ?i8)",
];
#[rustfmt::skip]
const IEEE_PATTERNS: &[&str] = &[
    "fma_T(@, @, @)", "fma_T(-@, @, @)", "__builtin_elementwise_sqrt(@)", "__builtin_elementwise_floor(@)", "@ / @",
    "__builtin_elementwise_ceil(@)", "__builtin_elementwise_trunc(@)", "__builtin_elementwise_rint(@)",
    "__builtin_elementwise_round(@)", "?f64", "(f64)?i64", "(f64)?u64", "(f64)?i32", "(f64)?u32", "__builtin_ldexp(?f64, ?i16 >> 4)",
    "({ int power; f64 part = __builtin_frexp(?f64, &power); __builtin_isfinite(part) ? part + power : 0; })",
    "({ int power; f32 part = __builtin_frexpf(?f32, &power); __builtin_isfinite(part) ? part + power : 0; })",
];
const VECTOR_PATTERNS: &[&str] = &[
    "@ + @",
    "@ - @",
    "@ * @",
    "-@",
    "@ * @ + @",
    "({ T other = @; other.xy = other.yx; other; }) + @",
];
#[rustfmt::skip]
const INTEGER_VECTOR_PATTERNS: &[&str] = &[
    "@ << (@ & 7)", "@ >> (@ & 7)", "@ ^ @", "__builtin_elementwise_min(@, @)", "__builtin_elementwise_max(@, @)",
    "__builtin_elementwise_add_sat(@, @)", "__builtin_elementwise_sub_sat(@, @)",
];
#[rustfmt::skip]
const REAL_CONDITIONS: &[&str] = &[
    "__builtin_isnan(@)", "__builtin_isinf(@)", "__builtin_isnormal(@)", "__builtin_isfpclass(@, 0x1b4)",
    "!(@ < @)", "!(@ >= @)", "__builtin_islessgreater(@, @)", "__builtin_isunordered(@, @)",
];
const CONDITIONS: &[&str] = &["@ < @", "@ <= @", "@ > @", "@ >= @", "@ == @", "@ != @"];
/// `B` is a block of statements, and `L` a loop's counter.
#[rustfmt::skip]
const STATEMENTS: &[&str] = &[
    "if (?c) B", "if (?c) B else B", "if (?c && ?c || ?c) B", "for (u32 L = ?u32 % 4; L > 0; L--) B",
    "for (u32 L = 0; L < 3; L++) { B if (?c) break; if (?c) continue; hash += L; }",
    "switch (?u32 % 5) { case 0: B case 1: hash++; break; case 3: B }",
    "stack[?u32 % 4] = ?u64; hash += ((i16 *)stack)[?u32 % 16];", "((u8 *)stack)[?u32 % 32] = ?u8; hash += stack[?u32 % 4];",
    "lds[id][?u32 % 4] ^= ?u64; hash += ((LDS i8 *)lds[id])[?u32 % 32];",
    "((LDS u16 *)lds[id])[?u32 % 16] = ?u32 >> 16; hash += ((LDS u32 *)lds[id])[?u32 % 8];",
    "((GLOBAL u16 *)own)[?u32 % 16] = ?u32 >> 16; hash += ((GLOBAL i8 *)own)[?u32 % 32];",
    "hash += exchange(?c ? (void *)stack : ?c ? (void *)lds[id] : (void *)own, ?u32, ?u64);",
    "((GLOBAL u32x4 *)own)[?u32 % 2] = ?u32x4 + ((GLOBAL const u32x4 *)in)[id * 8 + ?u32 % 8]; *(LDS u32x4 *)lds[id] += ?u32x4;",
    "record = rebuild(record, ?u64); hash += record.other + record.words[1];", "hash += recurse(?u32 % 3, ?u32);",
    "hash += functions[?u32 % 2](?u64);", "wide[?u32 % 16] += ?u32; hash += wide[uniform1 % 16];",
    "wide[uniform0 % 16] = ?u32; hash += wide[?u32 % 16];",
    "__atomic_fetch_add(&totals[0], ?u64, __ATOMIC_RELAXED); __atomic_fetch_add((GLOBAL u32 *)&totals[1], ?u32, __ATOMIC_SEQ_CST);",
    "__atomic_fetch_max((GLOBAL i32 *)&totals[2], ?i32, __ATOMIC_RELAXED); __atomic_fetch_xor(&totals[3], ?u64, __ATOMIC_RELAXED);",
    "__atomic_fetch_min((GLOBAL i64 *)&totals[4], ?i64, __ATOMIC_RELAXED); __atomic_fetch_sub((GLOBAL u8 *)&totals[5] + id % 8, ?u8, __ATOMIC_RELAXED);",
    "__atomic_fetch_add((GLOBAL f32 *)&totals[6], ?u8, __ATOMIC_RELAXED); __atomic_fetch_add((GLOBAL f64 *)&totals[7], ?u16, __ATOMIC_RELAXED);",
    "hash += __atomic_fetch_or(&lds[id][1], ?u64, __ATOMIC_RELAXED); hash += __atomic_exchange_n(&own[1], ?u64, __ATOMIC_ACQ_REL);",
    "hash += __sync_val_compare_and_swap(&lds[id][2], ?c ? lds[id][2] : 0, ?u64); hash += __atomic_fetch_and(&own[2], ?u64, __ATOMIC_RELAXED);",
];

struct Generator {
    random: ChaCha8Rng,
    /// Each variable's type.
    variables: Vec<&'static str>,
    /// Whether the current expression uses only the variables that start uniform.
    is_uniform: bool,
}

impl Generator {
    fn pick(&mut self, lists: &[&[&'static str]]) -> &'static str {
        lists.concat().choose(&mut self.random).unwrap()
    }

    fn variable(&mut self) -> usize {
        self.random.random_range(0..if self.is_uniform { UNIFORM_VARIABLES } else { VARIABLES })
    }

    /// Replaces the placeholders of expressions in a pattern.
    fn expand(&mut self, pattern: &str, kind: &str, depth: u32) -> String {
        let width = kind.trim_start_matches(char::is_alphabetic);
        let pattern = pattern
            .replace("_T", &format!("_{kind}"))
            .replace('W', width)
            .replace('@', &format!("?{kind}"));
        let pattern = ["(T", " T "]
            .iter()
            .fold(pattern, |text, own| text.replace(own, &own.replace('T', kind)));
        let mut pieces = pattern.split('?');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (name, rest) =
                piece.split_at(piece.find(|c: char| !c.is_alphanumeric()).unwrap_or(piece.len()));
            text += &match name {
                "" => "?".into(),
                "n" => self.random.random_range(0..33).to_string(),
                "c" => self.condition(depth),
                _ => self.expression(name, depth),
            };
            text += rest;
        }
        text
    }

    fn condition(&mut self, depth: u32) -> String {
        let kind = self.pick(&[INTEGERS, REALS]);
        let pattern =
            self.pick(&[CONDITIONS, if REALS.contains(&kind) { REAL_CONDITIONS } else { &[] }]);
        format!("!!({})", self.expand(pattern, kind, depth.saturating_sub(1)))
    }

    fn leaf(&mut self, kind: &str) -> String {
        if self.random.random_bool(0.12) {
            let small = self.random.random_range(-17..66);
            return match self.random.random_range(0..3) {
                _ if VECTORS.contains(&kind) => {
                    format!("(({kind})({}){small})", kind.split('x').next().unwrap())
                }
                0 => format!("(({kind}){small})"),
                1 if REALS.contains(&kind) => {
                    format!("(({kind}){})", self.pick(&[&["0.5f", "-2.0f", "1.0f", "0.1f"]]))
                }
                _ => format!("from_bits_{kind}({:#x}ul)", self.random.random::<u64>()),
            };
        }
        let same = (0..4).map(|_| self.variable()).collect::<Vec<_>>();
        match same.iter().find(|&&index| self.variables[index] == kind) {
            Some(index) => format!("v{index}"),
            None if REALS.contains(&kind) && self.random.random() => {
                format!(
                    "(({kind})OPAQUE((i16)bits_{}(v{}) * 0x1p-7f))",
                    self.variables[same[0]], same[0]
                )
            }
            None => format!("from_bits_{kind}(bits_{}(v{}))", self.variables[same[0]], same[0]),
        }
    }

    fn expression(&mut self, kind: &str, depth: u32) -> String {
        if depth == 0 || self.random.random_bool(0.15) {
            return self.leaf(kind);
        }
        let pattern = match kind {
            _ if self.random.random_bool(0.06) => "?c ? @ : @",
            "bf16" => self.pick(&[REAL_PATTERNS]),
            "f16x2" | "f32x2" => {
                self.pick(&[VECTOR_PATTERNS, &["__builtin_elementwise_fma(@, @, @)"]])
            }
            _ if VECTORS.contains(&kind) => self.pick(&[VECTOR_PATTERNS, INTEGER_VECTOR_PATTERNS]),
            _ if REALS.contains(&kind) => self.pick(&[REAL_PATTERNS, IEEE_PATTERNS]),
            _ => self.pick(&[INTEGER_PATTERNS]),
        };
        format!("(({kind})({}))", self.expand(pattern, kind, depth - 1))
    }

    fn statement(&mut self, nesting: u32) -> String {
        self.is_uniform = self.random.random_bool(0.3);
        if nesting == 2 || self.random.random_bool(0.6) {
            let index = self.variable();
            let kind = self.variables[index];
            // The value is hashed and a fresh input mixed in, so that no result is lost or stays zero.
            let refresh = format!(
                "v{index} = from_bits_{kind}(bits_{kind}(v{index}) ^ uniform2 >> {index});"
            );
            let value = self.expression(kind, 2);
            let refresh = if self.random.random() { &*refresh } else { "" };
            return format!(
                "v{index} = {value}; hash = (hash ^ hash >> 7) + bits_{kind}(v{index}); {refresh}\n"
            );
        }
        let pattern =
            self.pick(&[STATEMENTS, &STATEMENTS[..6]]).replace("32 L", "32 #").replace(" L", " #");
        let text = self.expand(&pattern, "u32", 1).replace('#', &format!("round{nesting}"));
        let mut pieces = text.split(" B");
        let mut whole = pieces.next().unwrap().to_owned();
        for piece in pieces {
            whole += &format!(
                " {{\n{}{}}}{piece}",
                self.statement(nesting + 1),
                self.statement(nesting + 1)
            );
        }
        whole + "\n"
    }
}

/// The C of a kernel that is called `program` and the seed. It needs `prelude.h`.
pub fn program(seed: u64) -> String {
    let mut generator = Generator {
        random: ChaCha8Rng::seed_from_u64(seed),
        variables: Vec::new(),
        is_uniform: false,
    };
    let mut body = String::new();
    for index in 0..VARIABLES {
        let kind = generator.pick(&[INTEGERS, REALS, REALS, VECTORS]);
        let bits = match index {
            ..UNIFORM_VARIABLES => format!("uniform{} >> {index}", index % 3),
            _ => format!("in[id * INPUTS + {index}]"),
        };
        body += &format!("{kind} v{index} = from_bits_{kind}({bits});\n");
        generator.variables.push(kind);
    }
    body.extend((0..10).map(|_| generator.statement(0)));
    for (index, kind) in generator.variables.iter().enumerate() {
        body += &format!("own[{}] = bits_{kind}(v{index});\n", 8 + index);
    }
    format!(
        "INLINE void program{seed}_body(u32 id, GLOBAL const u64 *in, GLOBAL u64 *out, u64 uniform0, u64 uniform1, u64 uniform2) {{
GLOBAL u64 *totals = out, *own = out + TOTALS + id * OUTPUTS;
u64 hash = 0, stack[4] = {{id, uniform0, 2, 3}};
u32x16 wide = id;
struct record record = {{.wide = uniform1, .half = id}};
for (int word = 0; word < 4; word++) lds[id][word] = in[id * INPUTS + 12 + word];
{body}own[4] = hash, own[5] = stack[0] ^ stack[1] ^ stack[2] ^ stack[3], own[6] = lds[id][0] + lds[id][1] + lds[id][2] + lds[id][3];
}}
KERNEL(program{seed})
"
    )
}
