//! Completes a logged finding with what only the harness can look up.

use streamgate_reports::sanitized::{Finding, Frame, Stack, shortened};

use super::order::Inversion;

/// A finding with no severity yet. The first of `stacks` is that of the call at fault.
pub fn finding(kind: String, message: &str, stacks: Vec<Stack>) -> Finding {
    let at_fault = stacks.first().cloned().unwrap_or_default();
    // CUDA's runtime only passes on what its caller asks.
    let caller = at_fault.frames.iter().find(|frame| !frame.library.contains("libcudart"));
    let library = caller.map_or("unknown code".into(), |frame| frame.library.clone());
    let demangled = |part: &str| match part.starts_with("_Z") {
        true => shortened(&addr2line::demangle_auto(part.into(), None)),
        false => part.into(),
    };
    let mut message = message.split('`').map(demangled).collect::<Vec<_>>().join("`");
    for (role, words) in [("use", "This call is at"), ("earlier", "The earlier call is at")] {
        let line = stacks.iter().find(|stack| stack.role == role).and_then(own_python_line);
        message.extend(line.map(|line| format!(". {words} {line}")));
    }
    Finding { kind, message, call: at_fault.call, library, stacks, ..Finding::default() }
}

/// The innermost Python line that is outside the installed packages, or else the innermost of all.
fn own_python_line(stack: &Stack) -> Option<&str> {
    let frames = stack.frames.iter().filter(|frame| frame.library == Frame::PYTHON);
    let mut lines = frames.filter_map(|frame| frame.source.as_deref());
    lines.clone().find(|line| !line.contains("-packages/")).or(lines.next())
}

/// `calls` names the two collectives, in the order of the inversion's first rank.
pub fn inversion(inversion: &Inversion, calls: [&str; 2]) -> String {
    let [(_, earlier), (_, later)] = inversion.first;
    let [(_, other), _] = inversion.second;
    format!(
        "rank {} of a communicator issues its collective {} ({}) after collective {} of another communicator ({}), and rank {} issues the two the other way round. That can deadlock. Issue them in one order on all ranks, or in one group",
        later.rank, later.number, calls[1], earlier.number, calls[0], other.rank
    )
}
