//! Makes a scenario's communicators in each of the ways that it can ask for.

use streamgate_gpu::Communicator;
use streamgate_hazards::Point;

use super::step::MadeBy;
use crate::{
    error::Result,
    journal::Stage,
    world::{Joining, World},
};

/// One of the scenario's communicators, as this process has it.
#[derive(Default)]
pub struct Shared {
    /// The handle of each rank in this process, and that rank's number in the communicator.
    pub members: Vec<(Communicator, u32)>,
    /// The number of ranks in the communicator, or in each part of a split.
    pub size: u32,
    /// How many collective steps have used it.
    pub calls: u64,
    /// For each member, the places on its streams just before the last call. Only a scenario that
    /// checks order has any.
    pub last_points: Vec<Vec<Point>>,
}

impl Shared {
    /// `earlier` are the communicators with lower numbers. A split is made from the first.
    pub fn make(world: &mut World<'_>, made_by: MadeBy, earlier: &[Self]) -> Result<Self> {
        let teams = made_by.teams(world.setup.ranks);
        let place = |rank: u32| {
            let find = |(colour, team): (u32, &Vec<u32>)| {
                Some((colour, team.iter().position(|&one| one == rank)? as u32))
            };
            (0..).zip(&teams).find_map(find).expect("every rank is in a team")
        };
        let places: Vec<(u32, u32)> =
            world.members.iter().map(|member| place(member.rank)).collect();
        let size = teams[0].len() as u32;
        let handles = match made_by {
            MadeBy::InitRank => world.communicator()?,
            MadeBy::NonBlocking => world.join(Joining::NonBlocking)?,
            MadeBy::InitAll => {
                world.journal.at("creating a communicator of all devices", Stage::Stack)?;
                world
                    .collectives
                    .join_all(&Vec::from_iter(world.members.iter().map(|member| member.device)))?
            }
            MadeBy::Split | MadeBy::SplitHalves => {
                world.journal.at("splitting a communicator", Stage::Stack)?;
                let members = earlier[0].members.iter().zip(&places);
                let members: Vec<_> =
                    members.map(|((parent, _), &(colour, key))| (parent, colour, key)).collect();
                world.collectives.split(world.runtime, size, &members)?
            }
        };
        let members = handles.into_iter().zip(places.into_iter().map(|(_, rank)| rank)).collect();
        Ok(Self { members, size, ..Self::default() })
    }

    pub fn into_handles(self) -> impl Iterator<Item = Communicator> {
        self.members.into_iter().map(|(handle, _)| handle)
    }
}
