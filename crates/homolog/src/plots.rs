//! Pictures of matchings.

use crate::io::{Drawing, MatchPanel};
use crate::{Graph, Matching, Points, Result, Transform};

/// More nodes or edges than this are summed up instead of drawn.
const MOST: [usize; 2] = [500, 4000];
const MOST_POINTS: usize = 5000;

/// For each side, each item's partner and their confidence.
fn partners(matching: &Matching, sizes: [usize; 2]) -> [Vec<Option<(usize, f64)>>; 2] {
    let mut partners = sizes.map(|size| vec![None; size]);
    for (k, pair) in matching.pairs.iter().enumerate() {
        let confidence = matching.confidence.as_ref().map_or(1.0, |values| values[k]);
        (0..2).for_each(|side| partners[side][pair[side]] = Some((pair[1 - side], confidence)));
    }
    partners
}

fn summary(matching: &Matching, sizes: [usize; 2], edges: Vec<(&str, usize)>) -> Drawing {
    let count = matching.pairs.len();
    let items = vec![
        ("pairs", count),
        ("unmatched on the left", sizes[0] - count),
        ("unmatched on the right", sizes[1] - count),
    ];
    Drawing::summary(&[items, edges], matching.confidence.as_deref().unwrap_or_default())
}

/// Both graphs in one layout, or a summary if they are too large. Of a large graph beside a small one, only the
/// matched nodes are drawn.
pub fn draw_graph_matching(graphs: [&Graph; 2], matching: &Matching) -> Result<Drawing> {
    let (sizes, partners) =
        (graphs.map(Graph::node_count), partners(matching, graphs.map(Graph::node_count)));
    let is_shown =
        |side: usize, node: usize| sizes[side] <= MOST[0] || partners[side][node].is_some();
    let edges = |side: usize| {
        let (graph, partners) = (graphs[side], &partners[side]);
        let image = move |u: usize, v: usize| graphs[1 - side].arc(partners[u]?.0, partners[v]?.0);
        graph
            .arcs()
            .filter(move |&(_, u, v)| graph.is_directed() || u <= v)
            .map(move |(_, u, v)| ([u, v], image(u, v).is_some()))
    };
    let counts = [0, 1].map(|side| {
        edges(side).fold([0; 2], |[kept, all], edge| [kept + usize::from(edge.1), all + 1])
    });
    let shown_edges =
        |side: usize| edges(side).filter(move |edge| edge.0.iter().all(|&end| is_shown(side, end)));
    if matching.pairs.len() > MOST[0] || (0..2).any(|side| shown_edges(side).count() > MOST[1]) {
        let [[kept, left], [also_kept, right]] = counts;
        return Ok(summary(
            matching,
            sizes,
            vec![
                ("edges conserved", kept),
                ("left edges broken", left - kept),
                ("right edges broken", right - also_kept),
            ],
        ));
    }
    // A pair is one node of the graph that is laid out.
    let (nodes, mut joint, mut count) = (
        [0, 1]
            .map(|side| (0..sizes[side]).filter(|&node| is_shown(side, node)).collect::<Vec<_>>()),
        sizes.map(|size| vec![0; size]),
        0,
    );
    for (side, node) in (0..2).flat_map(|side| nodes[side].iter().map(move |&node| (side, node))) {
        let shared =
            partners[side][node].filter(|_| side == 1).map(|(partner, _)| joint[0][partner]);
        (joint[side][node], count) =
            (shared.unwrap_or(count), count + usize::from(shared.is_none()));
    }
    let joint = &joint;
    let links: Vec<_> = (0..2)
        .flat_map(|side| shown_edges(side).map(move |edge| edge.0.map(|end| joint[side][end])))
        .collect();
    let places = Graph::from_edges(count, &links, false)?.placement(None);
    let panel = |side: usize| MatchPanel {
        title: format!(
            "{}: {} nodes, {} of {} edges conserved",
            ["left", "right"][side],
            sizes[side],
            counts[side][0],
            counts[side][1]
        ),
        places: nodes[side].iter().map(|&node| places[joint[side][node]]).collect(),
        names: nodes[side].iter().map(|&node| graphs[side].name(node).into()).collect(),
        confidence: nodes[side]
            .iter()
            .map(|&node| partners[side][node].map(|partner| partner.1))
            .collect(),
        edges: shown_edges(side)
            .map(|(ends, kept)| {
                (ends.map(|end| nodes[side].partition_point(|&node| node < end)), kept)
            })
            .collect(),
        directed: graphs[side].is_directed(),
    };
    Ok(Drawing::side_by_side(&[panel(0), panel(1)]))
}

/// The moved left points beside the right ones, along their first two axes.
pub fn draw_point_matching(
    sets: [&Points; 2],
    matching: &Matching,
    transform: &Transform,
) -> Drawing {
    let (sizes, partners) = (sets.map(Points::len), partners(matching, sets.map(Points::len)));
    if sizes[0].max(sizes[1]) > MOST_POINTS {
        return summary(matching, sizes, Vec::new());
    }
    let moved = |side: usize, k: usize| {
        if side == 0 { transform.apply(sets[0].point(k)) } else { sets[1].point(k).into() }
    };
    // Single precision needs the places near the origin.
    let origin =
        (0..2).rev().find(|&side| sizes[side] > 0).map_or(Vec::new(), |side| moved(side, 0));
    let panel = |side: usize| MatchPanel {
        title: format!("{}: {} points", ["left, moved onto the right", "right"][side], sizes[side]),
        places: (0..sizes[side])
            .map(|k| moved(side, k))
            .map(|at| [0, 1].map(|axis| at.get(axis).map_or(0.0, |at| (at - origin[axis]) as f32)))
            .collect(),
        names: sets[side].names.clone().unwrap_or_default(),
        confidence: partners[side].iter().map(|partner| partner.map(|partner| partner.1)).collect(),
        ..MatchPanel::default()
    };
    Drawing::side_by_side(&[panel(0), panel(1)])
}

/// For a matching without a structure to show: the pairs by their confidence, or else which right index each left one has.
pub fn draw_pairs(matching: &Matching) -> Drawing {
    if let Some(confidence) = &matching.confidence {
        return Drawing::summary(&[vec![("pairs", confidence.len())]], confidence);
    }
    let dots = matching
        .pairs
        .iter()
        .step_by(1 + matching.pairs.len() / MOST_POINTS)
        .map(|pair| pair.map(|index| index as f64));
    let title = format!(
        "right index by left index: {} pairs, objective {}",
        matching.pairs.len(),
        matching.report.objective.to_f64() as f32
    );
    Drawing::dots(title, dots.collect())
}
