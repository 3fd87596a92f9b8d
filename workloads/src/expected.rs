//! The host's model of what each array holds, against which GPU results are checked.
//!
//! Test data repeats with a short period, so the model holds one period for each stretch of an
//! array. No value is negative, which lets one relative tolerance cover all rounding.

use std::ops::Range;

use streamgate_gpu::{Collective, CollectiveKind, DataType, ReduceOp};

/// Consecutive elements that repeat `period`.
#[derive(Clone, Debug)]
struct Stretch {
    length: usize,
    period: Vec<f64>,
}

/// One rank's array.
#[derive(Clone, Debug, Default)]
struct Contents(Vec<Stretch>);

/// What one array holds on every rank.
#[derive(Clone, Debug)]
pub struct Values {
    ranks: Vec<Contents>,
    /// The relative error that a right result may have.
    tolerance: f64,
    /// Whether an average may have left fractions.
    has_fractions: bool,
}

impl Contents {
    fn length(&self) -> usize {
        self.0.iter().map(|stretch| stretch.length).sum()
    }

    fn slice(&self, range: Range<usize>) -> Self {
        let mut start = 0;
        let part = |Stretch { length, period }: &Stretch| {
            let (skipped, end) =
                (range.start.saturating_sub(start), range.end.saturating_sub(start));
            start += length;
            let length = end.min(*length).checked_sub(skipped).filter(|&length| length > 0)?;
            let (before, after) = period.split_at(skipped % period.len());
            Some(Stretch { length, period: [after, before].concat() })
        };
        Self(self.0.iter().filter_map(part).collect())
    }

    fn joined(parts: impl IntoIterator<Item = Self>) -> Self {
        Self(parts.into_iter().flat_map(|part| part.0).collect())
    }

    /// This array with `part` written over it, from element `first` on.
    fn with(&self, first: usize, part: Self) -> Self {
        let rest = self.slice(first + part.length()..self.length());
        Self::joined([self.slice(0..first), part, rest])
    }

    /// Combines two arrays of one length, element by element.
    fn zip(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        let (mut start, mut combined) = (0, Vec::new());
        for ours in &self.0 {
            let mut offset = 0;
            for Stretch { length, period } in other.slice(start..start + ours.length).0 {
                let pairs = ours.period.iter().cycle().skip(offset % period.len()).zip(period);
                combined
                    .push(Stretch { length, period: pairs.map(|(&a, b)| combine(a, b)).collect() });
                offset += length;
            }
            start += ours.length;
        }
        Self(combined)
    }

    fn values(&mut self) -> impl Iterator<Item = &mut f64> {
        self.0.iter_mut().flat_map(|stretch| &mut stretch.period)
    }

    fn largest(&self) -> f64 {
        self.0.iter().flat_map(|stretch| &stretch.period).copied().fold(0.0, f64::max)
    }
}

impl Values {
    /// An array of `length` elements that repeats `period(rank)` on each rank.
    pub fn repeating(ranks: u32, length: usize, period: impl Fn(u32) -> Vec<f64>) -> Self {
        let contents = |rank| Contents(vec![Stretch { length, period: period(rank) }]);
        Self { ranks: (0..ranks).map(contents).collect(), tolerance: 0.0, has_fractions: false }
    }

    pub fn largest(&self) -> f64 {
        self.ranks.iter().map(Contents::largest).fold(0.0, f64::max)
    }

    /// Why an array of `dtype` with these values could not be checked, if it could not.
    pub fn reason_not_to_check(&self, dtype: DataType) -> Option<String> {
        let largest = self.largest();
        if largest > dtype.exact_up_to() as f64 {
            Some(format!("reaches {largest}, which {dtype} does not hold exactly"))
        } else if self.has_fractions && !dtype.is_float() {
            Some(format!("gets the fractions of an average, which {dtype} does not hold"))
        } else {
            (self.tolerance > 0.5)
                .then(|| format!("is rounded so often that {dtype} may lose half of it"))
        }
    }

    /// The result of adding `terms` to this array of `dtype`.
    pub fn plus(&self, terms: &Self, dtype: DataType) -> Self {
        let sums =
            self.ranks.iter().zip(&terms.ranks).map(|(ours, terms)| ours.zip(terms, |a, b| a + b));
        let has_fractions = self.has_fractions || terms.has_fractions;
        let rounding = if has_fractions { rounding(dtype, 1) } else { 0.0 };
        Self {
            ranks: sums.collect(),
            tolerance: self.tolerance.max(terms.tolerance) + rounding,
            has_fractions,
        }
    }

