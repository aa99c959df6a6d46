//! The native half of the Python package. `python/homolog` coerces arguments and documents them.

mod chebnet;
mod cie;
mod collections;
mod convert;
mod errors;
mod features;
mod gmn;
mod graph;
mod groups;
mod index;
mod jobs;
mod lightglue;
mod matching;
mod models;
mod photos;
mod pictures;
mod placement;
mod runner;
mod scene;
mod spectral;
mod state;
mod superglue;

#[pyo3::pymodule]
mod _homolog {
    #[pymodule_export]
    use crate::convert::reserve;
    #[pymodule_export]
    use crate::graph::{Parts, PointSet, edge_columns, is_category_name, is_collection};
    #[pymodule_export]
    use crate::jobs::{
        assign, assign_batch, assign_tiny, match_graphs, match_points, qap, qap_affinity, qap_file,
        run_command, sinkhorn,
    };
    #[pymodule_export]
    use crate::matching::Matching;

    #[pymodule_export]
    use crate::cie::{Cie, describe};
    #[pymodule_export]
    use crate::models::{History, weights_path};
    #[pymodule_export]
    use crate::photos::{
        check_features, extract, holds_features, match_features, match_images, read_features,
        verify, write_features,
    };
    #[pymodule_export]
    use crate::superglue::SuperGlue;
    #[pymodule_export]
    use crate::{
        chebnet::ChebNet,
        collections::{Collection, Edits, distance, distances},
        gmn::Gmn,
        groups::{Copies, ManyMatching},
        index::Index,
        lightglue::LightGlue,
        placement::Placement,
        scene::{Scene, match_collection, match_photos, read_matches, read_photo},
        spectral::{Coarsening, Operator},
    };

    #[pymodule_export]
    const DEFAULT_BACKBONE: &str = homolog::vision::DEFAULT_BACKBONE;
    #[pymodule_export]
    const DISTANCE_TIME_LIMIT: f64 = homolog::edit::TIME_LIMIT;
    #[pymodule_export]
    const MAX_KEYPOINTS: usize = homolog::vision::MAX_KEYPOINTS;
    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
