//! The verbs whose answer is more than one matching.

use std::path::{Path, PathBuf};

use clap::Args;
use homolog::io::{self, CollectionOptions};
use homolog::{Control, FindOptions, Graph, NamedMany, Status};
use serde_json::{Value, json};

use crate::answer::graph_facts;
use crate::flags::{Common, Plot, Search, either, match_options};
use crate::{Failure, output};

#[derive(Args)]
pub struct Find {
    /// The graph to look for
    pattern: PathBuf,
    /// The graph to look in, or a collection of them
    host: PathBuf,
    /// A copy's nodes must have no other edges among them
    #[arg(long)]
    induced: bool,
    /// List every copy instead of the first; if there is none, the list is empty
    #[arg(long)]
    all: bool,
    /// List at most this many copies
    #[arg(long, value_name = "COUNT")]
    limit: Option<usize>,
    /// A table of the pattern's nodes: a name, then attributes that a copy must share
    #[arg(long, value_name = "FILE")]
    pattern_nodes: Option<PathBuf>,
    /// A table of the host's nodes
    #[arg(long, value_name = "FILE")]
    host_nodes: Option<PathBuf>,
    /// Read edges as directed [default: only if u,v and v,u have different weights]
    #[arg(long, conflicts_with = "undirected")]
    directed: bool,
    /// Read edges as undirected, whatever their weights
    #[arg(long)]
    undirected: bool,
    /// Return what was found after this many seconds
    #[arg(long, value_name = "SECONDS")]
    time_limit: Option<f64>,
    #[command(flatten)]
    plot: Plot,
}

#[derive(Args)]
pub struct MatchMany {
    /// Graphs or collections; or one .dd file with a problem for each two graphs
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The inputs are point sets
    #[arg(long)]
    points: bool,
    /// Read edges as directed where the file does not say
    #[arg(long, conflicts_with = "points")]
    directed: bool,
    /// Leave nodes alone that probably have no partner
    #[arg(long)]
    partial: bool,
    #[command(flatten)]
    search: Search,
}

impl Find {
    /// The pattern, and each host with its name.
    fn read(&self, common: &Common) -> Result<(Graph, Vec<Graph>, Vec<String>), Failure> {
        let (table, directed) = (common.table_options(), either(self.directed, self.undirected));
        let parts = |path: &Path, nodes: &Option<PathBuf>| {
            io::read_graph(path, nodes.as_deref(), &table).map(|file| file.parts)
        };
        let paths = [&self.pattern, &self.host];
        if !paths.iter().any(|path| io::is_collection(path)) {
            let both =
                [parts(&self.pattern, &self.pattern_nodes)?, parts(&self.host, &self.host_nodes)?];
            let [pattern, host] = homolog::build_pair(both, directed)
                .map_err(|(side, error)| io::Error::rule(paths[side])(error))?;
            return Ok((pattern, vec![host], Vec::new()));
        }
        let graphs = |path: &Path, nodes: &Option<PathBuf>| match nodes {
            Some(_) => Ok((
                vec![homolog::GraphParts { directed, ..parts(path, nodes)? }.build()?],
                Vec::new(),
            )),
            None => {
                let options = CollectionOptions {
                    directed: self.directed,
                    table: table.clone(),
                    ..Default::default()
                };
                io::read_collection(path, &options).map(|found| (found.graphs, found.names))
            }
        };
        let (patterns, (hosts, names)) =
            (graphs(&self.pattern, &self.pattern_nodes)?.0, graphs(&self.host, &self.host_nodes)?);
        let [pattern] = patterns.try_into().map_err(|_| {
            format!("{}: it holds several graphs; give one pattern", self.pattern.display())
        })?;
        Ok((pattern, hosts, names))
    }
}

