//! Finds the copies of a pattern in a host graph, or else the place that differs least from it.

mod colours;
mod search;

use serde::{Deserialize, Serialize};

use crate::matching::{inverse, pairs_of};
use crate::{Control, Graph, Matching, Objective, Report, Result, Status};
use colours::Side;
use search::{Found, Plan};

/// Steps that the search for the closest place may take for each allowance of differences.
const CLOSEST_WORK: usize = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FindOptions {
    /// The copy's nodes must have no other edges among them.
    pub induced: bool,
    /// The most copies to find. `None` finds all.
    pub limit: Option<usize>,
    /// If there is no copy, gives the closest place instead.
    pub closest: bool,
    /// In seconds.
    pub time_limit: Option<f64>,
}

impl Default for FindOptions {
    fn default() -> Self {
        Self { induced: false, limit: Some(1), closest: true, time_limit: None }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Copies {
    /// For each copy, the host node of each pattern node. A symmetric pattern is found once for each symmetry.
    pub nodes: Vec<u32>,
    pub count: usize,
    /// The pattern's nodes and edges that are missing or have other attributes, and for an induced search the
    /// surplus edges. Unless it is zero, the one entry is only the closest place. In a smaller host, some of its
    /// nodes are `u32::MAX`.
    pub differences: usize,
    /// `Optimal` if the search was complete, and `Converged` if a closer place may exist.
    pub status: Status,
}

impl Copies {
    /// One copy. Its objective is the number of differences.
    pub fn get(&self, index: usize) -> Option<Matching> {
        let size = self.nodes.len().checked_div(self.count).filter(|_| index < self.count)?;
        let (objective, method) = (
            Objective::Integer(self.differences as i128),
            if self.differences == 0 { "exact" } else { "closest" },
        );
        let status = if self.differences == 0 { Status::Optimal } else { self.status };
        let pairs = pairs_of(&self.nodes[index * size..][..size]).collect();
        Some(Matching {
            pairs,
            confidence: None,
            report: Report { objective, status, iterations: 1, method },
        })
    }
}

/// As [`find`] for exact copies, but only if a few steps on the calling thread settle it.
pub fn find_at_once(pattern: &Graph, host: &Graph, options: &FindOptions) -> Option<Copies> {
    let (size, limit) = (pattern.node_count(), options.limit.unwrap_or(usize::MAX));
    (size > 0
        && limit > 0
        && options.time_limit.is_none()
        && size + host.node_count() + host.arc_count() < 30_000)
        .then_some(())?;
    let [small, large] = &colours::sides([pattern, host]).ok()?;
    let nodes = Plan::new(small, large, options.induced)
        .run_briefly(limit)
        .filter(|nodes| !nodes.is_empty() || !options.closest)?;
    Some(Copies { count: nodes.len() / size, nodes, differences: 0, status: Status::Optimal })
}

/// The host must agree on every attribute that the pattern has, and on weights if it has any. An undirected edge
/// is an arc each way.
pub fn find(
    pattern: &Graph,
    host: &Graph,
    options: &FindOptions,
    control: &Control,
) -> Result<Copies> {
    let (control, limit) =
        (&control.limited(options.time_limit)?, options.limit.unwrap_or(usize::MAX));
    crate::error::require(limit > 0, "limit", limit, "one or more")?;
    if pattern.node_count() == 0 {
        return Ok(Copies { nodes: Vec::new(), count: 1, differences: 0, status: Status::Optimal });
    }
    let [small, large] = &colours::sides([pattern, host])?;
    let mut copies =
        Copies { nodes: Vec::new(), count: 0, differences: 0, status: Status::Optimal };
    if pattern.node_count() <= host.node_count() {
        let share = if options.closest && limit == 1 { 0.9 } else { 1.0 };
        let Found { nodes, is_cut } = Plan::new(small, large, options.induced).run(
            0,
            limit,
            usize::MAX,
            &control.portion(share),
        )?;
        copies.count = nodes.len() / pattern.node_count();
        (copies.nodes, copies.status) = (
            nodes,
            if is_cut && copies.count < limit { Status::TimeLimit } else { Status::Optimal },
        );
    }
    if copies.count > 0 || !options.closest {
        return Ok(copies);
    }
    let (nodes, status) = match host.node_count() {
        0 => (inverse(&[], pattern.node_count()), Status::Optimal),
        count if count < pattern.node_count() => (
            inverse(&closest(large, small, options.induced, 0, control)?.0, pattern.node_count()),
            Status::Converged,
        ),
        _ => closest(small, large, options.induced, 1, control)?,
    };
    let differences = small.differences(large, &nodes, options.induced);
    Ok(Copies { nodes, count: 1, differences, status: status.max(copies.status) })
}

/// Starts greedily, and then allows ever more differences from the `least` that are possible.
fn closest(
    pattern: &Side,
    host: &Side,
    induced: bool,
    least: usize,
    control: &Control,
) -> Result<(Vec<u32>, Status)> {
    let plan = Plan::new(pattern, host, induced);
    let (mut best, mut status, mut allowed) = (plan.greedy(), Status::Optimal, least);
    // The allowance grows until something is found, and the gap is then halved.
    let (mut low, mut high) = (least, pattern.differences(host, &best, induced));
    for _ in 0..24 {
        if low >= high {
            return Ok((best, status));
        } else if control.expired()? {
            return Ok((best, Status::TimeLimit));
        }
        let found = plan.run(allowed, 1, CLOSEST_WORK, control)?;
        if found.nodes.is_empty() {
            (low, status) =
                (allowed + 1, if found.is_cut { Status::Converged } else { Status::Optimal });
        } else {
            (high, best) = (pattern.differences(host, &found.nodes, induced), found.nodes);
        }
        allowed = (low + low / 2).min((low + high) / 2);
    }
    Ok((best, Status::Converged))
}
