//! LightGlue (Lindenberger, Sarlin and Pollefeys, ICCV 2023), with its early exit and pruning.

mod import;
mod network;
mod options;

use std::path::Path;

use homolog_core::keypoints::{check_threshold, matching_of};
use homolog_core::{Control, Features, Matching};

pub use options::LightGlueOptions;

use crate::file::{self, Architecture};
use crate::{Error, Parameters, Result};

/// A tensor that only LightGlue has: in our files, and as published.
pub const MARKS: [&str; 2] = ["frequencies", "posenc.Wr.weight"];
/// The confidence that a match must exceed in the paper.
const THRESHOLD: f64 = 0.1;

/// A network that matches the keypoints of two images. Clones share their weights.
#[derive(Clone, Debug)]
pub struct LightGlue {
    options: LightGlueOptions,
    parameters: Parameters,
}

impl LightGlue {
    /// From `lightglue`, which names the published weights for ALIKED, a file in their layout, or homolog's own file.
    pub fn load(source: &Path) -> Result<Self> {
        let path = &crate::hub::resolve(source)?;
        let tensors = file::read_tensors(path, |_| true)?;
        let (options, parameters) = if tensors.0.contains_key(MARKS[1]) {
            import::convert(path, tensors.0)?
        } else if file::is_ours(&tensors) {
            file::model(path, tensors)?
        } else {
            return Err(Error::content(
                path,
                None,
                "it holds no LightGlue",
                "give LightGlue's weights as published",
            ));
        };
        Ok(Self { options, parameters })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        file::save(path, &self.options.header(), self.parameters.iter())
    }

    pub fn options(&self) -> &LightGlueOptions {
        &self.options
    }

    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// Replaces the options `depth_confidence` and `width_confidence`.
    pub fn with_confidence(mut self, depth: Option<f64>, width: Option<f64>) -> Result<Self> {
        (self.options.depth_confidence, self.options.width_confidence) = (depth, width);
        self.options.shapes()?;
        Ok(self)
    }

    /// The pairs whose confidence exceeds `threshold`, by default 0.1. The report's iterations are the blocks that ran.
    pub fn matching(
        &self,
        pair: [&Features; 2],
        threshold: Option<f64>,
        control: &Control,
    ) -> Result<Matching> {
        check_threshold(threshold)?;
        Features::validate_for(
            pair,
            self.options.extractor.as_deref(),
            self.options.descriptor_size,
        )?;
        let [n, m] = pair.map(Features::len);
        if n == 0 || m == 0 {
            return Ok(matching_of([], LightGlueOptions::NAME, 0));
        } else if self.options.oriented
            && pair.iter().any(|side| side.scales.is_none() || side.orientations.is_none())
        {
            let problem = "they lack the scales and orientations that this model takes";
            return Err(homolog_core::Error::invalid(
                "features",
                problem,
                "give both, or use weights made for this extractor",
            )
            .into());
        }
        homolog_core::memory::reserve(
            4.0 * (n as f64 * m as f64) + 40.0 * ((n + m) * self.options.width) as f64,
            || format!("matching {n} and {m} keypoints"),
        )?;
        homolog_core::memory::keep_freed_blocks();
        let placed = Self {
            options: self.options.clone(),
            parameters: self.parameters.placed(control)?.clone(),
        };
        Ok(placed.run(pair, threshold.unwrap_or(THRESHOLD) as f32, control)?)
    }
}
