//! The picture of two graphs and the attention between them.

use crate::drawing::{Drawing, Shape};
use crate::plots::{BLUE, INK, confidence_colour, text};

pub(crate) const SIDE: f32 = 460.0;
const MARGIN: f32 = 40.0;
/// Weaker attention is not drawn.
const LEAST_WEIGHT: f32 = 0.1;

/// One side of a picture of two graphs.
pub struct GraphPanel {
    /// In any units.
    pub places: Vec<[f32; 2]>,
    pub edges: Vec<[usize; 2]>,
    pub names: Vec<String>,
    /// For each node, from 0 if the other graph has one like it to 1.
    pub mismatch: Vec<f32>,
}

/// The `places` within a square panel at `corner`, scaled so that all of `frame` would fit.
pub(crate) fn fitted(
    places: &[[f32; 2]],
    frame: &[[f32; 2]],
    corner: [f32; 2],
    least: f32,
) -> Vec<[f32; 2]> {
    let ranges = [0, 1].map(|axis| {
        frame.iter().fold([f32::MAX, f32::MIN], |[low, high], place| {
            [low.min(place[axis]), high.max(place[axis])]
        })
    });
    let factor = (SIDE - 2.0 * MARGIN)
        / ranges.iter().fold(least, |extent, [low, high]| (high - low).max(extent));
    let along = |place: &[f32; 2], axis: usize| {
        corner[axis]
            + SIDE / 2.0
            + factor * (place[axis] - (ranges[axis][0] + ranges[axis][1]) / 2.0)
    };
    places.iter().map(|place| [along(place, 0), along(place, 1)]).collect()
}

impl Drawing {
    /// Two graphs side by side, with a line for each `[left, right]` pair that is as wide as its weight.
    pub fn attention(
        panels: &[GraphPanel; 2],
        weights: impl Iterator<Item = ([usize; 2], f32)>,
        caption: &str,
    ) -> Self {
        let places = [0, 1].map(|side| {
            fitted(&panels[side].places, &panels[side].places, [side as f32 * SIDE, 0.0], 2.0)
        });
        let link = |([i, j], weight): ([usize; 2], f32)| {
            let colour =
                BLUE.map(|part| 255 - (f32::from(255 - part) * (0.15 + 0.3 * weight)) as u8);
            Shape::Line {
                points: vec![places[0][i], places[1][j]],
                width: 0.4 + 1.4 * weight,
                colour,
            }
        };
        let mut shapes: Vec<_> = weights.filter(|pair| pair.1 >= LEAST_WEIGHT).map(link).collect();
        for (panel, places) in panels.iter().zip(&places) {
            let is_small = places.len() <= 60;
            shapes.extend(panel.edges.iter().map(|ends| Shape::Line {
                points: ends.map(|end| places[end]).into(),
                width: 1.6,
                colour: INK,
            }));
            for ((&centre, name), &mismatch) in places.iter().zip(&panel.names).zip(&panel.mismatch)
            {
                let (radius, fill) = (
                    if is_small { 8.0 } else { 4.0 },
                    confidence_colour(f64::from(1.0 - mismatch)),
                );
                shapes.extend(
                    [(radius, INK), (radius - 1.2, fill)].map(|(radius, colour)| Shape::Dot {
                        centre,
                        radius,
                        colour,
                    }),
                );
                shapes.extend(is_small.then(|| {
                    text(centre[0] + 9.0, centre[1] - 7.0, name.chars().take(8).collect())
                }));
            }
        }
        shapes.push(text(
            8.0,
            SIDE + 18.0,
            format!(
                "{caption}. Pale lines: attention. Orange nodes: unlike any in the other graph."
            ),
        ));
        Self { size: [2 * SIDE as u32, SIDE as u32 + 28], shapes }
    }
}
