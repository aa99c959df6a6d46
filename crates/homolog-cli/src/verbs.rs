//! Each verb reads its files, calls the library and says what it found.

use std::path::Path;

use homolog::io::{self, Names, Numbers, Truth};
use homolog::nn::cie::Cie;
use homolog::vision::{Geometry, Matrix3};
use homolog::{
    AssignOptions, Attribute, Control, Graph, MatchOptions, Matching, Priors, QapOptions, Transform,
};

use crate::arguments::{Assign, Common, MatchGraphs, MatchPoints, Qap, Search, Verb, either};

/// What an answer says about positions.
pub enum Placement {
    None,
    /// How the left points move onto the right ones.
    Moved(Transform),
    /// Each pair's left and right position, and the model that they obey.
    Pixels([Vec<[f64; 2]>; 2], Option<(Geometry, Matrix3)>),
}

pub struct Answer {
    pub matching: Matching,
    pub names: [Names; 2],
    pub truth: Option<Truth>,
    pub placement: Placement,
    /// How each file was read.
    pub inputs: Vec<String>,
    /// What the objective means for this verb.
    pub outcome: String,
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

pub fn truth(common: &Common, names: &[Names; 2]) -> io::Result<Option<Truth>> {
    common
        .truth
        .as_ref()
        .map(|path| io::read_truth(path, names, &common.table_options()))
        .transpose()
}

pub fn match_options(search: &Search, partial: bool) -> MatchOptions {
    MatchOptions {
        method: search.method,
        partial,
        complete: false,
        time_limit: search.time_limit,
        seed: search.seed,
    }
}

fn described(path: &Path, facts: impl IntoIterator<Item = String>) -> String {
    format!("{}: {}", path.display(), facts.into_iter().collect::<Vec<_>>().join(", "))
}

fn attribute_facts<'a>(
    kind: &'a str,
    attributes: &'a [Attribute],
) -> impl Iterator<Item = String> + 'a {
    attributes.iter().map(move |attribute| match attribute.values {
        homolog::graph::Values::Numeric { .. } => {
            format!("numeric {kind} attribute {:?}", attribute.name)
        }
        homolog::graph::Values::Categorical { .. } => {
            format!("categorical {kind} attribute {:?}", attribute.name)
        }
    })
}

pub fn graph_facts(graph: &Graph) -> impl Iterator<Item = String> {
    let direction = if graph.is_directed() { "directed" } else { "undirected" };
    let weights = if graph.is_weighted() { "weighted" } else { "unweighted" };
    let repeats = graph.repeated_edges();
    [
        format!("{} nodes", graph.node_count()),
        format!("{} edges", graph.edge_count()),
        direction.into(),
        weights.into(),
    ]
    .into_iter()
    .chain((repeats > 0).then(|| format!("{repeats} repeated edges merged")))
    .chain(attribute_facts("node", graph.node_attributes()))
    .chain(attribute_facts("edge", graph.arc_attributes()))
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
    Ok(Answer { matching, names, truth, placement: Placement::None, inputs, outcome })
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
        placement: Placement::Moved(found.transform),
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
        placement: Placement::None,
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
        placement: Placement::None,
        inputs,
        outcome,
    })
}
