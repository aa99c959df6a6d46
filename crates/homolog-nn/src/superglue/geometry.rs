//! The geometry blocks. Attention needs millions of pairs to learn that neighbours move alike, so each
//! block measures that for every candidate pair, and a small perceptron turns the measures into odds.
//!
//! A block learns from its own loss: no gradient passes through the measures.

use homolog_core::keypoints::{Layout, Likeness, LocalMap, logistic};
use homolog_core::sinkhorn::{Balancer, Logits};
use homolog_core::{Control, Features, Result, Scores};
use homolog_kernels::blocks;
use homolog_kernels::exp::exp_in_place;
use ndarray::ArrayView2;

use super::SuperGlueOptions;
use crate::Parameters;
use crate::tensor::{Matrix, Values, constant};

const MEASURES: usize = 32;
pub(super) const WIDTHS: [usize; 4] = [MEASURES, 64, 32, 1];
/// Each keypoint proposes this many partners, and hears from this many neighbours.
const CANDIDATES: usize = 3;
const NEIGHBOURS: usize = 32;
/// The least log odds that a pair needs to stay a candidate, to vouch for others, and to shape a map.
const TO_STAY: f32 = -6.0;
const TO_VOUCH: f32 = -4.0;
const TO_SHAPE: f32 = -1.2;
/// With the paper's marginals, a pair's odds fall with the number of matches. Here they are as for this many.
const USUAL_MATCHES: f32 = 100.0;
/// Of a pair that a map proposes.
const NEW_ODDS: f32 = -3.0;

pub(super) struct Geometry<'a> {
    pub options: &'a SuperGlueOptions,
    pub parameters: &'a Parameters,
    pub features: [&'a Features; 2],
    /// From the attentional network.
    pub descriptors: [ArrayView2<'a, f32>; 2],
    pub dustbin: f32,
}

impl Geometry<'_> {
    /// The chance of each candidate pair. `watch` sees each block's candidates and their log odds.
    pub fn chances(
        &self,
        control: &Control,
        mut watch: impl FnMut(&Scores<f32>, Matrix),
    ) -> Result<Scores<f32>> {
        let likeness = Likeness::new(self.descriptors);
        let layout = Layout::new(self.features, &likeness);
        let mut odds = self.first_odds(&likeness);
        for block in 0..self.options.geometry_blocks {
            control.check()?;
            let (candidates, measures) = measure(&likeness, &layout, &odds, block == 0);
            let name = format!("geometry.{block}");
            let column = |values: Vec<f32>, width| {
                constant(
                    values,
                    [candidates.values().len(), width],
                    &self.parameters.get("dustbin"),
                )
            };
            if candidates.values().is_empty() {
                return Ok(candidates);
            }
            let found = self.parameters.perceptron(&name, [column(measures, MEASURES)]) * 4.0
                + column(candidates.values().to_vec(), 1);
            odds = candidates.with_values(Values::of(found.clone()).slice().to_vec());
            watch(&odds, found);
        }
        Ok(odds.map(logistic))
    }

    /// Sinkhorn with dustbins, on the pairs with the best scores alone.
    fn first_odds(&self, likeness: &Likeness) -> Scores<f32> {
        let candidates = likeness.candidates(CANDIDATES);
        let lengths = self.descriptors.map(|rows| {
            rows.rows().into_iter().map(|row| row.dot(&row).sqrt()).collect::<Vec<_>>()
        });
        let score = |(i, j, distance): (usize, usize, f32)| {
            lengths[0][i] * lengths[1][j] * (1.0 - distance * distance / 2.0)
                - self.dustbin
                - USUAL_MATCHES.ln()
        };
        let (support, scores) =
            (candidates.support(), candidates.entries().map(score).collect::<Vec<_>>());
        let (mut balancer, mut shares) =
            (Balancer::with_slack(support.rows, support.columns), vec![0.0; scores.len()]);
        balancer.run(
            &Logits { support, scores: &scores, scale: 1.0, bin: 0.0 },
            self.options.sinkhorn_iter,
            0.0,
        );
        balancer.blend(support, 0.0, 1.0, &mut shares);
        candidates.with_values(shares).map(|share| ((share + 1e-3) / (1.01 - share)).ln())
    }
}

