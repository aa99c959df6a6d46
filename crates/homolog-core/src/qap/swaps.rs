//! Tabu search and annealing over swaps of two partners. A free column belongs to a row of zeros.

use std::sync::LazyLock;

use homolog_kernels::swaps::Table;
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::instance::{Instance, both_ways};
use crate::matching::{NONE, inverse};
use crate::{Control, Result};

/// Entries of the gain table that are updated between two looks at the clock.
const PATIENCE: usize = 1 << 20;

/// Logarithms of uniform random numbers.
static NOISE: LazyLock<Vec<f32>> = LazyLock::new(|| {
    Pcg64Mcg::seed_from_u64(0)
        .random_iter()
        .take(1 << 13)
        .map(|share: f32| (1.0 - share).ln())
        .collect()
});

/// An instance in the form that the searches read.
pub(super) struct Landscape<'a> {
    pub instance: &'a Instance,
    pub seeds: &'a [u32],
    /// Row i would gain Σₖ a[k, i]·b[p(k), c] in column c, summed over these.
    terms: Vec<[Table; 2]>,
    /// a + aᵀ and b + bᵀ.
    both: [Table; 2],
    /// Equal for rows, and for columns, that are interchangeable. Swapping those would only waste time.
    kinds: [Vec<u32>; 2],
}

/// For each item, the first one that it can be exchanged with.
fn kinds(matrix: &Array2<f64>, linear: ndarray::ArrayView2<f64>) -> Vec<u32> {
    let alike = |i: usize, j: usize| {
        let same = |k: usize| {
            k == i || k == j || matrix[[i, k]] == matrix[[j, k]] && matrix[[k, i]] == matrix[[k, j]]
        };
        matrix[[i, j]] == matrix[[j, i]]
            && (0..matrix.nrows()).all(same)
            && linear.row(i) == linear.row(j)
    };
    // Comparing sums first keeps this quadratic.
    let sums: Vec<f64> =
        matrix.outer_iter().zip(linear.outer_iter()).map(|(a, b)| a.sum() + b.sum()).collect();
    let mut firsts = Vec::new();
    let kind = |i: usize| {
        let near = firsts.iter().filter(|&&j: &&usize| (sums[i] - sums[j]).abs() < 1e-9);
        let found = near.take(64).copied().find(|&j| alike(i, j));
        firsts.extend(found.is_none().then_some(i));
        found.unwrap_or(i) as u32
    };
    (0..matrix.nrows()).map(kind).collect()
}

impl<'a> Landscape<'a> {
    pub fn new(instance: &'a Instance, seeds: &'a [u32]) -> Self {
        let (Instance { a, b, linear, .. }, [n, m]) = (instance, instance.shape());
        // One more row of zeros stands for all free columns.
        let table = |matrix: &Array2<f64>| {
            Table::new(matrix.nrows() + 1, m, |i, j| {
                matrix.get([i, j]).map_or(0.0, |&value| value as f32)
            })
        };
        let mut row_kinds = kinds(a, linear.view());
        row_kinds.resize(m, n as u32);
        Self {
            instance,
            seeds,
            terms: both_ways(a, b)
                .into_iter()
                .map(|pair| pair.map(|matrix| table(&matrix.reversed_axes())))
                .collect(),
            both: [a, b].map(|matrix| table(&(matrix + &matrix.t()))),
            kinds: [row_kinds, kinds(b, linear.t())],
        }
    }

    /// Roughly the seconds that one swap takes.
    pub fn step_cost(&self) -> f64 {
        let [n, m] = self.instance.shape().map(|count| count as f64);
        (60.0 + 9.0 * m + 0.1 * n * m * self.terms.len() as f64) * 1e-9
    }
}

pub(super) struct Search<'a> {
    landscape: &'a Landscape<'a>,
    /// Each row's column, and then the free columns.
    columns: Vec<u32>,
    /// What each row would gain in each column, with all others in place.
    gains: Table,
    /// What each swap would gain.
    swaps: Table,
    /// For each term, how the last swap changed its two factors.
    factors: Vec<[Vec<f32>; 2]>,
    scratch: [Vec<f32>; 2],
    /// The best matching so far, and how far this one is below it.
    best: Vec<u32>,
    deficit: f32,
    rng: Pcg64Mcg,
}

