//! The two lists that are matched: what a trace shows to have been issued, and what was recorded.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::{
    GpuEvent, GpuKind, Label, Span, Trace,
    links::Links,
    recording::{Effect, Operation, Sequence},
};

/// A call in the trace that issues work, or a kernel in a trace that has no calls.
pub struct Issue<'a> {
    pub effect: Effect,
    /// The name of the kernel that the call launched, if the trace has that kernel.
    pub kernel: Option<&'a str>,
    /// The calling thread and the time of the call.
    pub call: Option<(Label, Span)>,
    pub correlation: u64,
    /// The indices of its GPU events.
    pub events: Vec<usize>,
}

/// For each issue, the index of the recorded call that it is.
pub type Pairs = Vec<Option<usize>>;

pub struct Sides<'a> {
    pub trace: &'a Trace,
    /// The issues, in the order in which they were made.
    pub issues: Vec<Issue<'a>>,
    /// The GPU events that belong to no issue.
    pub orphans: Vec<usize>,
    /// Whether the trace has the calls. If not, only its kernels are matched.
    pub has_calls: bool,
    /// The thread and the end of the trace's last call of any kind.
    pub last_call: Option<(Label, i64)>,
    pub sequence: &'a Sequence,
    /// For each recorded thread, its calls that a trace of this kind can show.
    pub threads: Vec<Vec<usize>>,
    effects: Vec<Option<Effect>>,
    /// Whether an operation may be the kernel whose name is at an address.
    same_kernel: RefCell<HashMap<(u32, *const u8), bool>>,
}

/// Whether HIP ran this kernel for its own ends, such as a memset or the set-up of the device's heap.
pub fn is_runtime_kernel(event: &GpuEvent) -> bool {
    event.kind == GpuKind::Kernel && event.name.starts_with("__amd_rocclr_")
}

pub fn is_program_kernel(event: &GpuEvent) -> bool {
    event.kind == GpuKind::Kernel && !is_runtime_kernel(event)
}

/// The function's own name in a C++ symbol, without its scopes, template arguments and parameters.
/// Profilers demangle in different ways, but all of them keep this name.
fn function_name(symbol: &str) -> &str {
    let Some(mut rest) = symbol.strip_prefix("_Z") else { return symbol };
    let (is_nested, mut name) = (rest.starts_with('N'), "");
    loop {
        rest = rest.trim_start_matches(['N', 'K', 'L']);
        rest = rest.strip_prefix("St").unwrap_or(rest);
        let after = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let length = rest[..rest.len() - after.len()].parse().ok();
        let Some(parts) = length.and_then(|length| after.split_at_checked(length)) else {
            return name;
        };
        (name, rest) = parts;
        if !is_nested {
            return name;
        }
    }
}

/// Whether a profiler may show the kernel with this symbol under this name.
fn may_be_shown_as(symbol: &str, shown: &str) -> bool {
    let name = function_name(symbol);
    let mut words = shown.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    symbol == shown || name.is_empty() || words.any(|word| word == name)
}

