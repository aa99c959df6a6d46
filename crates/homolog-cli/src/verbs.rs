//! Each verb reads its files, calls the library and says what it found.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use homolog::io::{self, Names, Numbers};
use homolog::nn::cie::Cie;
use homolog::{AssignOptions, Control, MatchOptions, Priors, QapOptions};

use crate::answer::{Answer, Positions, attribute_facts, graph_facts, truth};
use crate::flags::{Common, Plot, Search, either, match_options};
use crate::photos::MatchImages;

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

pub fn answer(verb: &Verb, common: &Common, control: &Control) -> io::Result<Answer> {
    match verb {
        Verb::Match(verb) => match_graphs(verb, common, control),
        Verb::MatchPoints(verb) => match_points(verb, common, control),
        Verb::Assign(verb) => assign(verb, common, control),
        Verb::MatchImages(verb) => crate::photos::match_images(verb, common, control),
        Verb::Qap(verb) => qap(verb, common, control),
    }
}

fn described(path: &Path, facts: impl IntoIterator<Item = String>) -> String {
    format!("{}: {}", path.display(), facts.into_iter().collect::<Vec<_>>().join(", "))
}

fn match_graphs(verb: &MatchGraphs, common: &Common, control: &Control) -> io::Result<Answer> {
    let (paths, tables) = ([&*verb.left, &verb.right], common.table_options());
    let nodes = [verb.left_nodes.as_deref(), verb.right_nodes.as_deref()];
    let (graphs, remarks) =
        homolog::read_graph_pair(paths, nodes, either(verb.directed, verb.undirected), &tables)?;
    let names = graphs.each_ref().map(|graph| Names::or_indices(graph.names(), graph.node_count()));
    let seeds =
        verb.seeds.as_ref().map(|path| io::read_seeds(path, &names, &tables)).transpose()?;
    let similarity = verb
        .similarity
        .as_ref()
        .map(|path| io::read_similarity(path, &names, &tables))
        .transpose()?;
    let truth = truth(common, &names)?;

    let [a, b] = &graphs;
    let priors =
        Priors { seeds: seeds.as_deref().unwrap_or_default(), similarity: similarity.as_ref() };
    let matching = match &verb.model {
        Some(path) => Cie::load(path)?.match_graphs(&[[a, b]], control)?.remove(0),
        None => homolog::match_graphs(
            a,
            b,
            priors,
            &match_options(&verb.search, verb.partial),
            control,
        )?,
    };
    verb.search.plot.save(|| homolog::draw_graph_matching([a, b], &matching))?;
    let inputs = (0..2)
        .map(|side| described(paths[side], graph_facts(&graphs[side]).chain(remarks[side].clone())))
        .collect();
    let outcome = format!(
        "{} of {} left edges conserved",
        homolog::shared_edges(a, b, &matching),
        a.edge_count()
    );
    Ok(Answer { matching, names, truth, positions: Positions::None, inputs, outcome })
}

fn match_points(verb: &MatchPoints, common: &Common, control: &Control) -> io::Result<Answer> {
    let paths = [&*verb.left, &verb.right];
    let (sets, remarks) = homolog::read_point_pair(paths, &common.table_options())?;
    let names =
        sets.each_ref().map(|points| Names::or_indices(points.names.as_deref(), points.len()));
    let truth = truth(common, &names)?;
    let found = homolog::match_points(
        &sets[0],
        &sets[1],
        &MatchOptions { complete: verb.complete, ..match_options(&verb.search, verb.partial) },
        control,
    )?;
    verb.search.plot.save(|| {
        Ok(homolog::draw_point_matching(sets.each_ref(), &found.matching, &found.transform))
    })?;
    let input = |side: usize| {
        let size = format!("{} points in {} dimensions", sets[side].len(), sets[side].dimension());
        let attributes = attribute_facts("point", &sets[side].attributes);
        described(paths[side], [size].into_iter().chain(attributes).chain(remarks[side].clone()))
    };
    let inputs = vec![input(0), input(1)];
    let mirrored = if found.transform.is_mirrored() { " after mirroring" } else { "" };
    let outcome = format!(
        "root mean square distance {}{mirrored}",
        found.matching.report.objective.to_f64() as f32
    );
    Ok(Answer {
        matching: found.matching,
        names,
        truth,
        positions: Positions::Moved(found.transform),
        inputs,
        outcome,
    })
}

fn assign(verb: &Assign, common: &Common, control: &Control) -> io::Result<Answer> {
    let io::Matrix { numbers, names } = io::read_matrix(&verb.cost, &common.table_options())?;
    let truth = truth(common, &names)?;
    let options = AssignOptions { maximize: verb.maximize, max_cost: verb.max_cost };
    let matching = match &numbers {
        Numbers::Real(cost) => homolog::assign_scores(cost, &options, control),
        Numbers::Integer(cost) => homolog::assign_scores(cost, &options, control),
        Numbers::Unsigned(cost) => homolog::assign_scores(cost, &options, control),
    };
    let (matching, support) = (matching.map_err(io::Error::rule(&verb.cost))?, numbers.support());
    verb.plot.save(|| Ok(homolog::draw_pairs(&matching)))?;
    let listed = (!support.is_dense()).then(|| format!("{} listed pairs", support.len()));
    let inputs = vec![described(
        &verb.cost,
        [format!("{} × {} costs", support.rows, support.columns)].into_iter().chain(listed),
    )];
    Ok(Answer {
        outcome: format!("total {}", matching.report.objective),
        matching,
        names,
        truth,
        positions: Positions::None,
        inputs,
    })
}

fn qap(verb: &Qap, common: &Common, control: &Control) -> io::Result<Answer> {
    let Search { method, time_limit, seed, .. } = verb.search;
    let options = QapOptions { maximize: verb.maximize, method, time_limit, seed };
    let matching = homolog::qap_file(&verb.file, &options, control)?;
    verb.search.plot.save(|| Ok(homolog::draw_pairs(&matching)))?;
    let sizes =
        [0, 1].map(|side| matching.pairs.iter().map(|pair| pair[side] + 1).max().unwrap_or(0));
    let names = sizes.map(|size| Names::or_indices(None, size));
    let is_sparse = matching.report.method == "fusion moves";
    let kind = if is_sparse {
        "sparse problem".into()
    } else {
        format!("QAPLIB problem of size {}", sizes[0])
    };
    let inputs = vec![described(&verb.file, [kind])];
    let outcome = format!("objective {}", matching.report.objective);
    Ok(Answer {
        truth: truth(common, &names)?,
        matching,
        names,
        positions: Positions::None,
        inputs,
        outcome,
    })
}
