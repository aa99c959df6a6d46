//! The steps of matching two point sets: match their neighbourhood graphs, then weigh each pair by
//! how well the other pairs predict it.

use homolog_kernels::blocks;

use super::chain::Model;
use super::edge_model::Classes;
use super::evidence::Evidence;
use super::geometry::Geometry;
use super::graphs::BYTES_PER_PAIR;
use super::pair::{Pair, mix};
use super::posterior::{Posterior, Run};
use super::relaxation::{Recipe, Relaxation};
use super::symmetry::symmetries;
use super::{MatchOptions, Transform, frames};
use crate::matching::{NONE, complete, inverse, pairs_of};
use crate::solvers::{Method, Rrwm, Solution};
use crate::{
    Control, Error, Graph, Matching, Neighbourhood, Objective, Points, Report, Result, Status,
};
use crate::{memory, statistics};

/// Beyond this many pairs, a transform is sought first.
const MOST_DENSE: f64 = 1e6;

/// A matching of points. Its objective is the root mean square distance between the transformed left
/// points and their partners.
#[derive(Clone, Debug, PartialEq)]
pub struct PointMatching {
    pub matching: Matching,
    pub transform: Transform,
}

/// Finds which points of `a` and `b` correspond, under any rotation, shift and units.
pub fn match_points(
    a: &Points,
    b: &Points,
    options: &MatchOptions,
    control: &Control,
) -> Result<PointMatching> {
    let control = &control.limited(options.time_limit)?;
    options.method.validate()?;
    if a.dimension() != b.dimension() {
        let problem = format!(
            "the left ones have {} coordinates and the right ones {}",
            a.dimension(),
            b.dimension()
        );
        return Err(Error::invalid("points", problem, "give both the same axes"));
    }
    let [(left, from, left_unit), (right, to, right_unit)] = [a, b].map(Points::normalised);
    let mut matching = match a.len() <= b.len() {
        true => match_normalised([&left, &right], options, control)?,
        false => match_normalised([&right, &left], options, control)?.flipped(),
    };

    let confident = matching
        .pairs
        .iter()
        .zip(matching.confidence.iter().flatten())
        .filter(|pair| *pair.1 > 0.5);
    let confident: Vec<[usize; 2]> = confident.map(|pair| *pair.0).collect();
    let basis = if confident.len() > a.dimension() { &confident } else { &matching.pairs };
    let mut transform = Transform::fit([&left, &right], basis);
    let squares = matching
        .pairs
        .iter()
        .map(|&[i, j]| right.squared_distance(j, &transform.apply(left.point(i))));
    matching.report.objective = Objective::Real(right_unit * statistics::mean(squares).sqrt());
    transform.linear.iter_mut().flatten().for_each(|value| *value *= right_unit / left_unit);
    let moved = Transform { shift: vec![0.0; to.len()], ..transform.clone() }.apply(&from);
    (0..to.len())
        .for_each(|k| transform.shift[k] = to[k] + right_unit * transform.shift[k] - moved[k]);
    Ok(PointMatching { matching, transform })
}

/// Matches large sets without a score on every pair, if one transform brings many of their points together.
fn match_clouds(
    points: [&Points; 2],
    options: &MatchOptions,
    control: &Control,
) -> Result<Option<Matching>> {
    let evidence = Evidence::new(points.map(Points::len), &Default::default(), None);
    let geometry = Geometry::new(points, &evidence);
    let Some(fit) = frames::search(points, geometry.spacing, &[], &control.portion(0.6))? else {
        return Ok(None);
    };
    let is_found = fit.score > 0.25;
    if !is_found && control.spent() < 0.5 {
        return Ok(None);
    }
    let (mut partners, chances) = geometry.refine_nearby(&fit.transform, &control.portion(0.6))?;
    let trust =
        f64::from(is_found) / (1 + symmetries(points[1], 0.4 * geometry.spacing).len()) as f64;
    if options.complete {
        complete(&mut partners, points[1].len());
    }
    let status =
        if is_found && control.spent() < 0.7 { Status::Converged } else { Status::TimeLimit };
    let report = Report {
        objective: Objective::Real(0.0),
        status,
        iterations: 1,
        method: options.method.name(),
    };
    let confidence = pairs_of(&partners).map(|[i, _]| trust * chances[i]).collect();
    Ok(Some(Matching {
        pairs: pairs_of(&partners).collect(),
        confidence: Some(confidence),
        report,
    }))
}

