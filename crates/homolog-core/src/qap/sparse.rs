//! Sparse problems with incomplete matchings.

use crate::error::require_finite;
use crate::{Error, Result};

/// Minimises the costs of the chosen pairs, plus those of the edges between two chosen pairs. A pair that
/// is not listed is forbidden, and an item may stay unmatched at no cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SparseProblem {
    pub shape: [usize; 2],
    /// A left and a right item, and their cost.
    pub pairs: Vec<([u32; 2], f64)>,
    /// Two indices of `pairs`, and their cost together. Repeats add up.
    pub edges: Vec<([u32; 2], f64)>,
}

impl SparseProblem {
    pub(crate) fn validate(&self) -> Result<()> {
        let lists =
            [("pairs", &self.pairs, self.shape), ("edges", &self.edges, [self.pairs.len(); 2])];
        for (name, list, [first, second]) in lists {
            require_finite(name, 1, list.iter().map(|entry| entry.1))?;
            if let Some(k) =
                list.iter().position(|&([a, b], _)| a as usize >= first || b as usize >= second)
            {
                let cure = format!("use indices below {first} and {second}");
                return Err(Error::invalid(
                    format!("{name}[{k}]"),
                    format!("{:?} is out of range", list[k].0),
                    cure,
                ));
            }
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(k) = self.pairs.iter().position(|pair| !seen.insert(pair.0)) {
            return Err(Error::invalid(
                format!("pairs[{k}]"),
                "it is listed twice",
                "list each pair once",
            ));
        }
        let total: f64 = self.pairs.iter().chain(&self.edges).map(|entry| entry.1.abs()).sum();
        crate::error::require(
            (4.0 * total).is_finite(),
            "the sum of the costs",
            total,
            "smaller numbers",
        )?;
        crate::memory::reserve(64.0 * (self.shape[0] as f64 + self.shape[1] as f64), || {
            format!("{:?} items", self.shape)
        })
    }
}
