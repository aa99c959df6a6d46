//! What node attributes and a similarity prior say about each pair.
//!
//! Each source is turned into a surprise: −ln of the share of all pairs that are at least as alike.
//! That has no units, and is exponential among wrong pairs. How far a source is trusted is then one
//! weight, fitted to the matching at hand.

use homolog_kernels::blocks;

use super::chain::NodeModel;
use super::pair::{Both, Channels, mix};
use crate::Scores;
use crate::matching::pairs_of;

const LEVELS: usize = 256;
const HIGHEST_WEIGHT: f64 = 8.0;

/// The share of all pairs at each level of surprise.
pub(super) struct Shares([f64; LEVELS]);

/// Each pair's surprise, in steps of `Evidence::step`.
struct Source {
    levels: Vec<u8>,
    shares: Shares,
}

pub(super) struct Evidence {
    shape: [usize; 2],
    step: f64,
    sources: Vec<Source>,
}

/// Only about one pair in each row can be right, so a rarer likeness says little more.
pub(super) fn level_step(shape: [usize; 2]) -> f64 {
    ((shape[1] as f64).ln() + 1.0) / (LEVELS - 1) as f64
}

/// For each left node, the level of a right one in its category.
pub(super) fn category_levels([left, right]: &Both<u32>, step: f64) -> Vec<u8> {
    let mut counts = vec![0.0; left.iter().chain(right).max().map_or(0, |&code| code as usize + 1)];
    right.iter().for_each(|&code| counts[code as usize] += 1.0);
    // Even the commonest label is worth keeping.
    let level =
        |&code: &u32| ((right.len() as f64 / counts[code as usize]).ln().max(1.0) / step) as u8;
    left.iter().map(level).collect()
}

/// From a `sample` of likenesses. A value above bar k is rarer than level k + 1 demands.
pub(super) fn bars(mut sample: Vec<f64>, step: f64) -> Vec<f64> {
    sample.sort_unstable_by(|a, b| b.total_cmp(a));
    (1..LEVELS)
        .map(|level| sample[(sample.len() as f64 * (-(level as f64) * step).exp()) as usize])
        .collect()
}

impl Evidence {
    pub fn new(shape: [usize; 2], nodes: &Channels, similarity: Option<&Scores<f64>>) -> Self {
        let step = level_step(shape);
        let mut evidence = Self { shape, step, sources: Vec::new() };
        nodes.categorical.iter().for_each(|codes| evidence.add_categories(codes));
        if !nodes.numeric.is_empty() {
            evidence.add_likeness(|i, row| feature_likeness(nodes, i, row));
        }
        if let Some(similarity) = similarity {
            evidence.add_likeness(|i, row| {
                row.fill(0.0);
                similarity.support.entries(i).for_each(|(at, j)| row[j] = similarity.values[at]);
            });
        }
        evidence
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    fn add(&mut self, fill_row: impl Fn(usize, &mut [u8]) + Sync) {
        let mut levels = vec![0; self.shape[0] * self.shape[1]];
        blocks::for_each_row(&mut levels, self.shape[1], fill_row);
        if levels.iter().any(|&level| level != levels[0]) {
            self.sources.push(Source { shares: Shares::new(levels.iter().copied()), levels });
        }
    }

    pub fn add_categories(&mut self, codes @ [left, right]: &Both<u32>) {
        let levels = category_levels(codes, self.step);
        self.add(|i, row| {
            let level = levels[i];
            row.iter_mut()
                .zip(right)
                .for_each(|(out, &code)| *out = if code == left[i] { level } else { 0 });
        });
    }

    /// Adds a source in which `likeness(i, row)` writes higher values for more alike pairs.
    fn add_likeness(&mut self, likeness: impl Fn(usize, &mut [f64]) + Sync) {
        let [n, m] = self.shape;
        let row_of = |i: usize| {
            let mut row = vec![0.0; m];
            likeness(i, &mut row);
            row
        };
        let bars = bars((0..n).step_by(n.div_ceil(200)).flat_map(row_of).collect(), self.step);
        self.add(|i, row| {
            row.iter_mut()
                .zip(row_of(i))
                .for_each(|(out, value)| *out = bars.partition_point(|&bar| bar < value) as u8);
        });
    }

    /// Adds `weight` times each pair's total surprise to `scores`.
    pub fn add_surprise(&self, weight: f64, scores: &mut [f32]) {
        let factor = (weight * self.step) as f32;
        for source in &self.sources {
            blocks::update(scores, &source.levels, move |score, level| {
                *score += factor * f32::from(level)
            });
        }
    }

    /// Makes the `colours` of one side differ for nodes that the evidence tells apart.
    pub fn distinguish(&self, side: usize, colours: &mut [u64]) {
        for source in &self.sources {
            for (i, row) in source.levels.chunks(self.shape[1]).enumerate() {
                for (j, &level) in row.iter().enumerate().filter(|entry| *entry.1 >= 64) {
                    let (own, other) = if side == 0 { (i, j) } else { (j, i) };
                    colours[own] = colours[own].wrapping_add(mix(other as u64, level.into()));
                }
            }
        }
    }
}

/// Writes minus the squared distance between the features of left node `i` and each right node.
pub(super) fn feature_likeness(nodes: &Channels, i: usize, row: &mut [f64]) {
    row.fill(0.0);
    for [left, right] in &nodes.numeric {
        row.iter_mut().zip(right).for_each(|(out, value)| *out -= (value - left[i]).powi(2));
    }
}

impl Shares {
    pub fn new(levels: impl Iterator<Item = u8>) -> Self {
        let mut counts = [0usize; LEVELS];
        levels.for_each(|level| counts[usize::from(level)] += 1);
        let total = counts.iter().sum::<usize>() as f64;
        Self(counts.map(|count| count as f64 / total))
    }

