//! `auto` for dense problems: a population that starts from relaxations and from annealing, and whose
//! children are improved by tabu search or annealing, whichever has lately served better.

use homolog_kernels::blocks;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::swaps::{Landscape, Search};
use crate::matching::NONE;
use crate::solvers::{FrankWolfe, Problem, Solution};
use crate::{Control, Result, Status};

const POPULATION: usize = 12;
/// Broods without a new best after which a population is given up.
const PATIENCE: usize = 4;
/// A search is short enough for this many to fit in the time.
const SEARCHES: f64 = 240.0;
/// Members that differ in at most this share of the rows are relatives.
const RELATED: f32 = 0.15;
/// Of n offers, how many annealing accepts at first and at last; and the tabu tenure as a share of n. Each search
/// draws its own around these.
const ACCEPTED: [f32; 2] = [6.0, 0.3];
const TENURE: f32 = 0.3;
/// Searches that run together. It is fixed, so that the answer does not depend on the threads.
const BROOD: usize = 8;
/// Without a time limit, the search takes about this many seconds of one core at most.
const USUAL_WORK: f64 = 0.3;

#[derive(Clone)]
struct Member {
    value: f64,
    partners: Vec<u32>,
}

struct Portfolio<'a> {
    landscape: Landscape<'a>,
    problem: &'a Problem<'a>,
    control: &'a Control,
    rng: Pcg64Mcg,
    /// For tabu search and for annealing: recent successes, and tries.
    record: [[f64; 2]; 2],
    /// Swaps that may still be made.
    budget: f64,
    searches: usize,
}

fn distance(a: &Member, b: &Member) -> usize {
    a.partners.iter().zip(&b.partners).filter(|(a, b)| a != b).count()
}

/// Each row takes the column of one of the `parents` if that is still free, and else a random one.
fn cross(parents: &[&[u32]], columns: usize, rng: &mut Pcg64Mcg) -> Vec<u32> {
    let (mut child, mut taken) = (vec![NONE; parents[0].len()], vec![false; columns]);
    let mut rows: Vec<usize> = (0..child.len()).collect();
    rows.shuffle(rng);
    for &i in &rows {
        let first = rng.random_range(0..parents.len());
        let offers = (0..parents.len()).map(|k| parents[(first + k) % parents.len()][i]);
        if let Some(column) = offers.filter(|&c| c != NONE).find(|&c| !taken[c as usize]) {
            (child[i], taken[column as usize]) = (column, true);
        }
    }
    let mut free: Vec<u32> = (0..columns as u32).filter(|&c| !taken[c as usize]).collect();
    free.shuffle(rng);
    child
        .iter_mut()
        .filter(|column| **column == NONE)
        .zip(free)
        .for_each(|(out, column)| *out = column);
    child
}

