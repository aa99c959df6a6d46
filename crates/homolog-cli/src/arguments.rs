//! What the command line takes.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand};
use homolog::io::{COLUMN_ROLES, Drawing, TableOptions};
use homolog::{Device, Method};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::classify::Predict;
use crate::collections::Query;
use crate::groups::{Find, MatchMany};
use crate::photos::{Extract, MatchImages};
use crate::train::Train;

/// Finds what corresponds to what, and says how sure it is.
#[derive(Parser)]
#[command(name = "homolog", bin_name = "homolog", version)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Verb(Verb),
    /// Match many graphs or point sets, consistently round every cycle
    #[command(after_help = "Example:\n  homolog match-many a.csv b.csv c.csv -o groups.csv")]
    MatchMany(MatchMany),
    /// Find the copies of a pattern in a graph, or else the closest place
    #[command(after_help = "Example:\n  homolog find motif.csv network.csv --induced --all")]
    Find(Find),
    #[command(flatten)]
    Query(Query),
    /// Find the keypoints of a photograph, and save them for match-images
    #[command(after_help = "Example:\n  homolog extract a.jpg -o a.npz")]
    Extract(Extract),
    /// Classify signals, nodes or graphs with a model from `homolog train chebnet`
    #[command(
        after_help = "Example:\n  homolog predict model.safetensors images.npy -o classes.csv"
    )]
    Predict(Predict),
    /// Train a model, and write it to the file that -o names
    #[command(
        subcommand,
        after_help = "Example:\n  homolog train chebnet MUTAG -o model.safetensors"
    )]
    Train(Train),
    /// Print the script that completes this command in a shell
    #[command(
        after_help = "Example:\n  homolog completions bash > ~/.local/share/bash-completion/completions/homolog"
    )]
    Completions { shell: clap_complete::Shell },
}

/// The verbs that give a matching.
#[derive(Subcommand)]
pub enum Verb {
    /// Match the nodes of two graphs
    #[command(after_help = "Example:\n  homolog match left.csv right.csv --directed -o pairs.csv")]
    Match(MatchGraphs),
    /// Match two point sets under any rotation, shift and units
    #[command(after_help = "Example:\n  homolog match-points before.csv after.csv --json")]
    MatchPoints(MatchPoints),
    /// Solve a linear assignment exactly
    #[command(after_help = "Example:\n  homolog assign costs.csv --max-cost 0.5")]
    Assign(Assign),
    /// Solve a quadratic assignment
    #[command(after_help = "Example:\n  homolog qap nug30.dat --time-limit 1")]
    Qap(Qap),
    /// Match two photographs, or a folder of them for COLMAP
    #[command(
        after_help = "Examples:\n  homolog match-images a.jpg b.jpg --plot matches.png\n  homolog match-images photos --colmap scene.db\n  homolog match-images a.png b.png --model model.safetensors --keypoints keypoints.json --plot pairs.png"
    )]
    MatchImages(MatchImages),
}

#[derive(Args)]
pub struct MatchGraphs {
    /// An edge list, an adjacency table, GraphML, GML, GEXF, Matrix Market, JSON, .npy or .npz; - is standard input
    pub left: PathBuf,
    /// The graph to match it to
    pub right: PathBuf,
    /// Read edges as directed [default: only if u,v and v,u have different weights]
    #[arg(long, conflicts_with = "undirected")]
    pub directed: bool,
    /// Read edges as undirected, whatever their weights
    #[arg(long)]
    pub undirected: bool,
    /// A table of the left nodes: a name, then attributes
    #[arg(long, value_name = "FILE")]
    pub left_nodes: Option<PathBuf>,
    /// A table of the right nodes
    #[arg(long, value_name = "FILE")]
    pub right_nodes: Option<PathBuf>,
    /// A table of left,right pairs to keep
    #[arg(long, value_name = "FILE")]
    pub seeds: Option<PathBuf>,
    /// A table of left,right,similarity, or a .npy matrix; higher is more alike
    #[arg(long, value_name = "FILE")]
    pub similarity: Option<PathBuf>,
    /// Match with a trained model, on the numeric columns of the node tables in their order
    #[arg(long, value_name = "FILE", conflicts_with_all = ["seeds", "similarity", "partial", "method", "time_limit"])]
    pub model: Option<PathBuf>,
    /// Leave nodes unmatched that probably have no partner
    #[arg(long)]
    pub partial: bool,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Args)]
