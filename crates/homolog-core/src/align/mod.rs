//! Matches two graphs, or two point sets, and says how sure each pair is.
//!
//! Exact copies are found by refinement ([`copy`]), and tiny problems by exhaustion. Otherwise several
//! independent starts ([`relaxation`]) each feed a Markov chain ([`chain`]), and the pooled chains
//! ([`posterior`]) give the confidence and, for `auto`, the answer. Graphs that are too [`large`] for all
//! their pairs have a pipeline of their own.

mod chain;
mod copy;
mod edge_model;
mod evidence;
mod exact;
mod frames;
mod geometry;
mod graphs;
mod large;
mod pair;
mod partition;
mod points;
mod posterior;
mod quick;
mod relaxation;
mod search;
mod signature;
mod symmetry;
mod transform;

use serde::{Deserialize, Serialize};

pub(crate) use graphs::exact_copy;
pub use graphs::{Priors, match_graphs, shared_edges};
pub use points::{PointMatching, match_points};
pub(crate) use quick::match_quickly;
pub use transform::Transform;

use crate::solvers::Method;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct MatchOptions {
    pub method: Method,
    /// Lets nodes that probably have no partner stay unmatched.
    pub partial: bool,
    /// Has `auto` match every point of the smaller set, instead of leaving outliers unmatched.
    pub complete: bool,
    /// In seconds. The best answer so far is returned soon after.
    pub time_limit: Option<f64>,
    /// Of the random numbers. The same seed gives the same answer on any number of threads.
    pub seed: u64,
}