    /// What this array holds once `collective` has read `input` and written it. A send stands for
    /// a send to the rank that is `root` ahead, with a receive from the rank as far behind. Each of
    /// `teams` lists the ranks of one communicator, in that communicator's order.
    ///
    /// Fails with the largest partial result of an average or a product, if the type does not hold it.
    pub fn after(
        &self,
        collective: Collective,
        input: &Self,
        teams: &[Vec<u32>],
        is_in_place: bool,
    ) -> Result<Self, f64> {
        let Collective { kind, dtype, op, count, root, factor, .. } = collective;
        let (size, root) = (teams[0].len(), root as usize);
        let mut result = Self {
            ranks: self.ranks.clone(),
            tolerance: input.tolerance,
            has_fractions: input.has_fractions,
        };
        let part =
            |contents: &Contents, place: usize| contents.slice(place * count..(place + 1) * count);
        for team in teams {
            let inputs: Vec<_> = team.iter().map(|&rank| &input.ranks[rank as usize]).collect();
            let mut reduced =
                if reduces(kind) { reduce(&inputs, dtype, op)? } else { Contents::default() };
            reduced.values().for_each(|value| *value *= f64::from(factor.unwrap_or(1)));
            for (place, &rank) in team.iter().enumerate() {
                let output = &mut result.ranks[rank as usize];
                *output = match kind {
                    CollectiveKind::Reduce if place != root => continue,
                    CollectiveKind::AllReduce | CollectiveKind::Reduce => reduced.clone(),
                    CollectiveKind::ReduceScatter => {
                        output.with(usize::from(is_in_place) * place * count, part(&reduced, place))
                    }
                    CollectiveKind::AllGather => Contents::joined(
                        (0..size).map(|peer| part(inputs[peer], usize::from(is_in_place) * peer)),
                    ),
                    CollectiveKind::AllToAll => {
                        Contents::joined(inputs.iter().map(|input| part(input, place)))
                    }
                    CollectiveKind::Broadcast => inputs[root].clone(),
                    CollectiveKind::Send | CollectiveKind::Recv => {
                        inputs[(place + size - root) % size].clone()
                    }
                };
            }
        }
        if reduces(kind) {
            // A library scales each term of an average first, which is exact for a power of two.
            let averages = op == ReduceOp::Avg && dtype.is_float();
            if input.has_fractions || averages && !size.is_power_of_two() {
                let terms = if op == ReduceOp::Prod { size as f64 } else { 1.0 };
                result.tolerance = input.tolerance * terms + rounding(dtype, size + 1);
            }
            result.has_fractions |= averages;
        }
        // The ranks other than a reduce's root keep what they had.
        if kind == CollectiveKind::Reduce {
            result.tolerance = result.tolerance.max(self.tolerance);
            result.has_fractions |= self.has_fractions;
        }
        Ok(result)
    }

    /// Compares a rank's array with the model. Returns how many elements are wrong, and describes
    /// the first.
    pub fn compare(&self, rank: u32, dtype: DataType, mut bytes: &[u8]) -> Option<(usize, String)> {
        let (width, mut start, mut count, mut first) = (dtype.bytes(), 0, 0, None);
        for Stretch { length, period } in &self.ranks[rank as usize].0 {
            let own;
            (own, bytes) = bytes.split_at(length * width);
            let found = own.chunks(width).map(|element| dtype.decode(element));
            let pairs = || found.clone().zip(period.iter().cycle()).enumerate();
            let is_right = |found: f64, right: f64| (found - right).abs() <= right * self.tolerance;
            // If the first period is right and the bytes repeat, nothing more need be decoded.
            let shift = (period.len() * width).min(own.len());
            if own[shift..] != own[..own.len() - shift]
                || pairs().take(period.len()).any(|(_, (found, &right))| !is_right(found, right))
            {
                for (index, (found, right)) in
                    pairs().filter(|&(_, (found, &right))| !is_right(found, right))
                {
                    first.get_or_insert_with(|| {
                        format!("element {} is {found}, and should be {right}", start + index)
                    });
                    count += 1;
                }
            }
            start += length;
        }
        Some((count, first?))
    }
}

/// Whether a collective of this kind has an operator.
pub fn reduces(kind: CollectiveKind) -> bool {
    matches!(
        kind,
        CollectiveKind::AllReduce | CollectiveKind::ReduceScatter | CollectiveKind::Reduce
    )
}

/// The relative error that this many roundings to `dtype` can cause.
fn rounding(dtype: DataType, times: usize) -> f64 {
    times as f64 / dtype.exact_up_to() as f64
}

/// Combines all ranks' inputs, element by element.
fn reduce(inputs: &[&Contents], dtype: DataType, op: ReduceOp) -> Result<Contents, f64> {
    let combine: fn(f64, f64) -> f64 = match op {
        ReduceOp::Sum | ReduceOp::Avg => |a, b| a + b,
        ReduceOp::Prod => |a, b| a * b,
        ReduceOp::Max => f64::max,
        ReduceOp::Min => f64::min,
    };
    let mut total =
        inputs[1..].iter().fold(inputs[0].clone(), |total, next| total.zip(next, combine));
    // A zero factor can come last, after the other factors have overflowed.
    if op == ReduceOp::Prod {
        let partial = inputs[1..]
            .iter()
            .fold(inputs[0].clone(), |total, next| total.zip(next, |a, b| a.max(1.0) * b.max(1.0)));
        if total.largest() <= dtype.exact_up_to() as f64
            && partial.largest() > dtype.exact_up_to() as f64
        {
            return Err(partial.largest());
        }
    }
    if op == ReduceOp::Avg {
        if total.largest() > dtype.exact_up_to() as f64 {
            return Err(total.largest());
        }
        for value in total.values() {
            let mean = *value / inputs.len() as f64;
            *value = if dtype.is_float() { mean } else { mean.trunc() };
        }
    }
    Ok(total)
}

