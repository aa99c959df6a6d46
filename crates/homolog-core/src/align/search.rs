//! How many starts a pair of graphs gets, and how they become one answer.

use homolog_kernels::blocks;

use super::chain::{Chain, Model};
use super::pair::mix;
use super::posterior::{CONFIRMING, Posterior, Run};
use super::relaxation::{Recipe, Relaxation};
use crate::solvers::{Method, Rrwm};
use crate::{Control, Result};

/// Runs starts two at a time, until they agree or the work allowed for the size is done.
pub(super) fn explore(
    relaxation: &Relaxation,
    model: Model,
    given: Option<&[u32]>,
    seed: u64,
    control: &Control,
) -> Result<Vec<Run>> {
    let (pair, [n, m]) = (relaxation.pair, relaxation.pair.shape);
    let links = [0, 1].map(|side| (pair.link_count(side) * pair.views[0].len()) as f64);
    let products = if pair.arcs.is_empty() {
        links[0] * m as f64 + links[1] * n as f64
    } else {
        4.0 * links[0] * links[1]
    };
    let work = products + 30.0 * (n * m) as f64;
    // Budgets are in multiply-adds for one round of annealing, summed over the starts.
    let affordable =
        |budget: f64, least: f64, most: f64| (budget / work).clamp(least, most) as usize;
    let (least, most) = match given {
        Some(_) => (2, affordable(1e7, 4.0, 8.0)),
        None => (affordable(4e7, 2.0, 8.0), affordable(4e8, 6.0, 32.0)),
    };
    let mut runs = Vec::new();
    while runs.len() < most {
        let wave = blocks::map(vec![runs.len(), runs.len() + 1], |start| {
            let seed = mix(seed, start as u64);
            let partners = match given {
                Some(given) if start == 0 => given.to_vec(),
                // A walk compares weights instead of multiplying them, which is slow but may see more.
                None if start == 9 && links[0] * links[1] < 2e8 => {
                    relaxation
                        .solve(
                            &Method::Rrwm(Rrwm { max_iter: 30, ..Rrwm::default() }),
                            &control.portion(0.7),
                        )?
                        .partners
                }
                _ => relaxation.anneal(&Recipe::nth(start), seed, &control.portion(0.7))?.partners,
            };
            Run::new(model, partners, seed, control)
        });
        runs.extend(wave.into_iter().collect::<Result<Vec<_>>>()?);
        let posterior = Posterior::new(&runs);
        let settled = posterior.support > 1.5 && posterior.agreement() > 0.8;
        let enough = if settled || is_clean(model, posterior.best) {
            least
        } else if posterior.overlap > CONFIRMING {
            affordable(1.5e8, 2.0, 32.0)
        } else {
            most
        };
        let unanimous =
            posterior.support > 0.88 * runs.len() as f64 && posterior.agreement() > 0.97;
        if unanimous || runs.len() >= enough || control.portion(0.3).expired()? {
            break;
        }
    }
    if given.is_none() {
        let best =
            (0..runs.len()).max_by(|&a, &b| runs[a].score.total_cmp(&runs[b].score)).unwrap_or(0);
        repair(relaxation, model, &mut runs[best], affordable(3e8, 2.0, 8.0), seed, control)?;
    }
    Ok(runs)
}

/// Whether a run conserves nearly all edges of one graph, so that none can be much better.
fn is_clean(model: Model, run: &Run) -> bool {
    let complete = |side: usize| {
        2 * model.classes.views[side][0].entries.len() > model.classes.shape[side].pow(2)
    };
    model.classes.count == 2 && !complete(0) && !complete(1) && run.noise < 0.002
}

/// Improves a run for as long as that pays. Its repairs replace it, since they are not independent.
fn repair(
    relaxation: &Relaxation,
    model: Model,
    run: &mut Run,
    rounds: usize,
    seed: u64,
    control: &Control,
) -> Result<()> {
    for round in 0..rounds {
        if is_clean(model, run) || control.portion(0.3).expired()? {
            break;
        }
        let tries = blocks::map(vec![1.0, 3.0], |strictness: f64| {
            let seed = mix(mix(seed, round as u64), strictness.to_bits());
            Run::above(
                run.score - 0.03 * run.score.abs(),
                model,
                relaxation.repair(&run.best, strictness, seed, &control.portion(0.7))?,
                seed,
                control,
            )
        });
        let before = run.score;
        for tried in tries {
            *run = Some(tried?)
                .filter(|tried| tried.score > run.score)
                .unwrap_or_else(|| std::mem::take(run));
        }
        if run.score < before + 0.003 * before.abs() {
            break;
        }
    }
    Ok(())
}

/// The pooled answer, improved once more.
pub(super) fn decide(
    relaxation: &Relaxation,
    model: Model,
    posterior: &Posterior,
    control: &Control,
) -> Result<Vec<u32>> {
    let consensus = posterior.consensus(model.classes.shape[1], control)?;
    if control.expired()? {
        return Ok(consensus);
    }
    // Where each graph has many edges of its own, the matching that shares the most overfits them.
    // A soft matching averages over its doubts instead.
    if posterior.best.noise > 0.15 && !model.partial {
        let polished = relaxation.polish(&consensus, control)?;
        if model.score(&polished) > 0.85 * posterior.best.score {
            return Ok(polished);
        }
    }
    let mut chain = Chain::new(Model { partial: false, ..model }, consensus, 0);
    chain.climb();
    // Pieces of runs that disagree need not fit together.
    let fits = model.partial
        || model.score(&chain.partners) >= posterior.best.score - 0.02 * posterior.best.score.abs();
    Ok(if fits { chain.partners } else { posterior.best.best.clone() })
}
