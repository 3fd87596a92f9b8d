//! Compiles the making of communicators: the scenario's own keys, `remake` and `abort`.

use super::state::{Checked, Communicator, Compiler};
use crate::scenario::{
    Scenario,
    order::Clock,
    program::{Need, Op},
    step::MadeBy,
};

const MAX_COMMUNICATORS: usize = 64;

impl Compiler {
    pub fn add_communicators(&mut self, scenario: &Scenario) -> Checked<()> {
        let (count, listed) = (scenario.communicators, &scenario.made_by);
        if !(1..=MAX_COMMUNICATORS).contains(&count) {
            return Err(format!("`communicators` must be from 1 to {MAX_COMMUNICATORS}"));
        }
        if listed.len() > count {
            return Err(format!(
                "`made-by` has {} entries, and `communicators` is {count}",
                listed.len()
            ));
        }
        self.place = "`made-by`".into();
        for comm in 0..count {
            let made_by = listed.get(comm).copied().unwrap_or_default();
            match made_by {
                MadeBy::InitRank => {}
                MadeBy::NonBlocking => self.need(Need::Function("ncclCommInitRankConfig")),
                MadeBy::InitAll => {
                    self.need(Need::Function("ncclCommInitAll"));
                    self.need(Need::OneProcess);
                }
                MadeBy::Split | MadeBy::SplitHalves
                    if comm == 0 || listed[0] == MadeBy::NonBlocking =>
                {
                    return Err("`made-by`: a split is made from communicator 0, so that one must be `init-rank` or `init-all`".into());
                }
                MadeBy::SplitHalves if self.ranks < 4 || !self.ranks.is_multiple_of(2) => {
                    return Err(format!(
                        "`made-by`: `split-halves` needs an even number of ranks from 4, and there are {}",
                        self.ranks
                    ));
                }
                MadeBy::Split | MadeBy::SplitHalves => self.need(Need::Function("ncclCommSplit")),
            }
            let virtual_stream = self.add_stream(&format!("communicator {comm}"), None, false);
            let teams = made_by.teams(self.ranks);
            self.communicators.push(Communicator { teams, virtual_stream, after_destroy: false });
            self.program.made_by.push(made_by);
        }
        if scenario.implicit_order {
            self.need(Need::ImplicitOrder);
            self.last_launch = Some(Clock::default());
        }
        Ok(())
    }

    pub fn communicator(&self, comm: usize) -> Checked<usize> {
        let count = self.communicators.len();
        if comm < count {
            Ok(comm)
        } else {
            Err(format!(
                "there is no communicator {comm}; they count from 0, and `communicators` is {count}"
            ))
        }
    }

    pub fn remake(&mut self, comm: usize) -> Checked<Op> {
        self.sync(None)?;
        let comm = self.communicator(comm)?;
        self.communicators[comm].after_destroy = false;
        self.graphs.clear();
        Ok(Op::Remake { comm })
    }

    pub fn abort(&mut self, comm: usize, stream: Option<&str>) -> Checked<Op> {
        self.need(Need::Function("ncclCommAbort"));
        let stream = stream.map(|name| self.live(name)).transpose()?;
        stream.inspect(|&stream| _ = self.enqueue(stream));
        self.remake(comm).map(|_| Op::Abort { comm, stream })
    }
}
