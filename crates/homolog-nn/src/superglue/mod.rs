//! SuperGlue (Sarlin, DeTone, Malisiewicz and Rabinovich, CVPR 2020).

mod fit;
mod geometry;
mod import;
mod network;
mod options;

use std::path::Path;

use homolog_core::keypoints::{EVEN_ODDS, check_threshold, decide, matching_of};
use homolog_core::sinkhorn::{Balancer, Logits, Marginals};
use homolog_core::{Control, Features, Matching, Support};
use ndarray::ArrayView2;

pub use fit::{Example, Examples};
pub use options::{Attend, SuperGlueOptions};

use crate::file::{self, Architecture};
use crate::maxima::{check_finite, mutual_maxima};
use crate::ops::{Block, Operation, Products};
use crate::potentials::Potentials;
use crate::tensor::{Matrix, Values, is_on_cpu};
use crate::{Parameters, Result};
use geometry::Geometry;
use network::Embedding;

/// The share of the plan that a match must exceed in the paper.
const THRESHOLD: f64 = 0.2;

/// A network that matches the keypoints of two images. Clones share their weights until one is trained.
#[derive(Clone, Debug)]
pub struct SuperGlue {
    options: SuperGlueOptions,
    parameters: Parameters,
}

impl SuperGlue {
    /// A model that has yet to be trained.
    pub fn new(options: SuperGlueOptions) -> Result<Self> {
        let shapes = options.shapes()?;
        Parameters::reserve(&shapes)?;
        Ok(Self {
            parameters: Parameters::strictly(shapes, network::first_weights(&options))?,
            options,
        })
    }

    /// From homolog's own file, a folder or hub name in the layout of `transformers`, or the original `.pth`.
    pub fn load(source: &Path) -> Result<Self> {
        let path = crate::hub::resolve(source)?;
        let tensors = file::read_tensors(&path, |name| !import::is_unused(name))?;
        let (options, parameters) = match import::Source::of(&tensors.0) {
            Some(source) => source.convert(&path, tensors.0)?,
            None if !file::is_ours(&tensors) => {
                let cure = "give a model that homolog saved, or their weights as published";
                return Err(crate::Error::content(
                    &path,
                    None,
                    "it holds no SuperGlue or LightGlue",
                    cure,
                ));
            }
            None => file::model(&path, tensors)?,
        };
        Ok(Self { options, parameters })
    }

    /// From the content of a file that [`Self::save`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let path = Path::new("the model");
        file::model(path, file::parse_tensors(path, bytes, |_| true)?)
            .map(|(options, parameters)| Self { options, parameters })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        file::save(path, &self.options.header(), self.parameters.iter())
    }

    pub fn options(&self) -> &SuperGlueOptions {
        &self.options
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    pub fn with_sinkhorn_iter(mut self, sinkhorn_iter: usize) -> Result<Self> {
        self.options.sinkhorn_iter = sinkhorn_iter;
        self.options.shapes()?;
        Ok(self)
    }

    /// The same model with its attention layers left out.
    pub fn without_attention(&self) -> Self {
        let mut parameters =
            Parameters::new(self.parameters.shapes.clone(), self.parameters.matrices.clone());
        parameters.shapes.retain(|name, _| !name.starts_with("layers."));
        parameters.matrices.retain(|name, _| !name.starts_with("layers."));
        Self { options: SuperGlueOptions { layers: 0, ..self.options.clone() }, parameters }
    }

    /// Refuses features that the model was not made for.
    pub fn check(&self, pair: [&Features; 2]) -> homolog_core::Result<()> {
        Features::validate_for(
            pair,
            self.options.extractor.as_deref(),
            self.options.descriptor_size,
        )
    }

    /// The pairs whose confidence exceeds `threshold`: by default 0.2, or with geometry blocks 0.5.
    pub fn matching(
        &self,
        pair: [&Features; 2],
        threshold: Option<f64>,
        control: &Control,
    ) -> Result<Matching> {
        check_threshold(threshold)?;
        self.check(pair)?;
        Ok(infer(&self.options, &self.parameters, pair, threshold, control)?)
    }
}