pub fn find(verb: &Find, common: &Common, control: &Control) -> Result<String, Failure> {
    let ((pattern, hosts, names), control) =
        (verb.read(common)?, &control.limited(verb.time_limit)?);
    let (is_listing, is_many) = (verb.all || verb.limit.is_some(), hosts.len() > 1);
    let limit = if is_listing { verb.limit } else { Some(1) };
    let options = FindOptions {
        induced: verb.induced,
        limit,
        closest: !is_listing && !is_many,
        time_limit: None,
    };
    let found = hosts
        .iter()
        .map(|host| homolog::find(&pattern, host, &options, control))
        .collect::<homolog::Result<Vec<_>>>()?;
    let count: usize = found.iter().map(|copies| copies.count).sum();
    homolog::memory::reserve(400.0 * count as f64 * pattern.node_count() as f64, || {
        format!("a table of {count} copies")
    })?;
    let copies = found.iter().enumerate().flat_map(|(k, copies)| {
        (0..).map_while(|index| copies.get(index)).map(move |copy| (k, copy))
    });
    verb.plot.save(|| match copies.clone().next() {
        Some((k, copy)) => homolog::draw_graph_matching([&pattern, &hosts[k]], &copy),
        None => Ok(io::Drawing::summary(&[vec![("copies", 0)]], &[])),
    })?;
    let rows = copies.enumerate().flat_map(|(number, (k, copy))| {
        let (pattern, host, differences) = (&pattern, &hosts[k], found[k].differences);
        let name = names.get(k).filter(|_| is_many);
        copy.pairs.into_iter().map(move |[u, a]| {
            [json!(pattern.name(u)), json!(host.name(a)), json!(number), json!(differences)]
                .into_iter()
                .chain(name.map(|name| json!(name)))
                .collect()
        })
    });
    output::table(
        &["left", "right", "copy", "differences", "host"][..4 + usize::from(is_many)],
        rows,
        common,
    )?;
    let outcome = match (found[0].differences, found[0].status) {
        (0, _) => format!("{count} exact {}", if count == 1 { "copy" } else { "copies" }),
        (differences, Status::Optimal) => {
            format!("no exact copy; the closest place has {differences} differences")
        }
        (differences, _) => {
            format!("no exact copy found; the closest place found has {differences} differences")
        }
    };
    let cut = if found.iter().any(|copies| copies.status == Status::TimeLimit) {
        "; the time limit ended the search"
    } else {
        ""
    };
    let facts = graph_facts(&pattern).collect::<Vec<_>>().join(", ");
    Ok(format!("{}: {facts}; {outcome}{cut}", verb.pattern.display()))
}

pub fn match_many(verb: &MatchMany, common: &Common, control: &Control) -> Result<String, Failure> {
    let reading = CollectionOptions {
        directed: verb.directed,
        table: common.table_options(),
        ..Default::default()
    };
    let options = match_options(&verb.search, verb.partial);
    let NamedMany { found, inputs, items } =
        homolog::match_many_files(&verb.inputs, verb.points, &reading, &options, control)?;
    let mut members: Vec<_> = found
        .groups
        .iter()
        .enumerate()
        .flat_map(|(input, groups)| {
            groups.iter().enumerate().map(move |(item, &group)| (group, input, item))
        })
        .collect();
    members.sort_unstable();
    let row = |&(group, input, item): &(u32, usize, usize)| {
        let name =
            items[input].as_ref().map_or_else(|| item.to_string(), |names| names[item].clone());
        let confidence =
            found.confidence.as_ref().map(|all| json!((1e4 * all[input][item]).round() / 1e4));
        [json!(group), json!(inputs[input]), json!(name)]
            .into_iter()
            .chain(confidence)
            .collect::<Vec<Value>>()
    };
    let header =
        &["group", "input", "node", "confidence"][..3 + usize::from(found.confidence.is_some())];
    output::table(header, members.iter().map(row), common)?;
    let whole =
        members.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() == inputs.len()).count();
    let facts = [vec![("groups", found.group_count()), ("with a node of each input", whole)]];
    verb.search.plot.save(|| {
        Ok(io::Drawing::summary(&facts, &found.confidence.clone().unwrap_or_default().concat()))
    })?;
    let homolog::Report { objective, method, status, .. } = found.report;
    Ok(format!(
        "{} inputs; {} groups, {whole} with a node of each input; objective {} ({method}, {})",
        inputs.len(),
        found.group_count(),
        objective.to_f64() as f32,
        status.as_str()
    ))
}
