//! Finds two ranks that issue collectives of two communicators in opposite orders.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::Path,
};

use streamgate_hazards::log::IssuedCollective;

/// A collective is compared among this many of its ranks, which bounds the time for a large job.
const MOST_RANKS: usize = 32;

/// A collective as one rank issued it, and the index of that rank's process.
pub type Call = (usize, IssuedCollective);

/// `first` issues its two calls in the order given. `second` has the same two collectives, and issues
/// them the other way round.
#[derive(Debug, PartialEq)]
pub struct Inversion {
    pub first: [Call; 2],
    pub second: [Call; 2],
}

/// The latest collectives of the process whose log is at `log`.
pub fn read_ring(log: &Path) -> Vec<IssuedCollective> {
    let bytes = fs::read(log.with_extension("order")).unwrap_or_default();
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    words.as_chunks().0.iter().copied().filter_map(IssuedCollective::from_words).collect()
}

/// Compares the rings of all processes. Only one thread's calls for one device have an order.
pub fn inversions(rings: &[Vec<IssuedCollective>]) -> Vec<Inversion> {
    let mut issuers = BTreeMap::<_, Vec<Call>>::new();
    let mut ranks = HashMap::<_, Vec<Call>>::new();
    for (process, ring) in rings.iter().enumerate() {
        for &issued in ring {
            issuers.entry((process, issued.issuer)).or_default().push((process, issued));
            let all = ranks.entry((issued.communicator, issued.number)).or_default();
            all.extend((all.len() < MOST_RANKS).then_some((process, issued)));
        }
    }
    let mut found = Vec::new();
    for (issuer, mut calls) in issuers {
        calls.sort_by_key(|(_, call)| call.group);
        // For each other issuer, which of the collectives in earlier groups it issued last.
        let mut latest = HashMap::<_, (Call, Call)>::new();
        for group in calls.chunk_by(|(_, one), (_, other)| one.group == other.group) {
            let pairs = group.iter().flat_map(|&own| {
                let others = ranks[&(own.1.communicator, own.1.number)].iter();
                others.map(move |&other| ((other.0, other.1.issuer), own, other))
            });
            let pairs = pairs.filter(|&(other_issuer, ..)| other_issuer > issuer);
            for (other_issuer, own, other) in pairs.clone() {
                if let Some(&(own_earlier, other_later)) = latest.get(&other_issuer)
                    && other_later.1.group > other.1.group
                    && own_earlier.1.communicator != own.1.communicator
                {
                    found.push(Inversion {
                        first: [own_earlier, own],
                        second: [other, other_later],
                    });
                }
            }
            for (other_issuer, own, other) in pairs {
                let known = latest.entry(other_issuer).or_insert((own, other));
                if other.1.group > known.1.1.group {
                    *known = (own, other);
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A ring from text such as `A B+C`: groups apart, a letter for each communicator, and a lower-case
    /// letter for a call of a second thread.
    fn ring(text: &str) -> Vec<IssuedCollective> {
        let (mut numbers, mut all) = (HashMap::new(), Vec::new());
        for (group, calls) in (0..).zip(text.split(' ')) {
            for letter in calls.chars().filter(|&letter| letter != '+') {
                let (issuer, communicator) =
                    (letter.is_lowercase().into(), letter.to_ascii_uppercase().into());
                let number =
                    *numbers.entry(communicator).and_modify(|number| *number += 1).or_insert(1);
                all.push(IssuedCollective {
                    issuer,
                    group,
                    communicator,
                    number,
                    site: 0,
                    rank: 0,
                });
            }
        }
        all
    }

    #[test]
    fn opposite_orders_are_found_unless_a_group_or_two_threads_leave_the_order_open() {
        for (ranks, expected) in [
            (&["A B", "B A"][..], 1),
            (&["A A B", "A B A"], 1),
            (&["A B", "A", "B A"], 1),
            (&["A B A B", "A B A B"], 0),
            (&["A B", "A C", "B C"], 0),
            (&["A+B", "B A"], 0),
            (&["A B", "B+A"], 0),
            (&["A b", "b A"], 0),
            (&["A B A", "A B"], 0),
        ] {
            assert_eq!(
                inversions(&Vec::from_iter(ranks.iter().map(|text| ring(text)))).len(),
                expected,
                "{ranks:?}"
            );
        }
    }
}
