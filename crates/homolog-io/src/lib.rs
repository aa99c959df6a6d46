//! The files that homolog reads and writes.
//!
//! Every text table goes through one reader, [`table`], which settles the separator, comments, titles
//! and the header. The modules beside it only say what the columns mean.

mod archive;
mod attention_plot;
mod collection;
mod dd;
mod drawing;
mod error;
mod features;
mod folder;
mod formats;
mod idx;
mod keypoints;
mod labels;
mod levels_plot;
mod matching_plot;
mod matrix;
mod names;
mod npy;
mod pairs;
mod plots;
mod points;
mod qaplib;
mod signals;
mod table;
mod write;

pub use archive::Archive;
pub use attention_plot::GraphPanel;
pub use collection::{
    Collection, CollectionOptions, graph_of_record, is_collection, read_collection, record_of_graph,
};
pub use drawing::Drawing;
pub use error::{Error, Result};
pub use features::{
    features_bytes, features_json, features_of_bytes, holds_features, keypoints_csv, read_features,
    write_features,
};
pub use folder::{list_files, stamp};
pub use formats::{GraphFile, load_graph, read_graph};
pub use keypoints::{Annotation, find_annotation, read_annotations};
pub use labels::{Classes, LabelOptions, read_labels, read_node_classes};
pub use levels_plot::Level;
pub use matching_plot::MatchPanel;
pub use matrix::{Matrix, Numbers, read_matrix};
pub use names::Names;
pub use pairs::{Truth, read_pairs, read_seeds, read_similarity, read_truth};
pub use plots::Panel;
pub use points::read_points;
pub use qaplib::{Problem, Qaplib, read_many_problem, read_problem, read_qaplib};
pub use signals::{Signals, read_signals};
pub use table::{COLUMN_ROLES, TableOptions, edge_columns, is_category_name};
pub use write::{
    check_destination, is_formula, pairs_csv, replace_atomically, table_csv, take_turn,
    write_atomically,
};