fn infer(
    options: &SuperGlueOptions,
    parameters: &Parameters,
    pair: [&Features; 2],
    threshold: Option<f64>,
    control: &Control,
) -> homolog_core::Result<Matching> {
    let threshold =
        threshold.unwrap_or(if options.geometry_blocks == 0 { THRESHOLD } else { EVEN_ODDS })
            as f32;
    let ([n, m], answer) = (pair.map(Features::len), |found| {
        matching_of(found, SuperGlueOptions::NAME, options.sinkhorn_iter)
    });
    if n == 0 || m == 0 {
        return Ok(answer(Vec::new()));
    }
    let dense = if options.geometry_blocks == 0 { n * m } else { 0 };
    homolog_core::memory::reserve(
        8.0 * dense as f64 + 32.0 * ((n + m) * options.descriptor_size) as f64,
        || format!("matching {n} and {m} keypoints"),
    )?;
    let parameters = parameters.placed(control)?;
    let embedding = network::embed(options, parameters, &[pair], control)?;
    let descriptors = Values::of(embedding.descriptors.clone());
    check_finite(descriptors.slice())?;
    Ok(answer(if dense > 0 {
        balanced_pairs(&embedding, options.sinkhorn_iter, threshold)
    } else {
        let descriptors = embedding.sides(&descriptors, &embedding.blocks.list[0]);
        let geometry = Geometry {
            options,
            parameters,
            features: pair,
            descriptors,
            dustbin: embedding.dustbin(),
        };
        decide(&geometry.chances(control, |_, _| ())?, threshold, control)?
    }))
}

impl Embedding {
    fn scores(&self) -> Matrix {
        let [left, right] = self.blocks.nodes;
        Products(self.blocks.clone()).apply(
            [(0, left), (left, right)]
                .map(|(first, count)| self.descriptors.clone().narrow(0, first, count)),
        )
    }

    fn dustbin(&self) -> f32 {
        Values::of(self.dustbin.clone()).slice()[0]
    }

    /// One pair's rows of the `descriptors`.
    fn sides<'a>(&self, descriptors: &'a Values, block: &Block) -> [ArrayView2<'a, f32>; 2] {
        let width = descriptors.shape()[1];
        [0, 1].map(|side| {
            let rows =
                &descriptors.slice()[(side * self.blocks.nodes[0] + block.first[side]) * width..];
            ArrayView2::from_shape((block.shape[side], width), rows)
                .expect("the block lies in the batch")
        })
    }
}

/// Sinkhorn with dustbins, then the mutual maxima.
fn balanced_pairs(
    embedding: &Embedding,
    iterations: usize,
    threshold: f32,
) -> Vec<([usize; 2], f32)> {
    let ([n, m], matrix) = (embedding.blocks.nodes, embedding.scores());
    let (marginals, scores) = (Marginals::ones(n, m, true), Values::of(matrix.clone()));
    let [f, g] = if is_on_cpu(&matrix) {
        let (mut balancer, support) = (Balancer::new(marginals), &Support::dense(n, m));
        let logits =
            Logits { support, scores: scores.slice(), scale: 1.0, bin: embedding.dustbin().into() };
        (0..iterations).for_each(|_| _ = balancer.iterate(&logits));
        [balancer.row_potentials(), balancer.column_potentials()]
    } else {
        let mut potentials = Potentials::new(&marginals, &matrix);
        potentials.iterate(
            &Potentials::with_bins(matrix.reshape([n, m]), embedding.dustbin.clone()),
            iterations,
        );
        potentials.read()
    };
    mutual_maxima(scores.slice(), 1.0, [&f[..n], &g[..m]], threshold)
}
