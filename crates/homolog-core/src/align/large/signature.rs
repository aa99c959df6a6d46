//! Sixteen numbers on each node's surroundings, which a partner should roughly share.

use homolog_kernels::blocks;
use homolog_kernels::memory::{prefetch, scattered};

use crate::align::pair::{Lists, Pair};
use crate::grouped::Grouped;
use crate::{Control, Result};

const COUNT: usize = 16;
/// Steps in one standard deviation.
const STEPS: f32 = 256.0;

#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct Signature([i16; COUNT]);

impl Signature {
    /// The mean difference, in standard deviations, with a cap on each.
    #[inline]
    pub fn distance(&self, other: &Self) -> f32 {
        let differences =
            self.0.iter().zip(&other.0).map(|(a, b)| a.wrapping_sub(*b).wrapping_abs().min(384));
        f32::from(differences.fold(0, i16::wrapping_add)) / (STEPS * COUNT as f32)
    }
}

/// Each triangle is found from its node of lowest degree.
fn triangles(view: &Lists<u8>, control: &Control) -> Result<Vec<f32>> {
    let n = view.offsets.len() - 1;
    let ranks: Vec<u16> = (0..n).map(|u| view.of(u).len().min(u16::MAX.into()) as u16).collect();
    let later = |u: usize| {
        let (ranks, own) = (&ranks, (ranks[u], u as u32));
        view.of(u)
            .iter()
            .filter(move |entry| (ranks[entry.0 as usize], entry.0) > own)
            .map(|entry| entry.0)
    };
    let in_time = || (0..n).take_while(|u| u % 1024 != 0 || control.check().is_ok());
    let later = Grouped::from_rows(n, view.entries.len(), in_time().map(later));
    let (mut counts, mut marked) = (vec![0.0; n], vec![false; n]);
    for u in in_time() {
        later.of(u).iter().for_each(|&v| marked[v as usize] = true);
        later.of((u + 4).min(n - 1)).iter().for_each(|&v| prefetch(&later.offsets, v as usize));
        later
            .of((u + 2).min(n - 1))
            .iter()
            .for_each(|&v| prefetch(&later.values, later.offsets[v as usize]));
        for &v in later.of(u) {
            for &w in later.of(v as usize).iter().filter(|&&w| marked[w as usize]) {
                [u, v as usize, w as usize].into_iter().for_each(|corner| counts[corner] += 1.0);
            }
        }
        later.of(u).iter().for_each(|&v| marked[v as usize] = false);
    }
    control.check().map(|()| counts)
}

/// For each node, the sum, the least and the most of its neighbours' values, and their number.
fn gathered<const N: usize>(
    views: &[Lists<u8>],
    values: &[[f32; N]],
    finish: impl Fn([[f32; N]; 3], f32) -> [f32; 4] + Sync,
) -> Vec<[f32; 4]> {
    let mut out = scattered(values.len(), std::iter::repeat([0.0; 4]));
    blocks::for_each_row(&mut out, 1, |u, out| {
        views.iter().for_each(|view| view.look_beyond(u, values));
        let (mut found, mut count) = ([[0.0; N], [f32::MAX; N], [0.0; N]], 0.0);
        for &(v, _) in views.iter().flat_map(|view| view.of(u)) {
            for (k, &value) in values[v as usize].iter().enumerate() {
                (found[0][k], found[1][k], found[2][k]) =
                    (found[0][k] + value, found[1][k].min(value), found[2][k].max(value));
            }
            count += 1.0;
        }
        out[0] = if count > 0.0 { finish(found, count) } else { [0.0; 4] };
    });
    out
}

/// The signatures of one side, and for each node the numbers of its walks of one, two and three steps.
pub(super) fn describe(
    pair: &Pair,
    views: &[Lists<u8>],
    side: usize,
    control: &Control,
) -> Result<(Vec<Signature>, Vec<[f32; 3]>)> {
    control.check()?;
    let (n, triangles) = (pair.shape[side], triangles(&views[0], control)?);
    let degree = |u: usize| views.iter().map(|view| view.of(u).len() as f32).sum::<f32>();
    let own = scattered(n, (0..n).map(|u| [degree(u), degree(u).ln_1p()]));
    control.check()?;
    let first = gathered(views, &own, |[sum, least, most], count| {
        [sum[0], sum[1] / count, least[1], most[1]]
    });
    control.check()?;
    let second = gathered(views, &first, |[sum, ..], count| {
        [sum[0], sum[1] / count, sum[2] / count, sum[3] / count]
    });
    control.check()?;
    let extremes = gathered(views, &first, |[_, least, most], _| {
        [least[0].ln_1p(), most[0].ln_1p(), least[1], most[1]]
    });
    control.check()?;
    let third = gathered(views, &second, |[sum, _, most], count| {
        [sum[0].ln_1p(), sum[1] / count, most[0].ln_1p(), 0.0]
    });
    let weights = pair
        .has_weights(side)
        .then(|| pair.scaled_weights(side, 0.5))
        .filter(|_| pair.has_weights(1 - side));
    // The last two repeat the degree unless edges have a direction or a weight.
    let strength = |u: usize, view: usize| {
        let arcs = pair.views[side][view].of(u);
        weights
            .as_ref()
            .map_or(arcs.len() as f32, |weights| arcs.iter().map(|arc| weights[arc.1].abs()).sum())
            .ln_1p()
    };
    control.check()?;
    let mut rows = scattered(n * COUNT, std::iter::repeat(0.0));
    blocks::for_each_row(&mut rows, COUNT, |u, row| {
        let ([a, b, c], logs) = (
            [first[u], second[u], third[u]],
            [first[u][0], second[u][0], triangles[u]].map(f32::ln_1p),
        );
        let parts: [&[f32]; 6] = [
            &logs,
            &a[1..],
            &b[1..],
            &extremes[u][..2],
            &c[..3],
            &[strength(u, 0), strength(u, views.len() - 1)],
        ];
        row.iter_mut().zip(parts.into_iter().flatten()).for_each(|(out, value)| *out = *value);
    });
    let (mut means, mut squares, sample) = ([0.0; COUNT], [0.0; COUNT], || {
        rows.chunks(COUNT).zip(&own).filter(|row| row.1[0] > 0.0).map(|row| row.0)
    });
    let count = sample().count().max(1) as f64;
    for row in sample() {
        (0..COUNT).for_each(|k| {
            (means[k], squares[k]) = (
                means[k] + f64::from(row[k]) / count,
                squares[k] + f64::from(row[k]).powi(2) / count,
            )
        });
    }
    // Where triangles are rare, one more or less says little.
    let scales: [f32; COUNT] = std::array::from_fn(|k| {
        STEPS
            / ((squares[k] - means[k] * means[k]).max(0.0).sqrt() as f32).max(if k == 2 {
                0.4
            } else {
                0.02
            })
    });
    let signature = |row: &[f32]| {
        Signature(std::array::from_fn(|k| {
            ((row[k] - means[k] as f32) * scales[k]).clamp(-16e3, 16e3) as i16
        }))
    };
    Ok((
        scattered(n, rows.chunks(COUNT).map(signature)),
        (0..n).map(|u| [own[u][0], first[u][0], second[u][0]]).collect(),
    ))
}