impl<'a> Search<'a> {
    pub fn new(landscape: &'a Landscape<'a>, partners: &[u32], seed: u64) -> Self {
        let [n, m] = landscape.instance.shape();
        let free =
            (0..).zip(inverse(partners, m)).filter(|entry| entry.1 == NONE).map(|entry| entry.0);
        let mut gains = Table::new(n + 1, m, |i, c| {
            landscape.instance.linear.get([i, c]).map_or(0.0, |&v| v as f32)
        });
        for [a, b] in &landscape.terms {
            gains.add_outers(a, b, partners);
        }
        let zeros = || [(); 2].map(|()| vec![0.0; gains.width]);
        let mut search = Self {
            landscape,
            columns: partners.iter().copied().chain(free).collect(),
            swaps: Table::new(n, gains.width, |_, _| f32::NEG_INFINITY),
            factors: vec![zeros(); landscape.terms.len()],
            scratch: zeros(),
            gains,
            best: partners.to_vec(),
            deficit: 0.0,
            rng: Pcg64Mcg::seed_from_u64(seed),
        };
        search.note_own_gains();
        (0..n).for_each(|i| search.compute_swaps(i));
        search
    }

    fn note_own_gains(&mut self) {
        let own = self.scratch[0].iter_mut().zip(&self.columns).take(self.best.len());
        own.enumerate().for_each(|(i, (out, &c))| *out = self.gains.row(i)[c as usize]);
    }

    /// Computes the swaps of one item anew, raised by what the pending factors will take off.
    fn compute_swaps(&mut self, i: usize) {
        let (Landscape { both: [a, b], kinds, seeds, .. }, n) = (self.landscape, self.best.len());
        if seeds.get(i).is_some_and(|&seed| seed != NONE) {
            return;
        }
        let (c, width, [own, found]) =
            (self.columns[i] as usize, self.gains.width, &mut self.scratch);
        let (a, b, gains) = (a.row(i.min(n)), b.row(c), &*self.gains.values());
        let (row, count) =
            (&gains[i.min(n) * width..][..width], if i < n { self.columns.len() } else { n });
        for (j, ((out, &d), (a, theirs))) in
            found.iter_mut().zip(&self.columns[..count]).zip(a.iter().zip(&*own)).enumerate()
        {
            *out =
                row[d as usize] + gains[j.min(n) * width + c] - own[i] - theirs + a * b[d as usize];
        }
        for [u, v] in &self.factors {
            let pending =
                u.iter().zip(v).map(|(other_u, other_v)| (u[i] - other_u) * (v[i] - other_v));
            found.iter_mut().zip(pending).for_each(|(out, pending)| *out += pending);
        }
        let swaps = self.swaps.values();
        for (j, (&gain, &d)) in found.iter().zip(&self.columns[..count]).enumerate() {
            let is_void = (kinds[0][i] == kinds[0][j])
                | (kinds[1][c] == kinds[1][d as usize])
                | seeds.get(j).is_some_and(|&seed| seed != NONE);
            swaps[i.min(j) * width + i.max(j)] = if is_void { f32::NEG_INFINITY } else { gain };
        }
    }

    /// Makes a swap. [`Self::settle`] must follow.
    fn swap(&mut self, [r, s]: [usize; 2]) {
        let (n, [from, to]) = (self.best.len(), [r, s].map(|i| self.columns[i] as usize));
        self.deficit -= self.swaps.row(r)[s];
        self.columns.swap(r, s);
        for ([a, b], [u, v]) in self.landscape.terms.iter().zip(&mut self.factors) {
            let w = &mut self.scratch[1];
            u.iter_mut()
                .zip(a.row(r).iter().zip(a.row(s.min(n))))
                .for_each(|(out, (r, s))| *out = r - s);
            w.iter_mut()
                .zip(b.row(to).iter().zip(b.row(from)))
                .for_each(|(out, (to, from))| *out = to - from);
            v.iter_mut().zip(&self.columns).for_each(|(out, &c)| *out = w[c as usize]);
            self.gains.add_outer(&u[..n], w);
        }
        self.note_own_gains();
        [r, s].into_iter().for_each(|i| self.compute_swaps(i));
        if self.deficit < 0.0 {
            self.deficit = 0.0;
            self.best.copy_from_slice(&self.columns[..n]);
        }
    }

