//! The verbs on collections of graphs. Each gives a table.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use homolog::edit::{self, DistanceOptions, EditCosts, Price};
use homolog::io::{self, Collection, Drawing};
use homolog::nn::gmn::{Gmn, Supervision};
use homolog::{Control, Graph, Index, SearchOptions, Status};
use serde_json::{Value, json};

use crate::classify::{self, Data};
use crate::flags::{Common, Reading, assignment};
use crate::{Failure, output};

#[derive(Subcommand)]
pub enum Query {
    /// Say how far apart two graphs are, or those of two collections
    #[command(
        after_help = "Examples:\n  homolog distance a.mol b.mol --json\n  homolog distance a.csv b.csv --model model.safetensors --plot attention.png"
    )]
    Distance(Distance),
    /// Prepare a collection for search, in the file that -o names
    #[command(
        after_help = "Examples:\n  homolog index molecules.sdf -o molecules.index\n  homolog index more.sdf -o molecules.index --add"
    )]
    Index(Build),
    /// Find the graphs in an index that are nearest to some queries
    #[command(after_help = "Example:\n  homolog search molecules.index query.mol -k 5")]
    Search(Search),
    /// Score a model from `homolog train gmn` or `homolog train chebnet`
    #[command(
        after_help = "Examples:\n  homolog eval gmn.safetensors test.jsonl --label function\n  homolog eval chebnet.safetensors images.npy --labels classes.npy"
    )]
    Eval(Eval),
}

#[derive(Args)]
struct Costs {
    /// The cost of an edit, such as node-insert=2 or node-substitute:C:N=0.5; may be repeated [default: all 1]
    #[arg(long, value_name = "EDIT[:LABELS]=COST", value_parser = assignment, conflicts_with = "model")]
    cost: Vec<(String, String)>,
}

impl Costs {
    fn parse(&self) -> Result<EditCosts, Failure> {
        let mut costs = EditCosts::default();
        for (key, value) in &self.cost {
            let (mut parts, refuse) = (key.split(':').map(String::from), |cure| {
                homolog::Error::invalid("--cost", format!("{key}={value} is not allowed"), cure)
            });
            let price: &mut Price = costs
                .price(&parts.next().unwrap_or_default().replace('-', "_"))
                .ok_or_else(|| refuse("name node or edge, then -insert, -delete or -substitute"))?;
            price.set(parts.collect(), value.parse().map_err(|_| refuse("give a number"))?);
        }
        Ok(costs)
    }
}

