//! Many inputs with a sparse problem for each two. One step does it all: split the inputs in two sets, and
//! match the groups of one set to those of the other (after Kahl and others 2024).

use foldhash::HashMap;
use homolog_kernels::blocks;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{ManyMatching, compact};
use crate::align::MatchOptions;
use crate::error::require;
use crate::grouped::Grouped;
use crate::matching::{NONE, inverse};
use crate::qap::SparseProblem;
use crate::qap::fusion::{Indexed, State};
use crate::solvers::Method;
use crate::{Control, Objective, Report, Result, Status};

/// Proposals in vain after which one step ends, and rebuilds in vain after which the search does.
const PATIENCE: (usize, u64) = (48, 8);

/// The costs of all problems are added up. Two inputs without a problem can be matched freely.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManyProblem {
    /// The number of items in each input.
    pub sizes: Vec<usize>,
    /// A left and a right input, and their problem.
    pub problems: Vec<([usize; 2], SparseProblem)>,
}

struct Solver<'a> {
    sizes: &'a [usize],
    problems: Vec<([usize; 2], Indexed)>,
    tolerance: f64,
    control: &'a Control,
}

impl Solver<'_> {
    fn total(&self, groups: &[Vec<u32>]) -> f64 {
        let one = |([g, h], problem): &([usize; 2], Indexed)| {
            let chosen = (0..)
                .zip(&problem.pairs)
                .filter(|(_, ([i, a], _))| groups[*g][*i as usize] == groups[*h][*a as usize]);
            State::new(problem, chosen.map(|pair| pair.0)).total
        };
        self.problems.iter().map(one).sum()
    }

    /// The problem of matching the groups among the inputs of side 0 to those of side 1.
    fn between(&self, groups: &[Vec<u32>], count: usize, sides: &[Option<bool>]) -> Indexed {
        let crossing = self
            .problems
            .iter()
            .filter(|([g, h], _)| sides[*g].zip(sides[*h]).is_some_and(|(g, h)| g != h));
        let present: Vec<Vec<u32>> = groups.iter().map(|groups| inverse(groups, count)).collect();
        let (mut numbers, mut found) =
            (HashMap::<[u32; 2], u32>::default(), Vec::<([u32; 2], f64, usize)>::new());
        let crossing: Vec<(&[usize; 2], &Indexed, Vec<u32>)> = crossing
            .map(|(inputs @ [g, h], problem)| {
                let number = |&([i, a], cost): &([u32; 2], f64)| {
                    let mut ends = [groups[*g][i as usize], groups[*h][a as usize]];
                    ends.rotate_left(usize::from(sides[*g] == Some(true)));
                    let number = *numbers.entry(ends).or_insert(found.len() as u32);
                    found.resize(found.len().max(number as usize + 1), (ends, 0.0, 0));
                    found[number as usize].1 += cost;
                    found[number as usize].2 += 1;
                    number
                };
                (inputs, problem, problem.pairs.iter().map(number).collect())
            })
            .collect();
        // Two groups may merge only if all the pairs that this makes are allowed.
        let (mut pairs, mut renumbered) = (Vec::new(), vec![NONE; found.len()]);
        let mut order: Vec<usize> = (0..found.len()).collect();
        order.sort_unstable_by_key(|&number| found[number].0);
        for (number, (ends, cost, listed)) in
            order.into_iter().map(|number| (number, found[number]))
        {
            let has = |input: &usize| {
                present[*input][ends[usize::from(sides[*input] == Some(true))] as usize] != NONE
            };
            if listed == crossing.iter().filter(|entry| entry.0.iter().all(has)).count() {
                renumbered[number] = pairs.len() as u32;
                pairs.push((ends, cost));
            }
        }
        let numbers: Vec<Vec<u32>> = crossing
            .iter()
            .map(|entry| entry.2.iter().map(|&k| renumbered[k as usize]).collect())
            .collect();
        let sources = numbers.iter().enumerate().flat_map(|(k, numbers)| {
            numbers.iter().enumerate().map(move |(pair, &number)| (number as usize, (k, pair)))
        });
        let sources = Grouped::new(pairs.len(), sources.filter(|source| source.0 < pairs.len()));
        let (mut edges, mut sums) =
            (Grouped { offsets: vec![0], values: Vec::new() }, vec![0.0; found.len()]);
        // A bit for each pair that has a sum gives them in order without sorting.
        let (mut met, mut words) = (vec![0u64; pairs.len().div_ceil(64)], Vec::new());
        for number in 0..pairs.len() {
            for &(k, pair) in sources.of(number) {
                let renamed = crossing[k]
                    .1
                    .edges
                    .of(pair)
                    .iter()
                    .map(|&(other, cost)| (numbers[k][other as usize] as usize, cost));
                for (other, cost) in renamed.filter(|edge| edge.0 < pairs.len()) {
                    if met[other / 64] == 0 {
                        words.push(other / 64);
                    }
                    met[other / 64] |= 1 << (other % 64);
                    sums[other] += cost;
                }
            }
            words.sort_unstable();
            for word in words.drain(..) {
                let mut bits = std::mem::take(&mut met[word]);
                while bits != 0 {
                    let other = 64 * word + bits.trailing_zeros() as usize;
                    edges.values.push((other as u32, std::mem::take(&mut sums[other])));
                    bits &= bits - 1;
                }
            }
            edges.offsets.push(edges.values.len());
        }
        Indexed::with_edges([count; 2], pairs, edges)
    }

    /// Matches the two sides anew, and says whether that lowered the cost. Inputs without a side are still apart.
    fn rematch(&self, groups: &mut [Vec<u32>], sides: &[Option<bool>], seed: u64) -> Result<bool> {
        let count = compact(groups);
        let problem = self.between(groups, count, sides);
        let mut state =
            State::new(&problem, (0..count as u32).filter_map(|group| problem.pair([group; 2])));
        let before = state.total;
        state.improve(PATIENCE.0, seed, self.control)?;
        let mut renamed: Vec<u32> = (count as u32..2 * count as u32).collect();
        state
            .pairs()
            .map(|pair| problem.pairs[pair as usize].0)
            .for_each(|[left, right]| renamed[right as usize] = left);
        let moved = groups.iter_mut().zip(sides).filter(|entry| *entry.1 == Some(true));
        moved.flat_map(|entry| entry.0).for_each(|group| *group = renamed[*group as usize]);
        Ok(state.total < before - self.tolerance)
    }

    /// Takes the inputs that are `loose` out of their groups, adds them again in a random order, and improves.
    fn rebuild(
        &self,
        mut groups: Vec<Vec<u32>>,
        loose: usize,
        rng: &mut Pcg64Mcg,
    ) -> Result<(f64, Vec<Vec<u32>>)> {
        let (k, mut fresh) = (self.sizes.len(), compact(&mut groups) as u32..);
        let (mut order, mut sides): (Vec<usize>, _) = ((0..k).collect(), vec![Some(false); k]);
        order.shuffle(rng);
        for &input in &order[..loose] {
            (groups[input], sides[input]) =
                (fresh.by_ref().take(self.sizes[input]).collect(), None);
        }
        let mut idle = 0;
        for (step, &input) in order.iter().cycle().enumerate() {
            if idle >= k || self.control.expired()? {
                break;
            }
            sides[input] = Some(true);
            idle = if self.rematch(&mut groups, &sides, rng.random())? || step < loose {
                1
            } else {
                idle + 1
            };
            sides[input] = Some(false);
        }
        // Several inputs can be wrong together, and must then move together.
        if k > 3 && !self.control.expired()? {
            order.shuffle(rng);
            let moved = rng.random_range(2..=k / 2);
            (0..k).for_each(|place| sides[order[place]] = Some(place < moved));
            self.rematch(&mut groups, &sides, rng.random())?;
        }
        Ok((self.total(&groups), groups))
    }
}