#[cfg(test)]
mod tests {
    use CollectiveKind::*;

    use super::*;

    /// Arrays of `length` elements that repeat 1, 2, 3 on rank 0, and 4, 6, 8 on rank 1.
    fn inputs(length: usize) -> Values {
        Values::repeating(2, length, |rank| {
            [[1.0, 2.0, 3.0], [4.0, 6.0, 8.0]][rank as usize].into()
        })
    }

    fn elements(values: &Values) -> String {
        let digits = |contents: &Contents| {
            let all = contents.0.iter().flat_map(|one| one.period.iter().cycle().take(one.length));
            all.map(f64::to_string).collect::<Vec<_>>().join(" ")
        };
        values.ranks.iter().map(digits).collect::<Vec<_>>().join(" | ")
    }

    /// The result of a collective with a count of 2 and a root of 1, on ranks in the order of `team`.
    fn result(kind: CollectiveKind, op: ReduceOp, team: [u32; 2], is_in_place: bool) -> String {
        let collective = Collective::new(kind, DataType::I32, op, 2, 1);
        let [read, written] = collective.buffer_lengths(2);
        let input = inputs(if is_in_place { read.max(written) } else { read });
        let output = if is_in_place {
            input.clone()
        } else {
            Values::repeating(2, written, |_| vec![0.0; 3])
        };
        elements(&output.after(collective, &input, &[team.into()], is_in_place).unwrap())
    }

    #[test]
    fn each_collective_gives_what_nccls_guide_draws() {
        for (kind, is_in_place, right) in [
            (AllReduce, false, "5 8 | 5 8"),
            (AllGather, false, "1 2 4 6 | 1 2 4 6"),
            (AllGather, true, "1 2 8 4 | 1 2 8 4"),
            (ReduceScatter, false, "5 8 | 11 5"),
            (ReduceScatter, true, "5 8 3 1 | 4 6 11 5"),
            (Broadcast, false, "4 6 | 4 6"),
            (Reduce, false, "0 0 | 5 8"),
            (AllToAll, false, "1 2 4 6 | 3 1 8 4"),
            (Send, false, "4 6 | 1 2"),
        ] {
            assert_eq!(result(kind, ReduceOp::Sum, [0, 1], is_in_place), right, "{kind:?}");
        }
        assert_eq!(result(AllGather, ReduceOp::Sum, [1, 0], false), "4 6 1 2 | 4 6 1 2");
        let roots = ReduceOp::ALL.map(|op| result(Reduce, op, [0, 1], false)[6..].to_owned());
        assert_eq!(roots, ["5 8", "4 12", "4 6", "1 2", "2 4"]);
    }

    #[test]
    fn a_factor_multiplies_the_sum() {
        let mut collective = Collective::all_reduce(DataType::I32, ReduceOp::Sum, 2);
        collective.factor = Some(2);
        let doubled = inputs(2).after(collective, &inputs(2), &[vec![0, 1]], false);
        assert_eq!(elements(&doubled.unwrap()), "10 16 | 10 16");
    }

    #[test]
    fn a_product_is_refused_if_it_overflows_before_its_zero_factor() {
        let product = |factor: f64| {
            let factors =
                Values::repeating(3, 1, |rank| vec![if rank == 2 { 0.0 } else { factor }]);
            let collective = Collective::all_reduce(DataType::F16, ReduceOp::Prod, 1);
            factors.after(collective, &factors, &[vec![0, 1, 2]], false).map(|all| all.largest())
        };
        assert_eq!([product(7.0), product(300.0)], [Ok(0.0), Err(90_000.0)]);
    }

    #[test]
    fn a_wrong_element_is_found_in_any_period_and_only_an_average_may_be_rounded() {
        let bytes = |values: [f32; 7]| values.map(f32::to_le_bytes).concat();
        let compare = |values| inputs(7).compare(0, DataType::F32, &bytes(values));
        assert_eq!(compare([1.0, 2.0, 3.0, 1.0, 2.0, 3.0, 1.0]), None);
        let wrong = compare([1.0, 2.0, 3.0, 1.0, 2.000_001, 3.0, f32::NAN]).unwrap();
        assert!(wrong.0 == 2 && wrong.1.starts_with("element 4 is 2.0000"), "{wrong:?}");

        let ones = Values::repeating(3, 1, |rank| vec![f64::from(rank == 0)]);
        let average = Collective::all_reduce(DataType::F32, ReduceOp::Avg, 1);
        let third = ones.after(average, &ones, &[vec![0, 1, 2]], false).unwrap();
        let is_right = |found: f32| third.compare(0, DataType::F32, &found.to_le_bytes()).is_none();
        assert!(is_right(1.0 / 3.0) && !is_right(0.3333));
    }
}
