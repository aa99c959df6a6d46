//! What the command line takes.

use clap::{Parser, Subcommand};

use crate::classify::Predict;
use crate::collections::Query;
use crate::flags::Common;
use crate::groups::{Find, MatchMany};
use crate::photos::Extract;
use crate::train::Train;
use crate::verbs::Verb;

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