/// The next candidates with their odds so far, and their measures.
fn measure(
    likeness: &Likeness,
    layout: &Layout,
    odds: &Scores<f32>,
    first: bool,
) -> (Scores<f32>, Vec<f32>) {
    let (support, chances) =
        (odds.support(), |least: f32| odds.filtered(|odds| odds > least).map(logistic));
    let (sources, shape) = (chances(TO_VOUCH), [support.rows, support.columns]);
    // Descriptors alone leave too many wrong matches for a map.
    let maps = if first { vec![None; shape[0]] } else { layout.local_maps(&chances(TO_SHAPE)) };
    let candidates = Scores::from_rows(shape, |i, row| {
        let kept = support.entries(i).map(|(at, j)| (j as u32, odds.values()[at].min(6.0)));
        row.extend(kept.filter(|entry| first || entry.1 > TO_STAY));
        row.extend(
            maps[i]
                .iter()
                .flat_map(|map| layout.expected(map, 6.0, 4))
                .map(|j| (j as u32, NEW_ODDS)),
        );
    });
    let links = layout.links(candidates.support(), &sources, NEIGHBOURS);
    let mut taken = shape.map(|count| vec![0.0; count]);
    for (i, j, chance) in sources.entries() {
        taken[0][i] += chance;
        taken[1][j] += chance;
    }
    let matched: f32 = sources.values().iter().filter(|&&chance| chance > 0.5).sum();
    let whole = [
        matched.min(200.0).ln_1p() / 3.0 - 1.0,
        (matched / shape[0].min(shape[1]) as f32).sqrt(),
        f32::from(layout.framed),
    ];

    let entries: Vec<_> = candidates.entries().collect();
    let mut measures = vec![0.0; entries.len() * MEASURES];
    blocks::map(measures.chunks_mut(256 * MEASURES).enumerate().collect(), |(block, out)| {
        let mut agreement = Vec::new();
        for (at, out) in (256 * block..).zip(out.chunks_mut(MEASURES)) {
            let (i, j, odds) = entries[at];
            let own = sources.get(i, j).unwrap_or_default();
            let contest = [odds / 4.0, logistic(odds), taken[0][i] - own, taken[1][j] - own];
            let linked = links.errors.support();
            agreement.clear();
            agreement
                .extend(links.errors.values()[linked.range(at)].iter().map(|error| -error / 2.0));
            exp_in_place(&mut agreement);
            let weights = linked.entries(at).map(|(_, source)| sources.values()[source]);
            let parts: [&[f32]; 6] = [
                &contest,
                &whole,
                &appearance(likeness, [i, j]),
                &backing(weights.zip(agreement.iter().copied()), links.around[i]),
                &[(0, i), (1, j)].map(|(side, k)| {
                    if layout.framed {
                        layout.scale(side, k).ln().clamp(-1.0, 4.0) - 1.0
                    } else {
                        0.0
                    }
                }),
                &maps[i].map_or([0.0; 13], |map| fit(layout, &map, [i, j])),
            ];
            // Absurd coordinates must not reach the perceptron as NaN.
            out.iter_mut().zip(parts.into_iter().flatten()).for_each(|(out, value)| {
                *out = if value.is_nan() { 0.0 } else { value.clamp(-8.0, 8.0) }
            });
        }
    });
    (candidates, measures)
}

/// How near the descriptors are, against chance and against their rivals.
fn appearance(likeness: &Likeness, pair: [usize; 2]) -> [f32; 4] {
    let (distance, [left, right]) = (likeness.distance(pair), likeness.rivals(pair));
    let against = |other: f32| 4.0 * (distance / other - 1.0).min(1.0);
    [4.0 * (distance - 0.5), against(likeness.usual(pair)), against(left), against(right)]
}

/// How much of the weight nearby agrees with a pair, loosely to strictly. Each link is a weight and an agreement.
fn backing(links: impl Iterator<Item = (f32, f32)>, [total, reach]: [f32; 2]) -> [f32; 6] {
    let [loose, fair, strict] = links.fold([0.0; 3], |sums, (weight, agreement)| {
        [
            sums[0] + weight * agreement,
            sums[1] + weight * agreement.powi(3),
            sums[2] + weight * agreement.powi(12),
        ]
    });
    let log = |sum: f32| (sum + 0.05).ln() / 2.0;
    [
        log(loose),
        log(fair),
        log(strict),
        log(total),
        2.0 * loose / (total + 0.5),
        (reach + 1.0).ln() - 4.0,
    ]
}

/// How well the pair fits the local map, and how far that map can be trusted.
fn fit(layout: &Layout, map: &LocalMap, pair: [usize; 2]) -> [f32; 13] {
    let misfit = layout.misfit(map, pair);
    [
        1.0,
        misfit.distance.min(6.0) / 2.0 - 1.5,
        (1.0 + misfit.distance).ln() - 1.5,
        2.0 * misfit.angle.min(1.5) - 1.0,
        2.0 * misfit.scale.min(1.5) - 1.0,
        map.support / 5.0 - 1.5,
        3.0 * map.share - 2.0,
        2.0 * (map.spread - 1.0),
        (map.leverage.ln() + 1.0) / 2.0,
        map.gap.ln() - 3.0,
        map.shear().ln(),
        map.determinant().ln() / 2.0,
        2.0 / (1.0 + misfit.distance.powi(2) / (map.spread.powi(2) + 0.1) / (1.0 + map.leverage)),
    ]
}