pub struct MatchPoints {
    /// A table or .npy array with one point in each row
    pub left: PathBuf,
    /// The points to match them to
    pub right: PathBuf,
    /// Have a named method leave outliers unmatched, as auto does
    #[arg(long)]
    pub partial: bool,
    /// Match every point of the smaller set
    #[arg(long, conflicts_with = "partial")]
    pub complete: bool,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Args)]
pub struct Assign {
    /// A matrix as a table or .npy, where inf forbids a pair, or a table of left,right,cost
    pub cost: PathBuf,
    #[command(flatten)]
    pub plot: Plot,
    /// Seek the largest total
    #[arg(long)]
    pub maximize: bool,
    /// Leave rows and columns unmatched rather than pay more than this for a pair
    #[arg(long, value_name = "COST", allow_negative_numbers = true)]
    pub max_cost: Option<f64>,
}

#[derive(Args)]
pub struct Qap {
    /// A QAPLIB file (the size, then two matrices) or a .dd file
    pub file: PathBuf,
    /// Seek the largest objective
    #[arg(long)]
    pub maximize: bool,
    #[command(flatten)]
    pub search: Search,
}

#[derive(Args)]
pub struct Search {
    /// The solver
    #[arg(long, default_value = Method::default().name(), value_parser = PossibleValuesParser::new(Method::NAMES).try_map(|name| name.parse::<Method>()))]
    pub method: Method,
    /// Return the best answer so far after this many seconds
    #[arg(long, value_name = "SECONDS")]
    pub time_limit: Option<f64>,
    /// The seed of the random numbers
    #[arg(long, default_value_t)]
    pub seed: u64,
    #[command(flatten)]
    pub plot: Plot,
}

#[derive(Args)]
pub struct Plot {
    /// Draw the result, as .png or .svg
    #[arg(long = "plot", value_name = "FILE", value_parser = picture)]
    path: Option<PathBuf>,
}

/// A picture that could not be written is refused before the work.
fn picture(text: &str) -> homolog::io::Result<PathBuf> {
    let path = PathBuf::from(text);
    Drawing::check_path(&path).and(homolog::io::check_destination(&path)).map(|()| path)
}

impl Plot {
    pub fn save(&self, draw: impl FnOnce() -> homolog::Result<Drawing>) -> homolog::io::Result<()> {
        self.path.as_ref().map_or(Ok(()), |path| draw()?.save(path))
    }
}

fn column(text: &str) -> Result<(String, String), String> {
    let choice = crate::collections::assignment(text)
        .ok()
        .filter(|choice| COLUMN_ROLES.contains(&choice.0.as_str()));
    choice.ok_or_else(|| {
        format!("write one of {}, then = and the column's name", COLUMN_ROLES.join(", "))
    })
}

#[derive(Args)]
#[command(next_help_heading = "Input and output")]
pub struct Common {
    /// Write the result to this file instead of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the whole result as JSON instead of the pairs as CSV
    #[arg(long, global = true)]
    pub json: bool,
    /// Score the result against a table of the true left,right pairs
    #[arg(long, global = true, value_name = "FILE")]
    pub truth: Option<PathBuf>,
    /// The number of threads [default: all cores]
    #[arg(long, global = true, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Where the learned models and softassign run
    #[arg(long, global = true, default_value = "cpu", value_name = "cpu|gpu", value_parser = choice::<Device>)]
    pub device: Device,
    /// What separates cells: one character, "tab" or "space" [default: found from each file]
    #[arg(long, global = true, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The first row of each table names its columns [default: found from each file]
    #[arg(long, global = true, conflicts_with = "no_header")]
    header: bool,
    /// The first row of each table is data
    #[arg(long, global = true)]
    no_header: bool,
    /// Leave out the column of this name; may be repeated
    #[arg(long, global = true, value_name = "COLUMN")]
    ignore: Vec<String>,
    /// Choose a column by name, as in source=pre_id. The roles are source, target, weight, id, left, right, value, x, y and z; may be repeated
    #[arg(long, global = true, value_name = "ROLE=NAME", value_parser = column)]
    column: Vec<(String, String)>,
}

impl Common {
    pub fn table_options(&self) -> TableOptions {
        TableOptions {
            delimiter: self.delimiter,
            header: either(self.header, self.no_header),
            ignore: self.ignore.clone(),
            columns: self.column.clone(),
        }
    }
}

/// Parses one of the library's choices by its name.
pub fn choice<T: DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.replace('-', "_").into_deserializer())
}

/// What a flag and its opposite say, if either is given.
pub fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("use one ASCII character, \"tab\" or \"space\""),
    }
}
