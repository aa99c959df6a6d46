//! What attributes and a similarity say about a pair, computed only for the pairs that are asked about.

use rand::{RngExt, SeedableRng};

use crate::Scores;
use crate::align::evidence::{Shares, bars, category_levels, level_step};
use crate::align::pair::Pair;
use crate::matching::pairs_of;

/// Random pairs that show what is usual.
const SAMPLE: usize = 200_000;
/// The most alike right nodes that a similarity proposes for each left one.
const FAVOURITES: usize = 4;

type Level<'a> = Box<dyn Fn(usize, usize) -> u8 + Sync + 'a>;

pub(super) struct Hints<'a> {
    sources: Vec<(Level<'a>, Shares)>,
    step: f64,
    favourites: Vec<Vec<u32>>,
}

impl<'a> Hints<'a> {
    pub fn new(pair: &'a Pair, similarity: Option<&'a Scores<f64>>) -> Self {
        let ([n, m], step, mut rng) =
            (pair.shape, level_step(pair.shape), rand_pcg::Pcg64Mcg::seed_from_u64(0));
        let count = if pair.nodes.is_empty() && similarity.is_none() { 0 } else { SAMPLE };
        let sample: Vec<_> =
            (0..count).map(|_| (rng.random_range(0..n), rng.random_range(0..m))).collect();
        let mut levels = Vec::<Level>::new();
        for codes in &pair.nodes.categorical {
            let own = category_levels(codes, step);
            levels.push(Box::new(move |i, a| if codes[0][i] == codes[1][a] { own[i] } else { 0 }));
        }
        let mut add = |likeness: Box<dyn Fn(usize, usize) -> f64 + Sync + 'a>| {
            let bars = bars(sample.iter().map(|&(i, a)| likeness(i, a)).collect(), step);
            levels.push(Box::new(move |i, a| {
                let value = likeness(i, a);
                bars.partition_point(|&bar| bar < value) as u8
            }));
        };
        if let [first, ..] = &pair.nodes.numeric[..] {
            // A node's features lie together, so that a pair costs two cache misses.
            let width = pair.nodes.numeric.len();
            let rows = [0, 1].map(|side| {
                let row = |node: usize| {
                    pair.nodes.numeric.iter().map(move |values| values[side][node] as f32)
                };
                (0..first[side].len()).flat_map(row).collect::<Vec<_>>()
            });
            add(Box::new(move |i, a| {
                let offsets = rows[0][i * width..][..width].iter().zip(&rows[1][a * width..]);
                -f64::from(offsets.map(|(own, other)| (own - other).powi(2)).sum::<f32>())
            }));
        }
        similarity.inspect(|&scores| add(Box::new(|i, a| scores.get(i, a).unwrap_or(0.0))));
        let favourites = |scores: &Scores<f64>, i: usize| {
            let mut row: Vec<_> = scores
                .support
                .entries(i)
                .map(|(at, a)| (scores.values[at], a as u32))
                .filter(|entry| entry.0 > 0.0)
                .collect();
            if row.len() > FAVOURITES {
                row.select_nth_unstable_by(FAVOURITES, |a, b| b.0.total_cmp(&a.0));
            }
            row.iter().take(FAVOURITES).map(|entry| entry.1).collect()
        };
        let source = |level: Level<'a>| {
            let shares = Shares::new(sample.iter().map(|&(i, a)| level(i, a)));
            (level, shares)
        };
        Self {
            sources: levels.into_iter().map(source).collect(),
            step,
            favourites: similarity
                .map_or(Vec::new(), |scores| (0..n).map(|i| favourites(scores, i)).collect()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn favourites(&self, i: usize) -> &[u32] {
        self.favourites.get(i).map_or(&[], Vec::as_slice)
    }

    /// Each source's slope and offset, before any matching is known.
    pub fn first_weights(&self) -> Vec<[f32; 2]> {
        self.sources.iter().map(|source| source.1.weighted(2.0 * self.step)).collect()
    }

    /// The same, fitted to a matching.
    pub fn weights(&self, partners: &[u32]) -> Vec<[f32; 2]> {
        let fit = |(level, shares): &(Level, Shares)| {
            shares.fit(pairs_of(partners).map(|[i, a]| level(i, a)), self.step).0
        };
        self.sources.iter().map(fit).collect()
    }

    /// The log-likelihood ratio of a pair.
    #[inline]
    pub fn odds(&self, weights: &[[f32; 2]], i: usize, a: usize) -> f32 {
        self.sources.iter().zip(weights).fold(0.0, |sum, ((level, _), [slope, offset])| {
            sum + slope * f32::from(level(i, a)) - offset
        })
    }
}
