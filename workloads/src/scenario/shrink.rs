//! Shrinks a failing scenario to the smallest one that still fails.

use super::{
    Scenario,
    step::{Call, CallKind, Step},
};

/// The forms of a call that have one key at its default.
fn plainer_calls(call: &Call) -> Vec<Step> {
    let forms = [
        Call { kind: CallKind::AllReduce, root: None, distance: None, ..call.clone() },
        Call {
            kind: CallKind::AllReduce,
            root: None,
            distance: None,
            to: call.from.clone(),
            ..call.clone()
        },
        Call { operator: None, ..call.clone() },
        Call { grouped: None, ..call.clone() },
        Call { nested: false, ..call.clone() },
        Call { other_device: false, ..call.clone() },
        Call { legacy: false, ..call.clone() },
        Call { comm: 0, ..call.clone() },
    ];
    forms.into_iter().filter(|form| form != call).map(Step::Collective).collect()
}

/// The simpler forms of one step.
fn simpler_forms(step: &Step) -> Vec<Step> {
    match step {
        Step::Group { steps } if steps.len() > 2 => (0..steps.len())
            .map(|gone| Step::Group { steps: [&steps[..gone], &steps[gone + 1..]].concat() })
            .collect(),
        Step::Group { steps } => steps.clone(),
        Step::Create { stream, kind: Some(_), .. } => {
            vec![Step::Create { stream: stream.clone(), handle_of: None, kind: None }]
        }
        Step::Collective(call) => plainer_calls(call),
        &Step::Buffers { ref names, dtype, elements, per_rank } if names.len() > 1 => {
            let without = |gone| Step::Buffers {
                names: [&names[..gone], &names[gone + 1..]].concat(),
                dtype,
                elements,
                per_rank,
            };
            (0..names.len()).map(without).collect()
        }
        _ => Vec::new(),
    }
}

impl Scenario {
    /// The number of steps, counting each collective of a group as one.
    pub fn length(&self) -> usize {
        self.steps
            .iter()
            .map(|step| if let Step::Group { steps } = step { steps.len() } else { 1 })
            .sum()
    }

    /// The scenarios that result from removing one run of steps or simplifying one step. The
    /// largest removals come first.
    fn candidates(&self) -> impl Iterator<Item = Self> {
        let count = self.steps.len();
        let with = |range: std::ops::Range<usize>, step: Option<Step>| {
            let mut other = self.clone();
            other.steps.splice(range, step);
            other
        };
        let sizes = (0..=count.max(2).ilog2() - 1).rev().map(|power| 1 << power);
        let cuts = sizes.flat_map(move |size| {
            (0..count)
                .step_by(size)
                .rev()
                .map(move |start| with(start..count.min(start + size), None))
        });
        let simplified = (0..count).flat_map(move |at| {
            simpler_forms(&self.steps[at]).into_iter().map(move |step| with(at..at + 1, Some(step)))
        });
        cuts.chain(simplified).chain((self.communicators > 1).then(|| Self {
            communicators: 1,
            made_by: Vec::new(),
            ..self.clone()
        }))
    }

    /// Shrinks the scenario for as long as `still_fails` accepts a smaller one. Only valid
    /// scenarios are passed to `still_fails`.
    pub fn shrunk<E>(
        mut self,
        ranks: u32,
        mut still_fails: impl FnMut(&Self) -> Result<bool, E>,
    ) -> Result<Self, E> {
        let mut refused = Vec::new();
        loop {
            let mut smaller = None;
            for candidate in self.candidates().filter(|candidate| candidate.validate(ranks).is_ok())
            {
                if !refused.contains(&candidate) && still_fails(&candidate)? {
                    smaller = Some(candidate);
                    break;
                }
                refused.push(candidate);
            }
            match smaller {
                Some(smaller) => self = smaller,
                None => return Ok(self),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seed_gives_valid_programs_that_shrink_to_what_the_failure_needs() {
        let destroys = |scenario: &Scenario| {
            scenario.steps.iter().any(|step| matches!(step, Step::Destroy { .. }))
        };
        let programs: Vec<_> = (0..20).map(|number| Scenario::random(7, number, 2)).collect();
        assert!(programs.iter().all(|program| program.validate(2).is_ok()));
        assert!(programs[3] == Scenario::random(7, 3, 2) && programs[3].steps != programs[4].steps);
        let small = programs
            .into_iter()
            .find(destroys)
            .unwrap()
            .shrunk(2, |candidate| Ok::<_, ()>(destroys(candidate)))
            .unwrap();
        let ops: Vec<_> = small
            .steps
            .iter()
            .map(|step| step.to_string().split(' ').next().unwrap().to_owned())
            .collect();
        assert_eq!(ops, ["buffers", "create", "destroy", "check"]);
    }
}
