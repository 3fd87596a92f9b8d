//! Chooses a family's probes for the stack that a job's ranks have found.

use serde::{Deserialize, Serialize};

use super::{
    family::Family,
    probe::{Between, CommunicatorUse, Dimension, Grouping, History, Probe, Value},
    steps::Context,
};
use crate::scenario::step::{MadeBy, Operator};

/// A control runs this many probes, or one if each takes long.
const CONTROL_PROBES: usize = 8;

/// The probes of a job, as its ranks chose them for the stack that they found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// The probes, in the order in which they run.
    pub probes: Vec<Probe>,
    /// The values that the stack cannot give, each with the reason.
    pub(super) lacking: Vec<(Value, String)>,
    /// The family's dimensions, without those values.
    pub(super) dimensions: Vec<Dimension>,
    pub(super) context: Context,
}

impl Plan {
    pub(super) fn new(
        family: Family,
        ranks: u32,
        lacking: Vec<(Value, String)>,
        shares_gpus: bool,
    ) -> Self {
        Self::choose(family, ranks, lacking, shares_gpus, |all| all.collect())
    }

    /// The plan with only the first few probes that a library which keeps no order must fail.
    pub(super) fn for_control(
        family: Family,
        ranks: u32,
        lacking: Vec<(Value, String)>,
        shares_gpus: bool,
    ) -> Self {
        Self::choose(family, ranks, lacking, shares_gpus, |all| control_probes(family, all))
    }

    fn choose(
        family: Family,
        ranks: u32,
        lacking: Vec<(Value, String)>,
        shares_gpus: bool,
        select: impl FnOnce(&mut dyn Iterator<Item = Probe>) -> Vec<Probe>,
    ) -> Self {
        let values: Vec<Value> = lacking.iter().map(|&(value, _)| value).collect();
        let (mut dimensions, mut context) = (family.dimensions(), Context::new(family, ranks));
        dimensions
            .iter_mut()
            .for_each(|dimension| dimension.values.retain(|value| !values.contains(value)));
        // A probe has all the communicators up to its own, so a plain one fills the place.
        if values.contains(&Value::Communicator(CommunicatorUse::Split)) {
            context.made_by[CommunicatorUse::Split as usize] = MadeBy::InitRank;
        }
        // A probe whose operator cannot be checked still covers its other values, as a sum.
        let allowed = |probe: Probe| {
            let as_sum = probe.with_both(Value::Operator(Operator::Sum));
            [probe, as_sum].into_iter().find(|probe| context.allows(probe))
        };
        let probes = select(
            &mut family.probes(&dimensions, &values, ranks, shares_gpus).filter_map(allowed),
        );
        Self { probes, lacking, dimensions, context }
    }
}

fn control_probes(family: Family, all: impl Iterator<Item = Probe>) -> Vec<Probe> {
    // Two groups on two streams each are ordered by a stream of the library's own, and HIP's
    // destroy orders all that follows it.
    let must_fail = |probe: &Probe| {
        probe.depends_on_library()
            && (probe.between != Between::Destroy || family == Family::AfterDestroy)
            && probe.calls.iter().all(|call| call.grouping != Grouping::TwoStreams)
    };
    let is_slow = |probe: &Probe| {
        probe.needs_hold() || probe.history != History::None || probe.bytes() > 2 << 20
    };
    let mut all = all.peekable();
    let count = if all.peek().is_some_and(is_slow) { 1 } else { CONTROL_PROBES };
    all.filter(must_fail).take(count).collect()
}
