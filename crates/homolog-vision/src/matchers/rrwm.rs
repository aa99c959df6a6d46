//! Reweighted random walks over candidate pairs of keypoints, then a search where the matches point.

use homolog_core::affinity::ExplicitAffinity;
use homolog_core::keypoints::{Layout, Likeness, LocalMap, Misfit, decide, logistic, matching_of};
use homolog_core::sinkhorn::{Balancer, Logits};
use homolog_core::solvers::{Problem, walk};
use homolog_core::{Control, Matching, Result, Scores};
use homolog_kernels::scan;

pub(super) const NAME: &str = "rrwm";
/// Each keypoint proposes this many partners, and hears from this many neighbours.
const CANDIDATES: usize = 3;
const NEIGHBOURS: usize = 48;
const STEPS: usize = 10;
const SINKHORN_ITERATIONS: usize = 6;
/// The share of walkers that walk on instead of jumping.
const ALPHA: f32 = 0.2;
const GUIDED_PASSES: usize = 2;
/// A pair with a smaller share counts as turned down.
const LEAST_SHARE: f32 = 0.25;
/// With this many confirmed pairs, two images surely show the same thing.
const RELATED_FROM: usize = 20;

/// The log odds that descriptors this far apart belong together, before any geometry.
fn appearance(likeness: &Likeness, pair: [usize; 2], distance: f32) -> f32 {
    12.0 * (1.0 - distance / likeness.usual(pair))
}

/// Each candidate's share of the last jump, and the support that it had from its neighbours.
fn random_walk(
    likeness: &Likeness,
    layout: &Layout,
    control: &Control,
) -> Result<(Scores<f32>, Vec<f32>)> {
    let candidates = likeness.candidates(CANDIDATES);
    let support = candidates.support();
    let terms: Vec<f32> = candidates
        .entries()
        .map(|(i, j, distance)| appearance(likeness, [i, j], distance))
        .collect();
    let links = layout.links(support, &candidates, NEIGHBOURS).errors.map(|error| (-error).exp());
    let affinity = ExplicitAffinity::new(support.clone(), links)?;

    let mut balancer = Balancer::with_slack(support.rows, support.columns);
    let mut balance = |scores: &[f32], shares: &mut [f32]| {
        balancer.run(&Logits { support, scores, scale: 1.0, bin: 0.0 }, SINKHORN_ITERATIONS, 0.0);
        balancer.blend(support, 0.0, 1.0, shares);
    };
    let (mut shares, mut heard) = (vec![0.0; terms.len()], vec![0.0; terms.len()]);
    balance(&terms, &mut shares);
    let (start, problem) =
        (shares.clone(), Problem { affinity: &affinity, node_terms: None, seeds: &[] });
    shares.fill(0.0);
    walk(&problem, start, (STEPS, 0.0), control, |x, mass, walkers| {
        // Support stays in absolute units. Scaled to its maximum, as the textbook jump has it, the best
        // coincidences between unrelated images would pass for matches.
        heard.iter_mut().zip(x).for_each(|(heard, x)| *heard = mass * x);
        let scores: Vec<f32> = heard
            .iter()
            .zip(&terms)
            .map(|(heard, term)| 2.0 * (heard / 0.7).max(1e-9).ln() + term - 2.0)
            .collect();
        balance(&scores, &mut shares);
        let top = scan::max(x);
        walkers
            .iter_mut()
            .zip(x.iter().zip(&shares))
            .for_each(|(out, (x, share))| *out = ALPHA * x / top + (1.0 - ALPHA) * share);
        false
    })?;
    Ok((candidates.with_values(shares), heard))
}

/// The log odds of a pair that lies where the matches around it point.
fn guided_odds(map: &LocalMap, misfit: Misfit, appearance: f32) -> f32 {
    let misses = 0.4 * misfit.distance.powi(2) + 4.0 * misfit.angle.powi(2) + 3.0 * misfit.scale;
    let doubt = 2.0 * (1.0 - map.share) + map.leverage.ln_1p();
    3.0 + 0.5 * appearance.min(2.0) - misses - doubt
}

pub(super) fn matching(
    likeness: &Likeness,
    layout: &Layout,
    threshold: f32,
    control: &Control,
) -> Result<Matching> {
    let (walked, heard) = random_walk(likeness, layout, control)?;
    let (support, mut chances) = (walked.support(), walked.clone());
    for _ in 0..GUIDED_PASSES {
        control.check()?;
        let maps = layout.local_maps(&chances.filtered(|chance| chance > LEAST_SHARE));
        let map_of = |i: usize| maps[i].as_ref().filter(|map| map.support > 3.0);
        let chosen =
            |i: usize| support.entries(i).filter(|&(at, _)| walked.values()[at] > LEAST_SHARE);
        // Between unrelated images the walk finds a few coincidences, but no map confirms them.
        let confirmed = (0..support.rows).filter(|&i| {
            map_of(i).is_some_and(|map| {
                chosen(i).any(|(_, j)| layout.misfit(map, [i, j]).distance < 2.0)
            })
        });
        let related = confirmed.take(RELATED_FROM).count() as f32 / RELATED_FROM as f32;
        chances = Scores::from_rows([support.rows, support.columns], |i, row| {
            let (map, look) =
                (map_of(i), |j| appearance(likeness, [i, j], likeness.distance([i, j])));
            let guided = |j| {
                map.map_or(f32::MIN, |map| guided_odds(map, layout.misfit(map, [i, j]), look(j)))
            };
            // Strong pairs of the walk stay even against a map: those at depth edges fix the pose.
            row.extend(chosen(i).map(|(at, j)| {
                let against = map.map_or(0.0, |map| {
                    map.share.powi(2) * layout.misfit(map, [i, j]).distance.min(5.0)
                });
                let odds = -5.0 + 3.0 * related + 0.7 * (look(j) - against) + heard[at].ln();
                (j as u32, logistic(odds.max(guided(j))))
            }));
            row.extend(
                map.into_iter()
                    .flat_map(|map| layout.expected(map, 3.5, 4))
                    .map(|j| (j as u32, logistic(guided(j)))),
            );
        });
    }
    Ok(matching_of(decide(&chances, threshold, control)?, NAME, STEPS))
}
