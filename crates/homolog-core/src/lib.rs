//! Graphs, assignment, Sinkhorn and the graph-matching solvers. No files, no printing.

pub mod accelerator;
pub mod affinity;
pub mod align;
pub mod assignment;
mod control;
pub mod edit;
pub mod error;
pub mod graph;
mod grouped;
pub mod keypoints;
mod layout;
pub mod many;
mod matching;
pub mod memory;
pub mod pattern;
pub mod qap;
mod scores;
pub mod sinkhorn;
pub mod solvers;
pub mod spectral;
mod statistics;

pub use control::Control;
pub use error::{Error, Result};
pub use graph::{Attribute, Graph, GraphParts, Neighbourhood, Points};
pub use homolog_kernels::Real;
pub use keypoints::Features;
pub use matching::{Matching, Objective, Report, Status, seed_partners};
pub use scores::{Scores, Support};