/// The answer if one set is plainly a moved copy of the other, without symmetry.
fn match_copy(points: [&Points; 2], control: &Control) -> Result<Option<Matching>> {
    let evidence = Evidence::new(points.map(Points::len), &Default::default(), None);
    let geometry = Geometry::new(points, &evidence);
    let fit = frames::by_radii(points, geometry.spacing);
    if fit.score.is_nan()
        || fit.score < 0.9
        || !symmetries(points[1], 0.4 * geometry.spacing).is_empty()
    {
        return Ok(None);
    }
    let (partners, chances) = geometry.refine_nearby(&fit.transform, control)?;
    let report = Report {
        objective: Objective::Real(0.0),
        status: Status::Converged,
        iterations: 1,
        method: Method::Auto.name(),
    };
    let pairs = pairs_of(&partners).collect();
    Ok(chances.iter().all(|&chance| chance > 0.9).then_some(Matching {
        pairs,
        confidence: Some(chances),
        report,
    }))
}

/// The left set is no larger than the right.
fn match_normalised(
    points: [&Points; 2],
    options: &MatchOptions,
    control: &Control,
) -> Result<Matching> {
    let (shape, seeds) = (points.map(Points::len), vec![NONE; points[0].len()]);
    let pairs = shape[0] as f64 * shape[1] as f64;
    let is_plain =
        options.method == Method::Auto && points.iter().all(|set| set.attributes.is_empty());
    // Among fewer points, a close fit could be chance.
    if is_plain
        && shape[0] == shape[1]
        && shape[0] >= 6 * points[0].dimension()
        && (2..=3).contains(&points[0].dimension())
        && pairs <= MOST_DENSE
        && let Some(matching) = match_copy(points, control)?
    {
        return Ok(matching);
    }
    if is_plain
        && pairs > MOST_DENSE
        && let Some(matching) = match_clouds(points, options, control)?
    {
        return Ok(matching);
    }
    memory::reserve(BYTES_PER_PAIR * pairs, || {
        format!("matching {} points with {}", shape[0], shape[1])
    })?;
    let graphs_of = |kind| {
        Ok::<_, Error>([Graph::from_points(points[0], kind)?, Graph::from_points(points[1], kind)?])
    };
    let graphs = graphs_of(Neighbourhood::Delaunay)?;
    let pair = Pair::new(graphs.each_ref(), seeds.clone())?;
    let mut report = Report {
        objective: Objective::Real(0.0),
        status: Status::Converged,
        iterations: 0,
        method: options.method.name(),
    };
    if shape[0] == 0 {
        return Ok(Matching { pairs: Vec::new(), confidence: Some(Vec::new()), report });
    }
    let (evidence, classes) = (Evidence::new(shape, &pair.nodes, None), Classes::none(shape));
    let relaxation = Relaxation::new(&pair, &evidence);
    let geometry = Geometry::new(points, &evidence);
    let model = Model { classes: &classes, nodes: &geometry, seeds: &seeds, partial: true };

    let (auto, solving) = (options.method == Method::Auto, &control.portion(0.6));
    // The geometry finishes what a short walk begins.
    let short_walk = Method::Rrwm(Rrwm { max_iter: 30, ..Rrwm::default() });
    let first = relaxation.solve(if auto { &short_walk } else { &options.method }, solving)?;
    let start = |number: usize| -> Result<Vec<u32>> {
        let on_graphs = |kind| {
            let graphs = graphs_of(kind)?;
            let pair = Pair::new(graphs.each_ref(), seeds.clone())?;
            Relaxation::new(&pair, &evidence)
                .solve(&short_walk, solving)
                .map(|solution| solution.partners)
        };
        match number {
            0 => Ok(first.partners.clone()),
            1 => match frames::search(points, geometry.spacing, &first.partners, solving)? {
                Some(fit) => geometry.nearest_moved(&fit.transform, control),
                None => geometry.nearest_unmoved(control),
            },
            3 => geometry.nearest_unmoved(control),
            2 if shape[1] <= 64 => on_graphs(Neighbourhood::Complete),
            2 => on_graphs(Neighbourhood::Nearest(10)),
            _ => Ok(relaxation.anneal(&Recipe::nth(number - 4), options.seed, solving)?.partners),
        }
    };
    let run_from = |number: usize, partners: Vec<u32>| {
        let partners = geometry.refine(partners, control)?;
        Ok((
            Run::new(model, partners.clone(), mix(options.seed, number as u64), control)?,
            partners,
        ))
    };
    let leader = |runs: &[(Run, Vec<u32>)]| {
        (0..runs.len()).max_by(|&a, &b| runs[a].0.score.total_cmp(&runs[b].0.score)).unwrap_or(0)
    };
    let mut runs: Vec<(Run, Vec<u32>)> = Vec::new();
    for wave in 0..if auto { 3 } else { 1 } {
        let results =
            blocks::map(vec![2 * wave, 2 * wave + 1], |number| run_from(number, start(number)?));
        runs.extend(results.into_iter().collect::<Result<Vec<_>>>()?);
        // Among few points a wrong answer can fit well, and more starts cost little.
        if shape[1] > 40 && geometry.trust(&runs[leader(&runs)].0.best) > 0.999
            || control.expired()?
        {
            break;
        }
    }
    // A symmetric shape has other answers that fit as well, and each must count once.
    let images = symmetries(points[1], 0.4 * geometry.spacing);
    if !images.is_empty() {
        runs = vec![runs.swap_remove(leader(&runs))];
        let turned = images
            .iter()
            .map(|image| runs[0].1.iter().map(|&a| image[a as usize]).collect::<Vec<u32>>());
        let turned =
            turned.filter(|partners| pairs_of(&inverse(partners, shape[1])).count() == shape[0]);
        let results = blocks::map(turned.enumerate().collect(), |(number, partners)| {
            run_from(number, partners)
        });
        runs.extend(results.into_iter().collect::<Result<Vec<_>>>()?);
    }

    let best = leader(&runs);
    let (runs, refined): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let posterior = Posterior::new(&runs);
    // Under deformation, who neighbours whom says more than where a point was expected.
    let shared = |partners: &[u32]| pair.shared_arcs(partners);
    let [by_graph, by_place] = [&first.partners, &refined[best]]
        .map(|own| shared(own) as f32 / graphs[0].arc_count() as f32);
    // The more edges that answer conserves, the more close pairs it may give up.
    let bearable = if by_graph > by_place + 0.04 { 0.4 } else { 1e-3 };
    let keep_graph_answer = by_graph > by_place.max(0.75)
        && geometry.sacrifice(&refined[best], &first.partners) < bearable;
    let mut solution = match auto {
        true => Solution {
            partners: if keep_graph_answer { first.partners } else { refined[best].clone() },
            status: Status::Converged,
            iterations: runs.len(),
        },
        false => first,
    };
    if options.partial || auto && !options.complete {
        let mut kept = solution.partners.clone();
        posterior.drop_partnerless(&mut kept);
        // Points that are far from where they were expected, but among their old neighbours, have only moved.
        let touched =
            graphs[0].arcs().filter(|&(_, u, v)| kept[u] == NONE || kept[v] == NONE).count();
        if ((shared(&solution.partners) - shared(&kept)) as f32) < 0.75 * touched as f32 {
            solution.partners = kept;
        }
    }
    report.status = if control.expired()? { Status::TimeLimit } else { solution.status };
    report.iterations = solution.iterations;
    let trust = geometry.trust(&posterior.best.best);
    let pairs = pairs_of(&solution.partners);
    let confidence =
        pairs.clone().map(|[i, a]| trust * posterior.probability(i, a as u32)).collect();
    Ok(Matching { pairs: pairs.collect(), confidence: Some(confidence), report })
}
