//! The answer of every matcher.

use serde::{Deserialize, Serialize};

/// Why a solver stopped. Reaching a limit is a normal outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// No better answer exists.
    Optimal,
    Converged,
    IterationLimit,
    TimeLimit,
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Optimal => "optimal",
            Self::Converged => "converged",
            Self::IterationLimit => "iteration_limit",
            Self::TimeLimit => "time_limit",
        }
    }
}

/// The value of an answer, in the caller's sign and units.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Objective {
    Real(f64),
    /// The exact total of integer costs.
    Integer(i128),
}

impl Objective {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Real(value) => value,
            Self::Integer(value) => value as f64,
        }
    }
}

impl std::fmt::Display for Objective {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Real(value) => value.fmt(formatter),
            Self::Integer(value) => value.fmt(formatter),
        }
    }
}

/// How an answer came about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Report {
    pub objective: Objective,
    pub status: Status,
    pub iterations: usize,
    /// The algorithm that gave the answer.
    pub method: &'static str,
}

/// A partial one-to-one map from left items to right items.
#[derive(Clone, Debug, PartialEq)]
pub struct Matching {
    /// `[left, right]` indices, ordered by the left one.
    pub pairs: Vec<[usize; 2]>,
    /// For each pair, the probability that it is right, where the method has one.
    pub confidence: Option<Vec<f64>>,
    pub report: Report,
}

impl Matching {
    /// The right item matched to `left`.
    pub fn partner(&self, left: usize) -> Option<usize> {
        let at = self.pairs.binary_search_by_key(&left, |pair| pair[0]).ok()?;
        Some(self.pairs[at][1])
    }

    /// The same matching seen from the right side.
    pub fn flipped(self) -> Self {
        let mut order: Vec<usize> = (0..self.pairs.len()).collect();
        order.sort_by_key(|&k| self.pairs[k][1]);
        Self {
            pairs: order.iter().map(|&k| [self.pairs[k][1], self.pairs[k][0]]).collect(),
            confidence: self.confidence.map(|values| order.iter().map(|&k| values[k]).collect()),
            report: self.report,
        }
    }
}

/// Inside the solvers a matching is each row's column, or this.
pub(crate) use homolog_kernels::assignment::NONE;

/// The matched `[row, column]` pairs.
pub(crate) fn pairs_of(partners: &[u32]) -> impl Iterator<Item = [usize; 2]> + Clone {
    partners.iter().enumerate().filter(|(_, j)| **j != NONE).map(|(i, &j)| [i, j as usize])
}

/// Each column's row.
pub(crate) fn inverse(partners: &[u32], columns: usize) -> Vec<u32> {
    let mut owners = vec![NONE; columns];
    pairs_of(partners).for_each(|[i, j]| owners[j] = i as u32);
    owners
}

/// Gives the unmatched rows the free columns, in order.
pub(crate) fn complete(partners: &mut [u32], columns: usize) {
    let free = (0..).zip(inverse(partners, columns)).filter(|entry| entry.1 == NONE);
    partners
        .iter_mut()
        .filter(|partner| **partner == NONE)
        .zip(free)
        .for_each(|(out, (a, _))| *out = a);
}

/// Each row's seeded column, after checking that the seeds are in range and one-to-one.
/// `name(side, index)` names an item in errors.
pub fn seed_partners(
    seeds: &[[usize; 2]],
    shape: [usize; 2],
    name: impl Fn(usize, usize) -> String,
) -> crate::Result<Vec<u32>> {
    let mut partners = shape.map(|count| vec![NONE; count]);
    for (k, pair) in seeds.iter().enumerate() {
        let sides = [(0, "left"), (1, "right")];
        if let Some((side, word)) = sides.iter().find(|(side, _)| pair[*side] >= shape[*side]) {
            let problem = format!("{word} index {} is out of range", pair[*side]);
            let cure = format!("use an index below {}", shape[*side]);
            return Err(crate::Error::invalid(format!("seeds[{k}]"), problem, cure));
        }
        for (side, word) in sides {
            let (other, known) = (pair[1 - side], &mut partners[side][pair[side]]);
            if *known != NONE && *known as usize != other {
                let (own, first) = (name(side, pair[side]), name(1 - side, *known as usize));
                let second = name(1 - side, other);
                let problem = format!("{word} node {own} is paired with both {first} and {second}");
                return Err(crate::Error::invalid("seeds", problem, "keep one of the two pairs"));
            }
            *known = other as u32;
        }
    }
    let [left, _] = partners;
    Ok(left)
}