    /// Brings the other swaps up to date, and finds the best above `bar` that `allowed(columns, swap, gain)`.
    fn settle(
        &mut self,
        bar: f32,
        allowed: impl Fn(&[u32], [usize; 2], f32) -> bool,
    ) -> Option<[usize; 2]> {
        let (mut found, last) = (None, self.factors.len() - 1);
        for (k, [u, v]) in self.factors.iter().enumerate() {
            let bar = if k == last { bar } else { f32::INFINITY };
            found = self.swaps.lower([u, v], bar, |swap, gain| allowed(&self.columns, swap, gain));
        }
        found
    }

    /// For each row and column, what the swap that pairs them would gain. One of interchangeable items gains nothing.
    pub fn swap_gains(&self) -> Array2<f32> {
        let owners = inverse(&self.columns, self.columns.len());
        Array2::from_shape_fn((self.best.len(), owners.len()), |(i, column)| {
            let j = owners[column] as usize;
            Some(self.swaps.row(i.min(j))[i.max(j)]).filter(|gain| gain.is_finite()).unwrap_or(0.0)
        })
    }

    fn is_due(&self, step: usize, control: &Control) -> Result<bool> {
        let period = (PATIENCE / (self.best.len() * self.gains.width)).next_power_of_two();
        if step & (period - 1) == 0 { control.expired() } else { Ok(false) }
    }

    /// Robust tabu search (Taillard 1991): always the best swap, unless it sends both items back to where
    /// they were within the last `tenure` steps or so. It goes on past `steps` while it climbs.
    ///
    /// `visit` sees each matching on the way, and what it has gained since the start.
    pub fn tabu(
        mut self,
        steps: usize,
        tenure: usize,
        mut visit: impl FnMut(&[u32], f32),
        control: &Control,
    ) -> Result<Vec<u32>> {
        let (n, m, mut gained) = (self.best.len(), self.columns.len(), 0.0);
        let mut barred_until = vec![0; (n + 1) * m];
        for step in (1..steps + 20 * n).map(|step| step as u32) {
            let (deficit, place) =
                (self.deficit, |i: usize, column: u32| i.min(n) * m + column as usize);
            let allowed = |columns: &[u32], [i, j]: [usize; 2], gain: f32| {
                let is_free =
                    |i: usize, to: usize| i < n && barred_until[place(i, columns[to])] < step;
                is_free(i, j) || is_free(j, i) || gain > deficit + 1e-5
            };
            let bar = if step as usize > steps { deficit + 1e-6 } else { f32::MIN };
            let Some(swap) = self.settle(bar, allowed) else { break };
            if self.is_due(step as usize, control)? {
                break;
            }
            for i in swap {
                barred_until[place(i, self.columns[i])] =
                    step + self.rng.random_range(1..=2 * tenure as u32 + 2);
            }
            gained += self.swaps.row(swap[0])[swap[1]];
            self.swap(swap);
            visit(&self.columns[..n], gained);
        }
        Ok(self.best)
    }

    /// Simulated annealing for some swaps. The temperature has no unit of its own: it is steered so that the
    /// share of accepted offers falls from the first of the `rates` to the second.
    pub fn anneal(mut self, steps: usize, rates: [f32; 2], control: &Control) -> Result<Vec<u32>> {
        let gains = self
            .swaps
            .values()
            .iter()
            .filter(|gain| gain.is_finite())
            .map(|gain| f64::from(gain.abs()));
        let mut temperature = 0.1 * crate::statistics::mean(gains) as f32 + 1e-20;
        let (mut rate, fall, mut last) =
            (rates[0], (rates[1] / rates[0]).powf(1.0 / steps as f32), [0, 0]);
        let (noise, pace) = (&*NOISE, (30.0 / steps as f32).clamp(1e-3, 0.05));
        for step in 1..=steps {
            let offers = &noise[self.rng.random_range(0..noise.len() / 2)..][..noise.len() / 2];
            let (swap, read) = self.swaps.next_above(last, temperature, offers);
            temperature *= 1.0 + pace * (read as f32 * rate - f32::from(swap.is_some())).min(5.0);
            rate *= fall;
            last = swap.unwrap_or_else(|| [self.rng.random_range(0..self.best.len()); 2]);
            if swap.is_some() {
                self.swap(last);
                self.settle(f32::INFINITY, |_, _, _| false);
            }
            if self.is_due(step, control)? {
                break;
            }
        }
        Ok(self.best)
    }
}