#[derive(Args)]
pub struct Distance {
    /// A graph or a collection
    left: PathBuf,
    /// The one to compare it with
    right: PathBuf,
    #[command(flatten)]
    costs: Costs,
    /// The seconds for each pair, after which the best edit path so far counts
    #[arg(long, value_name = "SECONDS", default_value_t = edit::TIME_LIMIT, conflicts_with = "model")]
    time_limit: f64,
    /// Give the similarity by a model from `homolog train gmn`, instead of the edit distance
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Draw the matching model's attention between two graphs, as .png or .svg
    #[arg(long, value_name = "FILE", requires = "model")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
pub struct Build {
    /// JSON Lines or SDF, gzipped or not; a TU folder; or a folder of graph files
    collection: PathBuf,
    /// Index the vectors of this embedding model [default: search by edit distance]
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Keep only the vectors' signs
    #[arg(long, requires = "model")]
    binary: bool,
    /// Add to the index that -o names, with its own settings
    #[arg(long, conflicts_with_all = ["binary", "cost"])]
    add: bool,
    #[command(flatten)]
    costs: Costs,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
pub struct Search {
    /// A file from `homolog index`
    index: PathBuf,
    /// A graph or a collection
    queries: PathBuf,
    /// How many graphs to list for each query
    #[arg(short, long, default_value_t = SearchOptions::default().k)]
    k: usize,
    /// Check that the index was built with this model
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// Order the nearest candidates again by this matching model
    #[arg(long, value_name = "FILE")]
    rerank: Option<PathBuf>,
    /// How many candidates it scores
    #[arg(long, value_name = "COUNT", default_value_t = SearchOptions::default().candidates, requires = "rerank")]
    candidates: usize,
    /// The seconds for each query of a search by edit distance
    #[arg(long, value_name = "SECONDS", default_value_t = SearchOptions::default().time_limit.unwrap_or(f64::INFINITY))]
    time_limit: f64,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
pub struct Eval {
    /// A model from `homolog train gmn` or `homolog train chebnet`
    model: PathBuf,
    #[command(flatten)]
    data: Data,
    /// The seed of the pairs that are drawn for a GMN
    #[arg(long, default_value_t)]
    seed: u64,
}

pub fn supervision(collection: &Collection, label: Option<&str>) -> io::Result<Supervision> {
    label.map_or(Ok(Supervision::Edits), |field| collection.field(field).map(Supervision::Labels))
}

pub fn described(collection: &Collection) -> String {
    let total = |count: fn(&Graph) -> usize| collection.graphs.iter().map(count).sum::<usize>();
    let direction =
        if collection.graphs.iter().any(Graph::is_directed) { "directed" } else { "undirected" };
    let (path, count) = (collection.path.display(), collection.graphs.len());
    format!(
        "{path}: {count} graph{}, {} nodes, {} edges, {direction}",
        if count == 1 { "" } else { "s" },
        total(Graph::node_count),
        total(Graph::edge_count)
    )
}

/// Writes the result, and returns the summary.
pub fn run(query: &Query, common: &Common, control: &Control) -> Result<String, Failure> {
    match query {
        Query::Distance(verb) => distance(verb, common, control),
        Query::Index(verb) => index(verb, common, control),
        Query::Search(verb) => search(verb, common, control),
        Query::Eval(verb) if homolog::nn::file::kind(&verb.model)? == "chebnet" => {
            classify::eval(&verb.model, &verb.data, common, control)
        }
        Query::Eval(verb) => eval(verb, common, control),
    }
}

fn distance(verb: &Distance, common: &Common, control: &Control) -> Result<String, Failure> {
    verb.plot
        .as_deref()
        .map_or(Ok(()), |path| Drawing::check_path(path).and(io::check_destination(path)))?;
    let model = verb.model.as_deref().map(Gmn::load).transpose()?;
    let directed = model.as_ref().is_some_and(|model| model.options().directed);
    let (left, right) = (
        verb.reading.read_whole(&verb.left, directed, common)?,
        verb.reading.read(&verb.right, directed, common)?,
    );
    let (inputs, count) = (
        format!("{}; {}", described(&left), described(&right)),
        left.graphs.len() * right.graphs.len(),
    );
    homolog::memory::reserve(400.0 * count as f64, || format!("a table of {count} pairs"))?;
    let ends = |at: usize| [at / right.graphs.len(), at % right.graphs.len()];
    let row = |at: usize, rest: Vec<Value>| {
        [vec![json!(left.names[ends(at)[0]]), json!(right.names[ends(at)[1]])], rest].concat()
    };
    let pairs: Vec<_> =
        (0..count).map(ends).map(|[i, j]| [&left.graphs[i], &right.graphs[j]]).collect();
    if let Some(model) = model {
        if let Some(path) = &verb.plot {
            let [pair] = pairs[..] else {
                return Err(format!(
                    "--plot draws one pair, but there are {count}; give one graph on each side"
                )
                .into());
            };
            homolog::draw_attention(pair, &model.explain(pair, control)?)?.save(path)?;
        }
        let rows = model
            .similarity(&pairs, control)?
            .into_iter()
            .enumerate()
            .map(|(at, score)| row(at, vec![output::short(score)]));
        return output::table(&["left", "right", "similarity"], rows, common).map(|()| inputs);
    }
    let options = DistanceOptions { costs: verb.costs.parse()?, time_limit: Some(verb.time_limit) };
    if let (&[[a, b]], true) = (&pairs[..], common.json) {
        let found = homolog::distance(a, b, &options, control)?;
        let names = |graph: &Graph, ends: Option<[usize; 2]>, is_edge: bool| {
            ends.map(|[u, v]| {
                if is_edge { json!([graph.name(u), graph.name(v)]) } else { json!(graph.name(u)) }
            })
        };
        let edit = |edit: &edit::Edit| json!({"edit": edit.name(), "left": names(a, edit.left, edit.is_edge), "right": names(b, edit.right, edit.is_edge), "cost": edit.cost});
        let whole = json!({
            "distance": found.bounds.value,
            "lower_bound": found.bounds.lower,
            "status": found.bounds.status(),
            "pairs": found.matching.pairs.iter().map(|&[u, v]| json!({"left": a.name(u), "right": b.name(v)})).collect::<Value>(),
            "edits": found.edits.iter().map(edit).collect::<Value>(),
        });
        return output::write(format!("{whole:#}\n").as_bytes(), common).map(|()| inputs);
    }
    let found = homolog::distances(&left.graphs, &right.graphs, &options, control)?;
    let rows = found.iter().enumerate().map(|(at, bounds)| {
        row(at, vec![json!(bounds.value), json!(bounds.lower), json!(bounds.status())])
    });
    output::table(&["left", "right", "distance", "lower_bound", "status"], rows, common)?;
    Ok(format!(
        "{inputs}; {} of {count} distances proven exact",
        found.iter().filter(|bounds| bounds.status() == Status::Optimal).count()
    ))
}

fn index(verb: &Build, common: &Common, control: &Control) -> Result<String, Failure> {
    let (path, model) = (
        common.output.clone().unwrap_or_default(),
        verb.model.as_deref().map(Gmn::load).transpose()?,
    );
    let _turn = verb.add.then(|| io::take_turn(&path));
    let mut index = match model {
        _ if verb.add => Index::load(&path).and_then(|index| {
            model.map_or(Ok(()), |model| index.check_model(&model)).map(|()| index)
        })?,
        Some(model) => Index::by_model(model, verb.binary)?,
        None => Index::by_edit_distance(verb.costs.parse()?)?,
    };
    let collection = verb.reading.read(&verb.collection, index.is_directed(), common)?;
    index.add(&collection.graphs, collection.given_names(), control)?;
    index.save(&path)?;
    Ok(format!(
        "{}; {}: {} in all, searched by {}",
        described(&collection),
        path.display(),
        index.len(),
        index.describe()
    ))
}

fn search(verb: &Search, common: &Common, control: &Control) -> Result<String, Failure> {
    let (index, options) = (
        Index::load(&verb.index)?,
        SearchOptions { k: verb.k, candidates: verb.candidates, time_limit: Some(verb.time_limit) },
    );
    verb.model.as_deref().map_or(Ok(()), |path| index.check_model(&Gmn::load(path)?))?;
    let queries = verb.reading.read(&verb.queries, index.is_directed(), common)?;
    let found = match &verb.rerank {
        Some(path) => {
            index.search_and_rerank(&queries.graphs, &Gmn::load(path)?, &options, control)?
        }
        None => index.search(&queries.graphs, &options, control)?,
    };
    let rows = queries.names.iter().zip(&found).flat_map(|(query, found)| {
        let (index, ranked) = (&index, (1..).zip(found.indices.iter().zip(&found.distances)));
        ranked.map(move |(rank, (&at, &distance))| {
            vec![
                json!(query),
                json!(rank),
                json!(at),
                json!(index.name(at)),
                output::short(distance as f32),
                json!(found.status),
            ]
        })
    });
    output::table(&["query", "rank", "index", "name", "distance", "status"], rows, common)?;
    let cut = found.iter().filter(|found| found.status != Status::Optimal).count();
    let warning = if cut > 0 {
        format!("; {cut} reached the time limit, and may have missed nearer graphs")
    } else {
        String::new()
    };
    Ok(format!(
        "{}; searched {} by {}{warning}",
        described(&queries),
        index.len(),
        index.describe()
    ))
}

fn eval(verb: &Eval, common: &Common, control: &Control) -> Result<String, Failure> {
    let (model, data) = (Gmn::load(&verb.model)?, &verb.data);
    if data.labels.is_some() || data.nodes.is_some() {
        return Err("--labels and --nodes are for ChebNet models; name a field with --label".into());
    }
    let collection = data.reading.read(&data.data, model.options().directed, common)?;
    let found = model.evaluate(
        &collection.graphs,
        &supervision(&collection, data.label.as_deref())?,
        verb.seed,
        control,
    )?;
    let rows = found.scores().map(|(name, share)| vec![json!(name), output::short(share as f32)]);
    output::table(&["measure", "value"], rows, common)?;
    Ok(format!(
        "{}; scored on {}",
        described(&collection),
        data.label.as_deref().unwrap_or("random edits")
    ))
}