    /// The slope and the offset that turn a level into a log-likelihood ratio.
    pub fn weighted(&self, slope: f64) -> [f32; 2] {
        [slope as f32, self.tilted(slope).0 as f32]
    }

    /// Those for the `levels` of right pairs, and their total ratio. Among right pairs, a level is taken to be
    /// exp(slope·level) times as common as among all.
    pub fn fit(&self, levels: impl Iterator<Item = u8>, step: f64) -> ([f32; 2], f64) {
        let (count, sum) =
            levels.fold((0.0, 0.0), |(count, sum), level| (count + 1.0, sum + f64::from(level)));
        // One imagined wrong pair keeps the weight finite.
        let wanted = (sum + self.tilted(0.0).1) / (count + 1.0);
        let (mut low, mut high) = (0.0, HIGHEST_WEIGHT * step);
        for _ in 0..12 {
            let middle = (low + high) / 2.0;
            *(if self.tilted(middle).1 < wanted { &mut low } else { &mut high }) = middle;
        }
        (self.weighted(low), low * sum - count * self.tilted(low).0)
    }

    /// ln E[exp(w·level)] over all pairs, and the mean level when they are weighted so.
    fn tilted(&self, w: f64) -> (f64, f64) {
        let (mut total, mut moment, mut weight, ratio) = (0.0, 0.0, 1.0, w.exp());
        for (level, share) in self.0.iter().enumerate() {
            (total, moment) = (total + share * weight, moment + share * weight * level as f64);
            weight *= ratio;
        }
        (total.ln(), moment / total)
    }
}

impl NodeModel for Evidence {
    fn fit(&self, partners: &[u32], mut gains: Option<&mut [f32]>) -> f64 {
        let mut log_likelihood = 0.0;
        for source in &self.sources {
            let levels = pairs_of(partners).map(|[i, j]| source.levels[i * self.shape[1] + j]);
            let ([slope, offset], own) = source.shares.fit(levels, self.step);
            log_likelihood += own;
            if let Some(gains) = &mut gains {
                blocks::update(gains, &source.levels, move |gain, level| {
                    *gain += slope * f32::from(level) - offset
                });
            }
        }
        log_likelihood
    }
}
