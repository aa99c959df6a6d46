//! Pictures of a matching of graphs or points.

use crate::attention_plot::{SIDE, fitted};
use crate::drawing::{Colour, Drawing, Shape, TEXT_WIDTH};
use crate::plots::{BLUE, INK, confidence_colour, text};

const CONSERVED: Colour = [150; 3];
const BROKEN: Colour = [205, 30, 120];
/// More names than this would hide each other.
const MOST_NAMES: usize = 40;

/// One side of a matching. Both sides' places are in one frame.
#[derive(Default)]
pub struct MatchPanel {
    pub title: String,
    pub places: Vec<[f32; 2]>,
    pub names: Vec<String>,
    /// Of each node's pair, if it has one.
    pub confidence: Vec<Option<f64>>,
    /// Each edge, and whether it is conserved.
    pub edges: Vec<([usize; 2], bool)>,
    pub directed: bool,
}

fn line(points: [[f32; 2]; 2], width: f32, colour: Colour) -> Shape {
    Shape::Line { points: points.into(), width, colour }
}

fn node(centre: [f32; 2], radius: f32, confidence: Option<f64>) -> [Shape; 2] {
    [(radius + 0.9, INK), (radius, confidence.map_or([255; 3], confidence_colour))]
        .map(|(radius, colour)| Shape::Dot { centre, radius, colour })
}

/// A row of labelled marks.
fn legend(y: f32, has_edges: bool) -> Vec<Shape> {
    let (mut shapes, mut x) = (Vec::new(), 40.0);
    let mut add = |marks: &dyn Fn(f32) -> Vec<Shape>, label: &str| {
        shapes.extend(marks(x).into_iter().chain([text(x + 24.0, y + 4.0, label.into())]));
        x += 44.0 + label.len() as f32 * TEXT_WIDTH;
    };
    for (label, confidence) in
        [("sure", Some(1.0)), ("50%", Some(0.5)), ("a guess", Some(0.0)), ("unmatched", None)]
    {
        add(&|x| node([x + 10.0, y], 5.0, confidence).into(), label);
    }
    for (label, width, colour) in [("conserved edge", 1.2, CONSERVED), ("broken edge", 2.2, BROKEN)]
        .into_iter()
        .filter(|_| has_edges)
    {
        add(&|x| vec![line([[x, y], [x + 18.0, y]], width, colour)], label);
    }
    shapes
}

impl Drawing {
    /// Two sides next to each other, with partners at like places.
    pub fn side_by_side(panels: &[MatchPanel; 2]) -> Self {
        let frame = [&panels[0].places[..], &panels[1].places].concat();
        let mut shapes = legend(SIDE + 14.0, panels.iter().any(|panel| !panel.edges.is_empty()));
        for (side, panel) in panels.iter().enumerate() {
            let (left, count) = (side as f32 * SIDE, panel.places.len());
            let (places, radius) = (
                fitted(&panel.places, &frame, [left, 0.0], 1e-30),
                (38.0 / (count as f32).sqrt()).clamp(1.0, 6.0),
            );
            let is_rare = 5 * panel.edges.iter().filter(|edge| !edge.1).count() < panel.edges.len();
            let emphasis = if is_rare { 1.8 } else { 0.8 };
            let thickness = (radius / 5.0).clamp(0.4, 1.2);
            for (is_drawn, width, colour) in
                [(true, thickness, CONSERVED), (false, emphasis * thickness, BROKEN)]
            {
                for [from, to] in panel
                    .edges
                    .iter()
                    .filter(|edge| edge.1 == is_drawn)
                    .map(|edge| edge.0.map(|end| places[end]))
                {
                    shapes.push(line([from, to], width, colour));
                    let angle = (from[1] - to[1]).atan2(from[0] - to[0]);
                    let back = |turn: f32, length: f32| {
                        [
                            to[0] + length * (angle + turn).cos(),
                            to[1] + length * (angle + turn).sin(),
                        ]
                    };
                    let points = vec![
                        back(0.25, 2.4 * radius),
                        back(0.0, radius + 1.0),
                        back(-0.25, 2.4 * radius),
                    ];
                    shapes.extend((panel.directed && from != to).then_some(Shape::Line {
                        points,
                        width,
                        colour,
                    }));
                }
            }
            shapes.extend(
                places
                    .iter()
                    .zip(&panel.confidence)
                    .flat_map(|(&centre, &confidence)| node(centre, radius, confidence)),
            );
            let label = |(place, name): (&[f32; 2], &String)| {
                text(place[0] + radius + 1.0, place[1] - radius, name.chars().take(12).collect())
            };
            shapes
                .extend(places.iter().zip(&panel.names).filter(|_| count <= MOST_NAMES).map(label));
            shapes.push(text(left + 36.0, 18.0, panel.title.clone()));
        }
        Self { size: [2 * SIDE as u32 + 50, SIDE as u32 + 34], shapes }
    }

    /// Counts as bars: the named `facts`, and the pairs by their `confidence`.
    pub fn summary(facts: &[Vec<(&str, usize)>], confidence: &[f64]) -> Self {
        let mut bins = [0; 10];
        confidence.iter().for_each(|&own| bins[((10.0 * own) as usize).min(9)] += 1);
        let bin = |k: usize| {
            (
                format!("confidence {:.1} to {:.1}", k as f64 / 10.0, (k + 1) as f64 / 10.0),
                bins[k],
                confidence_colour(k as f64 / 9.0),
            )
        };
        let fact = |&(name, count): &(&str, usize)| {
            (name.to_owned(), count, if name.contains("broken") { BROKEN } else { BLUE })
        };
        let groups = facts.iter().map(|group| group.iter().map(fact).collect::<Vec<_>>());
        let (mut shapes, mut y) = (Vec::new(), 14.0);
        for group in
            groups.chain((!confidence.is_empty()).then(|| (0..10).rev().map(bin).collect()))
        {
            let most = group.iter().map(|bar| bar.1).max().unwrap_or(0).max(1) as f32;
            for (name, count, colour) in group {
                let end = 230.0 + 380.0 * count as f32 / most;
                y += 21.0;
                shapes.extend([
                    text(20.0, y, name),
                    line([[230.0, y - 4.5], [end, y - 4.5]], 15.0, colour),
                    text(end + 6.0, y, count.to_string()),
                ]);
            }
            y += 18.0;
        }
        Self { size: [720, y as u32 + 8], shapes }
    }
}
