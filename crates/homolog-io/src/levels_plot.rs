//! The picture of a graph and its coarser versions.

use crate::attention_plot::{SIDE, fitted};
use crate::drawing::{Drawing, Shape};
use crate::plots::{PALETTE, text};

const COLUMNS: usize = 3;

pub struct Level {
    pub title: String,
    /// In the same units on all levels.
    pub places: Vec<[f32; 2]>,
    pub edges: Vec<[usize; 2]>,
    /// For each node, the coarsest cluster that holds it.
    pub clusters: Vec<u32>,
}

impl Drawing {
    /// A panel for each level, in which the nodes of one cluster share a colour.
    pub fn levels(levels: &[Level]) -> Self {
        // Neighbouring clusters get different colours while there are enough.
        let (mut colours, mut shapes) = (Vec::<usize>::new(), Vec::new());
        if let Some(last) = levels.last() {
            let mut earlier = vec![Vec::new(); last.places.len()];
            last.edges.iter().for_each(|&[u, v]| earlier[u.max(v)].push(u.min(v)));
            for (k, earlier) in earlier.iter().enumerate() {
                let uses = |colour: &usize| {
                    earlier.iter().filter(|&&other| colours[other] == *colour).count()
                };
                colours.push(
                    (k..k + PALETTE.len())
                        .map(|at| at % PALETTE.len())
                        .min_by_key(uses)
                        .unwrap_or(0),
                );
            }
        }
        for (k, level) in levels.iter().enumerate() {
            let corner = [k % COLUMNS, k / COLUMNS].map(|at| at as f32 * SIDE);
            let places = fitted(&level.places, &levels[0].places, corner, 1e-30);
            let radius = (110.0 / (places.len() as f32).sqrt()).clamp(1.0, 9.0);
            let edge = |ends: &[usize; 2]| Shape::Line {
                points: ends.map(|end| places[end]).into(),
                width: 0.7,
                colour: [190; 3],
            };
            let node = |(&centre, &cluster): (&[f32; 2], &u32)| Shape::Dot {
                centre,
                radius,
                colour: PALETTE[colours[cluster as usize]],
            };
            shapes.extend(
                level.edges.iter().map(edge).chain(places.iter().zip(&level.clusters).map(node)),
            );
            shapes.push(text(corner[0] + 36.0, corner[1] + 22.0, level.title.clone()));
        }
        let panels = [levels.len().min(COLUMNS), levels.len().div_ceil(COLUMNS)];
        Self { size: panels.map(|count| count.max(1) as u32 * SIDE as u32), shapes }
    }
}