/// Minimises the sum of all the problems. With a time limit, it searches longer before it gives up.
pub fn match_many_costs(
    problem: &ManyProblem,
    options: &MatchOptions,
    control: &Control,
) -> Result<ManyMatching> {
    let (control, ManyProblem { sizes, problems }) =
        (&control.limited(options.time_limit)?, problem);
    require(
        options.method == Method::Auto,
        "method",
        options.method.name(),
        "auto for sparse problems",
    )?;
    let (k, items) = (sizes.len(), sizes.iter().map(|&size| size as f64).sum::<f64>());
    crate::memory::reserve(items * (100.0 + 8.0 * k as f64), || {
        format!("{k} inputs with {items} items")
    })?;
    let mut seen = foldhash::HashSet::default();
    let checked = problems.iter().map(|([g, h], problem)| {
        let fits = [g, h].map(|&input| sizes.get(input).copied()) == problem.shape.map(Some);
        require(
            g != h && fits && seen.insert([g.min(h), g.max(h)]),
            "problem",
            format!("{g}, {h}"),
            "one for each two inputs, with their sizes",
        )
    });
    checked.collect::<Result<()>>()?;
    let indexed = blocks::map(problems.iter().collect(), |(inputs, problem)| {
        problem.validate().map(|()| (*inputs, Indexed::new(problem, 1.0)))
    });
    let problems = indexed.into_iter().collect::<Result<Vec<_>>>()?;
    let tolerance = 1e3 * problems.iter().map(|problem| problem.1.tolerance).fold(0.0, f64::max);
    let (solver, mut fresh) = (Solver { sizes, problems, tolerance, control }, 0..);
    let mut best = (
        0.0,
        sizes.iter().map(|&size| fresh.by_ref().take(size).collect()).collect::<Vec<Vec<u32>>>(),
    );
    let (patience, mut idle, mut iterations) =
        (PATIENCE.1 * if control.seconds_left().is_finite() { 16 } else { 1 }, 0, 0);
    while idle < patience && !control.expired()? {
        // One search starts afresh, and the other keeps a part of the best.
        let searches = blocks::map(vec![iterations, iterations + 1], |number| {
            let rng = &mut Pcg64Mcg::seed_from_u64(options.seed.rotate_left(32) ^ number);
            let loose = if number < 2 || number.is_multiple_of(2) { k } else { k.div_ceil(2) };
            solver.rebuild(best.1.clone(), loose, rng)
        });
        for found in searches {
            let found = found?;
            (best, idle) = if found.0 < best.0 - tolerance { (found, 0) } else { (best, idle + 1) };
        }
        iterations += 2;
        control.report("regrouping", idle as usize, patience as usize);
    }
    compact(&mut best.1);
    let status = if control.expired()? { Status::TimeLimit } else { Status::Converged };
    let report = Report {
        objective: Objective::Real(best.0),
        status,
        iterations: iterations as usize,
        method: "fusion moves",
    };
    Ok(ManyMatching { groups: best.1, confidence: None, report })
}
