//! Matches many inputs at once. Their items are sorted into groups with at most one item of each input, so
//! going round any cycle of inputs leads back to the same item.

mod costs;
mod graphs;
mod points;
mod template;

pub use costs::{ManyProblem, match_many_costs};
pub use graphs::match_many;
pub use points::match_many_points;

use crate::error::require;
use crate::{Matching, Report, Result};

#[derive(Clone, Debug, PartialEq)]
pub struct ManyMatching {
    /// For each input, each item's group. Groups are numbered as they first appear.
    pub groups: Vec<Vec<u32>>,
    /// For each item, the probability that it belongs to its group, where the method has one.
    pub confidence: Option<Vec<Vec<f64>>>,
    pub report: Report,
}

/// Renumbers the groups as they first appear, and counts them.
fn compact(groups: &mut [Vec<u32>]) -> usize {
    let mut numbers = foldhash::HashMap::default();
    for group in groups.iter_mut().flatten() {
        let next = numbers.len() as u32;
        *group = *numbers.entry(*group).or_insert(next);
    }
    numbers.len()
}

impl ManyMatching {
    pub fn group_count(&self) -> usize {
        self.groups.iter().flatten().max().map_or(0, |&last| last as usize + 1)
    }

    /// The items of two inputs that share a group. It has the report of the whole.
    pub fn between(&self, left: usize, right: usize) -> Result<Matching> {
        let (count, last) = (self.groups.len(), left.max(right));
        require(last < count, "input", last, &format!("an index below {count}"))?;
        let owners = crate::matching::inverse(&self.groups[right], self.group_count());
        let partners: Vec<u32> =
            self.groups[left].iter().map(|&group| owners[group as usize]).collect();
        let pairs: Vec<_> = crate::matching::pairs_of(&partners).collect();
        let weaker = |all: &Vec<Vec<f64>>| {
            pairs.iter().map(|&[i, j]| all[left][i].min(all[right][j])).collect()
        };
        Ok(Matching {
            confidence: self.confidence.as_ref().map(weaker),
            pairs,
            report: self.report,
        })
    }
}
