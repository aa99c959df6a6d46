//! Finds what corresponds to what: the nodes of two graphs, the points of two sets, the rows and
//! columns of a cost matrix.
//!
//! ```
//! use homolog::{Control, Graph, MatchOptions, Priors, match_graphs};
//!
//! let a = Graph::from_edges(4, &[[0, 1], [1, 2], [2, 3]], true)?;
//! let b = Graph::from_edges(4, &[[3, 0], [0, 2], [2, 1]], true)?;
//! let matching = match_graphs(&a, &b, Priors::default(), &MatchOptions::default(), &Control::default())?;
//! assert_eq!(matching.pairs, [[0, 3], [1, 0], [2, 2], [3, 1]]);
//! assert_eq!(matching.confidence, Some(vec![1.0; 4]));
//! # Ok::<(), homolog::Error>(())
//! ```
//!
//! Every job takes its options as a struct with defaults, and a [`Control`] through which it can be
//! watched and cancelled. Work runs on the current `rayon` pool, and the answer does not depend on
//! the number of threads.

mod device;
#[cfg(feature = "nn")]
mod examples;
mod files;
#[cfg(feature = "nn")]
mod images;
mod index;
mod many;
mod photos;
mod plots;
#[cfg(feature = "nn")]
mod similarity;
mod spectral_plots;

pub use device::{Device, Placement};
pub use files::{
    build_pair, leave_out_incidental, leave_out_one_sided, qap_file, read_graph_pair,
    read_point_pair,
};
pub use homolog_core::align::{
    MatchOptions, PointMatching, Priors, Transform, match_graphs, match_points, shared_edges,
};
pub use homolog_core::assignment::{
    AssignOptions, Cost, assign, assign_batch, assign_scores, is_quick as assigns_at_once,
};
pub use homolog_core::edit::{self, distance, distances};
pub use homolog_core::many::{
    ManyMatching, ManyProblem, match_many, match_many_costs, match_many_points,
};
pub use homolog_core::pattern::{Copies, FindOptions, find, find_at_once};
pub use homolog_core::qap::{QapOptions, QapTerms, SparseProblem, qap, qap_affinity, qap_sparse};
pub use homolog_core::sinkhorn::{SinkhornOptions, Transport, sinkhorn, sinkhorn_scores};
pub use homolog_core::solvers::Method;
pub use homolog_core::{
    Attribute, Control, Error, Features, Graph, GraphParts, Matching, Neighbourhood, Objective,
    Points, Real, Report, Result, Scores, Status, Support, affinity, graph, memory, solvers,
    spectral,
};
pub use homolog_io as io;
pub use homolog_vision as vision;
pub use homolog_vision::scene::match_collection;
pub use homolog_vision::{extract, match_features};
pub use index::{CodeRows, Index, SearchOptions};
pub use many::{NamedMany, match_many_files};
pub use ndarray;
pub use photos::{draw_matches, draw_photo_matches, match_images, read_photo_pair};
pub use plots::{draw_graph_matching, draw_pairs, draw_point_matching};
pub use spectral_plots::draw_levels;
#[cfg(feature = "nn")]
pub use {
    examples::{ExampleFiles, Examples},
    homolog_nn as nn,
    images::{backbone_of, match_annotated, train_cie},
    photos::train_superglue,
    similarity::draw_attention,
    spectral_plots::draw_responses,
};