impl Portfolio<'_> {
    fn is_over(&self) -> Result<bool> {
        Ok(self.budget <= 0.0 || self.control.expired()?)
    }

    fn improved(
        &self,
        start: Vec<u32>,
        anneals: bool,
        steps: usize,
        rng: &mut Pcg64Mcg,
    ) -> Result<Member> {
        let (mut partners, control, n) = (start, self.control, self.landscape.seeds.len());
        if anneals && !control.expired()? {
            let hottest = (ACCEPTED[0] * rng.random_range(-1.0f32..1.0).exp() / n as f32).min(0.5);
            let rates = [hottest, hottest.min(ACCEPTED[1] / n as f32)];
            partners = Search::new(&self.landscape, &partners, rng.random())
                .anneal(steps, rates, control)?;
        }
        if !control.expired()? {
            let tenure = (n as f32 * TENURE * rng.random_range(-1.0f32..1.0).exp()) as usize;
            let steps = if anneals { steps / 16 } else { steps };
            partners = Search::new(&self.landscape, &partners, rng.random()).tabu(
                steps,
                tenure,
                |_, _| (),
                control,
            )?;
        }
        Ok(Member { value: self.landscape.instance.value(&partners), partners })
    }

    /// New members. The first few of a search start from a relaxation, and the very first from `start`.
    fn founders(
        &mut self,
        count: usize,
        steps: usize,
        start: Option<&[f32]>,
    ) -> Result<Vec<Member>> {
        let ([n, m], control) = (self.landscape.instance.shape(), self.control);
        let tasks: Vec<(usize, u64)> = (0..count).map(|k| (k, self.rng.random())).collect();
        let found = blocks::map(tasks, |(k, seed)| {
            let rng = &mut Pcg64Mcg::seed_from_u64(seed);
            // The two halves of the tasks tend to run on different threads.
            let partners = match start
                .filter(|_| k == 0 || k == count / 2 && !control.expired().unwrap_or(true))
            {
                Some(start) => {
                    let mut noisy = || {
                        self.problem.soften((0..n * m).map(|_| 4.0 * rng.random::<f32>()).collect())
                    };
                    let start = if k == 0 { start.to_vec() } else { noisy() };
                    let relaxed = FrankWolfe::default().solve(
                        self.problem,
                        start,
                        &control.portion(0.6).quiet(),
                    )?;
                    return self.improved(relaxed.partners, false, steps, rng).map(Some);
                }
                None if control.expired()? => return Ok(None),
                None => cross(&[self.landscape.seeds], m, rng),
            };
            self.improved(partners, k % 4 != 3, steps, rng).map(Some)
        });
        (self.budget, self.searches) =
            (self.budget - (count * steps) as f64, self.searches + count);
        found.into_iter().filter_map(Result::transpose).collect()
    }

    /// Breeds until the population has stopped improving, and returns its best member.
    fn evolve(&mut self, mut members: Vec<Member>, steps: usize) -> Result<Option<Member>> {
        let ([n, m], mut idle) = (self.landscape.instance.shape(), 0);
        while idle < PATIENCE && members.len() > 1 && !self.is_over()? {
            let [tabu, annealing] =
                self.record.map(|[successes, tries]| (successes + 0.5) / (tries + 2.0));
            let share = (annealing.powi(2) / (tabu.powi(2) + annealing.powi(2))).clamp(0.1, 0.9);
            let tasks: Vec<(bool, u64)> =
                (0..BROOD).map(|_| (self.rng.random_bool(share), self.rng.random())).collect();
            let children = blocks::map(tasks, |(anneals, seed)| {
                let rng = &mut Pcg64Mcg::seed_from_u64(seed);
                let first = rng.random_range(0..members.len());
                let parents = [first, (first + rng.random_range(1..members.len())) % members.len()];
                let child = cross(&parents.map(|k| &members[k].partners[..]), m, rng);
                Ok((anneals, self.improved(child, anneals, steps, rng)?))
            });
            (self.budget, self.searches, idle) =
                (self.budget - (BROOD * steps) as f64, self.searches + BROOD, idle + 1);
            self.record.iter_mut().flatten().for_each(|count| *count *= 0.85);
            for child in children {
                let (anneals, child): (bool, Member) = child?;
                members.sort_by(|a, b| b.value.total_cmp(&a.value));
                idle = if is_better(&child, &members[0]) { 0 } else { idle };
                // A child competes with a near relative if it has one, which keeps the population varied.
                let nearest =
                    (0..members.len()).min_by_key(|&k| distance(&child, &members[k])).unwrap_or(0);
                let is_near = distance(&child, &members[nearest]) as f32 <= RELATED * n as f32;
                let rival = if is_near { nearest } else { members.len() - 1 };
                let wins = is_better(&child, &members[rival]);
                let record = &mut self.record[usize::from(anneals)];
                *record = [record[0] + f64::from(wins), record[1] + 1.0];
                if wins {
                    members[rival] = child;
                }
            }
            self.control.report("searching", (1e3 * self.control.spent()) as usize, 1000);
        }
        Ok(members.into_iter().max_by(|a, b| a.value.total_cmp(&b.value)))
    }
}

fn is_better(a: &Member, b: &Member) -> bool {
    a.value > b.value + 1e-12 * b.value.abs()
}

/// With a deadline it goes on until then, unless one population after another finds the same value.
pub(super) fn solve(
    landscape: Landscape,
    problem: &Problem,
    start: &[f32],
    seed: u64,
    control: &Control,
) -> Result<Solution> {
    let (n, is_timed) = (landscape.seeds.len(), control.seconds_left().is_finite());
    let work = if is_timed {
        control.seconds_left() * rayon::current_num_threads() as f64
    } else {
        USUAL_WORK
    };
    let swaps = work / landscape.step_cost();
    let (rng, budget) =
        (Pcg64Mcg::seed_from_u64(seed), if is_timed { f64::INFINITY } else { swaps });
    let mut portfolio =
        Portfolio { landscape, problem, control, rng, record: [[0.0; 2]; 2], budget, searches: 0 };
    let longest = ((swaps / SEARCHES) as usize).clamp(n, 1 << 24);
    let (mut steps, mut best, mut repeats) = (longest.min(n * n / 2 + 1), None::<Member>, 0);
    let count = ((swaps / (4 * n) as f64) as usize).clamp(2, POPULATION);
    while best.is_none() || repeats < if is_timed { 6 } else { 2 } && !portfolio.is_over()? {
        let founders = portfolio.founders(count, steps, best.is_none().then_some(start))?;
        let Some(found) = portfolio.evolve(founders, steps)? else { break };
        match &best {
            Some(best) if !is_better(&found, best) => {
                repeats += usize::from(!is_better(best, &found))
            }
            _ => (best, repeats) = (Some(found), 0),
        }
        steps = longest.min(steps + steps / 2);
    }
    let status = if control.expired()? { Status::TimeLimit } else { Status::Converged };
    Ok(Solution {
        partners: best.map(|best| best.partners).unwrap_or_default(),
        status,
        iterations: portfolio.searches,
    })
}