impl<'a> Sides<'a> {
    /// In a file that merges several ranks, only the events of `rank` are taken.
    pub fn new(trace: &'a Trace, links: &Links, sequence: &'a Sequence, rank: Option<u32>) -> Self {
        let is_wanted = |its_rank: Option<u32>| its_rank.is_none() || its_rank == rank;
        let mut work = links.work_of_calls(trace);
        let mut issues: Vec<Issue<'a>> = Vec::new();
        let mut last_of_thread: HashMap<Label, usize> = HashMap::default();
        let calls = links.order.iter().filter(|&&index| is_wanted(trace.calls[index].rank));
        for &index in calls.clone() {
            let (call, events) = (&trace.calls[index], std::mem::take(&mut work[index]));
            let Some(effect @ (Effect::Work(_) | Effect::Graph)) = Effect::of(&call.name) else {
                continue;
            };
            let (thread, span, correlation) = (call.thread.number, call.span, call.correlation);
            // A runtime's call and the driver's call inside it are one issue.
            let outer = last_of_thread.get(&thread).map(|&last| &mut issues[last]).filter(|last| {
                last.call.is_some_and(|(_, outer)| span.start < outer.end && span.end <= outer.end)
                    && (last.correlation == correlation || last.events.is_empty())
            });
            if let Some(outer) = outer {
                outer.events.extend(events);
            } else {
                last_of_thread.insert(thread, issues.len());
                let call = Some((thread, span));
                issues.push(Issue { effect, kernel: None, call, correlation, events });
            }
        }
        let mut events: Vec<usize> =
            (0..trace.gpu.len()).filter(|&event| is_wanted(trace.gpu[event].rank)).collect();
        events.sort_by_key(|&event| (trace.gpu[event].correlation, trace.gpu[event].span.start));
        let has_calls = issues.iter().any(|issue| !issue.events.is_empty());
        if !has_calls {
            let kernels = events.iter().filter(|&&event| is_program_kernel(&trace.gpu[event]));
            issues = kernels
                .map(|&event| Issue {
                    effect: Effect::Work(GpuKind::Kernel),
                    kernel: None,
                    call: None,
                    correlation: trace.gpu[event].correlation,
                    events: vec![event],
                })
                .collect();
        }
        let mut is_issued = vec![false; trace.gpu.len()];
        for issue in &mut issues {
            issue.events.iter().for_each(|&event| is_issued[event] = true);
            let mut events = issue.events.iter().map(|&event| &trace.gpu[event]);
            issue.kernel = events.find(|event| is_program_kernel(event)).map(GpuEvent::plain_name);
        }
        events.retain(|&event| !is_issued[event]);

        let effects: Vec<_> =
            sequence.operations.iter().map(|operation| Effect::of(&operation.call)).collect();
        let mut threads = vec![Vec::new(); if has_calls { sequence.threads.len() } else { 1 }];
        for (index, call) in sequence.calls.iter().enumerate() {
            let operation = call.operation as usize;
            match effects[operation] {
                Some(Effect::Work(_) | Effect::Graph) if has_calls => {
                    threads[call.thread as usize].push(index)
                }
                Some(Effect::Work(GpuKind::Kernel) | Effect::Graph)
                    if !sequence.operations[operation].may_be_empty =>
                {
                    threads[0].push(index)
                }
                _ => {}
            }
        }
        let ends = calls.map(|&index| &trace.calls[index]).map(|c| (c.thread.number, c.span.end));
        Self {
            trace,
            issues,
            orphans: events,
            has_calls,
            last_call: ends.max_by_key(|&(_, end)| end),
            sequence,
            threads,
            effects,
            same_kernel: RefCell::default(),
        }
    }

    pub fn operation(&self, call: usize) -> &'a Operation {
        &self.sequence.operations[self.sequence.calls[call].operation as usize]
    }

    pub fn effect(&self, call: usize) -> Option<Effect> {
        self.effects[self.sequence.calls[call].operation as usize]
    }

    /// When a recorded call ran, on the record's clock.
    pub fn span(&self, call: usize) -> Span {
        let call = self.sequence.calls[call];
        Span { start: call.start as i64, end: (call.start + call.duration) as i64 }
    }

    /// The index of the recorded thread that a trace calls `thread`. Kineto may cut a `pthread_t` to 32 bits.
    pub fn recorded_thread(&self, thread: Label) -> Option<usize> {
        let (number, threads) = (thread.number()?, &self.sequence.threads);
        let is_pthread = |pthread: u64| {
            [pthread as i64, i64::from(pthread as u32), i64::from(pthread as i32)]
                .iter()
                .any(|form| form.unsigned_abs() == number.unsigned_abs())
        };
        (threads.iter().position(|&(id, _)| id == number))
            .or_else(|| threads.iter().position(|&(_, pthread)| is_pthread(pthread)))
    }

    /// Whether a recorded call may be the one with this effect that launched this kernel.
    pub fn fits(&self, call: usize, effect: Effect, kernel: Option<&'a str>) -> bool {
        let names = self.operation(call).kernel.as_deref().zip(kernel);
        self.effect(call) == Some(effect)
            && names.is_none_or(|(symbol, shown)| {
                let key = (self.sequence.calls[call].operation, shown.as_ptr());
                let mut known = self.same_kernel.borrow_mut();
                *known.entry(key).or_insert_with(|| may_be_shown_as(symbol, shown))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::may_be_shown_as;

    #[test]
    fn a_symbol_fits_its_own_name_in_every_spelling_and_no_other() {
        let nested = "_ZN2at6native12_GLOBAL__N_14fillILi4EEEviPf";
        for (symbol, shown, fits) in [
            (nested, "void at::native::(anonymous namespace)::fill<4>(int, float*)", true),
            (nested, "fill", true),
            (nested, nested, true),
            (nested, "void at::native::fill_more<4>(int)", false),
            ("_Z3add4Args", "add(Args)", true),
            ("_Z3add4Args", "scale(Args)", false),
            ("_ZL3addPf", "std::enable_if<true, void>::type add(float*)", true),
            ("gemm_64x64", "gemm_64x64", true),
            ("gemm_64x64", "gemm_64x128", false),
        ] {
            assert_eq!(may_be_shown_as(symbol, shown), fits, "{symbol} as {shown}");
        }
    }
}
