//! How well a model tells similar graphs from dissimilar ones.

use homolog_core::{Control, Error, Graph};
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_pcg::Pcg64Mcg as Rng;

use super::sampling::Sampler;
use super::{Gmn, Supervision};
use crate::Result;

/// Drawn triplets, of which each gives two pairs.
const SAMPLES: usize = 2000;
/// The gallery has at most this many classes.
const GALLERY: usize = 1000;

/// Shares from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Evaluation {
    /// The chance that a similar pair scores above a dissimilar one.
    pub auc: f64,
    /// The same for the two pairs of one anchor.
    pub triplet_accuracy: Option<f64>,
    /// With labels and the embedding model: how often a graph finds its class first, and among the first
    /// ten, in a gallery of one other graph of each class.
    pub recall: Option<[f64; 2]>,
}

impl Evaluation {
    /// The scores that apply, by name.
    pub fn scores(self) -> impl Iterator<Item = (&'static str, f64)> {
        let (first, ten) = self.recall.map(<(f64, f64)>::from).unzip();
        let all = [
            ("auc", Some(self.auc)),
            ("triplet_accuracy", self.triplet_accuracy),
            ("recall@1", first),
            ("recall@10", ten),
        ];
        all.into_iter().filter_map(|(name, share)| Some((name, share?)))
    }
}

/// One for a win, and a half for a tie.
fn credit(own: f32, rival: f32) -> f64 {
    f64::from(u8::from(own > rival) + u8::from(own >= rival)) / 2.0
}

impl Gmn {
    pub fn evaluate(
        &self,
        graphs: &[Graph],
        supervision: &Supervision,
        seed: u64,
        control: &Control,
    ) -> Result<Evaluation> {
        let (sampler, mut rng) = (Sampler::new(graphs, supervision)?, Rng::seed_from_u64(seed));
        let mut order: Vec<usize> = (0..sampler.count()).collect();
        order.shuffle(&mut rng);
        let count = if matches!(supervision, Supervision::Pairs(_) | Supervision::Triplets(_)) {
            order.len()
        } else {
            SAMPLES
        };
        let samples = order
            .iter()
            .cycle()
            .take(count)
            .map(|&number| sampler.sample(number, &mut rng))
            .collect::<homolog_core::Result<Vec<_>>>()?;
        let [similar, dissimilar] = [0, 1].map(|kind| {
            let pairs = samples.iter().filter_map(|sample| {
                Some([&graphs[sample.anchor], sample.others[kind].as_ref()?.graph(graphs)])
            });
            self.similarity(&pairs.collect::<Vec<_>>(), control)
        });
        let (similar, mut dissimilar) = (similar?, dissimilar?);
        if similar.is_empty() || dissimilar.is_empty() {
            return Err(Error::invalid(
                "pairs",
                "they are all of one kind",
                "give similar and dissimilar ones",
            )
            .into());
        }
        let triplet_accuracy = (similar.len() == count).then(|| {
            similar.iter().zip(&dissimilar).map(|(&a, &b)| credit(a, b)).sum::<f64>() / count as f64
        });
        dissimilar.sort_unstable_by(f32::total_cmp);
        let beaten = |&own: &f32| {
            (dissimilar.partition_point(|&rival| rival < own)
                + dissimilar.partition_point(|&rival| rival <= own)) as f64
                / 2.0
        };
        let auc =
            similar.iter().map(beaten).sum::<f64>() / (similar.len() * dissimilar.len()) as f64;
        let recall = (!sampler.members.is_empty() && !self.options.cross_attention)
            .then(|| self.recall(graphs, &sampler, &mut rng, control));
        Ok(Evaluation { auc, triplet_accuracy, recall: recall.transpose()? })
    }

    fn recall(
        &self,
        graphs: &[Graph],
        sampler: &Sampler,
        rng: &mut Rng,
        control: &Control,
    ) -> Result<[f64; 2]> {
        let vectors = self.embed(graphs, control)?;
        let rows: Vec<&[f32]> =
            vectors.as_slice().unwrap_or_default().chunks(self.options.out_features).collect();
        let (classes, mut ranks) = (
            sampler.members.iter().filter(|members| members.len() > 1).collect::<Vec<_>>(),
            Vec::new(),
        );
        while ranks.len() < 2 * SAMPLES {
            control.check()?;
            let chosen: Vec<&Vec<usize>> = classes.sample(rng, GALLERY).copied().collect();
            let drawn: Vec<Vec<usize>> =
                chosen.iter().map(|members| members.sample(rng, 2).copied().collect()).collect();
            ranks.extend(homolog_kernels::blocks::map(drawn.iter().collect(), |own| {
                let score = |other: &Vec<usize>| self.compare(rows[own[0]], rows[other[1]]);
                let found = score(own);
                drawn.iter().map(|other| credit(score(other), found)).sum::<f64>() - 0.5
            }));
        }
        Ok([1.0, 10.0].map(|k| {
            ranks.iter().map(|rank| (k - rank).clamp(0.0, 1.0)).sum::<f64>() / ranks.len() as f64
        }))
    }
}
