//! The matchers of keypoints, behind one interface.

mod ratio;
mod rrwm;

use std::path::Path;

use homolog_core::error::require;
use homolog_core::keypoints::{
    EVEN_ODDS, Layout, Likeness, check_made_for, check_threshold, matching_of,
};
use homolog_core::{Control, Error, Features, Matching};
use homolog_io::Result;
#[cfg(feature = "nn")]
use homolog_nn::{lightglue::LightGlue, superglue::SuperGlue};
use serde::{Deserialize, Serialize};

use crate::{Extractor, Geometry, Matrix3, verify};

#[derive(Clone, Debug, Default)]
pub enum Matcher {
    /// The shipped SuperGlue for our RootSIFT, on which it measures best, and otherwise RRWM.
    #[default]
    Auto,
    /// Lowe's ratio test on mutually nearest descriptors.
    Ratio,
    /// Random walks over candidate pairs. It needs no training, and takes any descriptors.
    Rrwm,
    #[cfg(feature = "nn")]
    SuperGlue(Box<SuperGlue>),
    #[cfg(feature = "nn")]
    LightGlue(Box<LightGlue>),
}

/// The compact SuperGlue for RootSIFT that is part of the library.
#[cfg(feature = "nn")]
pub fn shipped_superglue() -> SuperGlue {
    static MODEL: std::sync::LazyLock<SuperGlue> = std::sync::LazyLock::new(|| {
        SuperGlue::from_bytes(include_bytes!("../../models/superglue-sift.safetensors"))
            .expect("a test loads it")
    });
    MODEL.clone()
}

/// Beyond this many pairs of keypoints, the shipped model's attention takes half its time and adds under 2% to its
/// matches, so `auto` leaves it out.
#[cfg(feature = "nn")]
const MOST_ATTENDED: usize = 2048 * 2048;

#[cfg(feature = "nn")]
fn are_sift(pair: [&Features; 2]) -> bool {
    pair.iter().all(|side| side.extractor.as_deref() == Some(crate::sift::NAME))
}

impl Matcher {
    /// `auto`, `ratio`, `rrwm`, `superglue`, `lightglue`, or the weights of either by path or hub name.
    pub fn named(source: &Path) -> Result<Self> {
        Ok(match source.to_str() {
            Some("auto") => Self::Auto,
            Some("ratio") => Self::Ratio,
            Some("rrwm") => Self::Rrwm,
            #[cfg(feature = "nn")]
            Some("superglue") => Self::SuperGlue(shipped_superglue().into()),
            #[cfg(feature = "nn")]
            _ if crate::extract::names_weights(source) => Self::load(source)?,
            _ => {
                let networks = if cfg!(feature = "nn") {
                    "superglue, lightglue or the path of their weights"
                } else {
                    "or build with the feature nn"
                };
                return Err(Error::invalid(
                    "matcher",
                    format!("{source:?} is not a built-in name or a file"),
                    format!("use auto, ratio, rrwm, {networks}"),
                )
                .into());
            }
        })
    }

    /// SuperGlue or LightGlue, as the tensors show.
    #[cfg(feature = "nn")]
    pub fn load(source: &Path) -> Result<Self> {
        Ok(match homolog_nn::file::has_tensor(source, &homolog_nn::lightglue::MARKS)? {
            true => Self::LightGlue(LightGlue::load(source)?.into()),
            false => Self::SuperGlue(SuperGlue::load(source)?.into()),
        })
    }

    /// Fails if it was made for the features of another extractor.
    pub fn check_extractor(&self, extractor: &Extractor) -> Result<()> {
        let wanted: Option<&str> = match self {
            #[cfg(feature = "nn")]
            Self::SuperGlue(model) => model.options().extractor.as_deref(),
            #[cfg(feature = "nn")]
            Self::LightGlue(model) => model.options().extractor.as_deref(),
            _ => None,
        };
        Ok(check_made_for(Some(extractor.name()), wanted)?)
    }

    fn matching(
        &self,
        pair: [&Features; 2],
        threshold: Option<f64>,
        control: &Control,
    ) -> Result<Matching> {
        let likeness = || Likeness::new(pair.map(|features| features.descriptors.view()));
        Ok(match self {
            #[cfg(feature = "nn")]
            Self::Auto if are_sift(pair) => {
                static QUICK: std::sync::LazyLock<SuperGlue> =
                    std::sync::LazyLock::new(|| shipped_superglue().without_attention());
                let is_large = pair[0].len() * pair[1].len() > MOST_ATTENDED;
                if is_large { QUICK.clone() } else { shipped_superglue() }
                    .matching(pair, threshold, control)?
            }
            Self::Auto => Self::Rrwm.matching(pair, threshold, control)?,
            #[cfg(feature = "nn")]
            Self::SuperGlue(model) => model.matching(pair, threshold, control)?,
            #[cfg(feature = "nn")]
            Self::LightGlue(model) => model.matching(pair, threshold, control)?,
            _ if pair.iter().any(|side| side.is_empty()) => matching_of(
                [],
                if matches!(self, Self::Ratio) { ratio::NAME } else { rrwm::NAME },
                0,
            ),
            Self::Ratio => {
                ratio::matching(&likeness(), pair[0].len(), threshold.unwrap_or(0.0) as f32)
            }
            Self::Rrwm => {
                let likeness = likeness();
                rrwm::matching(
                    &likeness,
                    &Layout::new(pair, &likeness),
                    threshold.unwrap_or(EVEN_ODDS) as f32,
                    control,
                )?
            }
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct FeatureOptions {
    /// The confidence that a match must exceed. By default the matcher's own.
    pub threshold: Option<f64>,
    /// Keeps only the matches that one such model explains.
    pub verify: Option<Geometry>,
    /// The largest error of those, in pixels. By default the model's own, and more in large images.
    pub max_error: Option<f64>,
    /// Of the verification's samples.
    pub seed: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ImageMatching {
    /// Its pairs index the keypoints.
    pub matching: Matching,
    /// The left and the right position of each pair.
    pub points: [Vec<[f64; 2]>; 2],
    /// What the verification found, if anything.
    pub model: Option<(Geometry, Matrix3)>,
    /// How many matches it removed.
    pub outliers: usize,
}

/// Matches the keypoints of two images.
pub fn match_features(
    pair: [&Features; 2],
    matcher: &Matcher,
    options: &FeatureOptions,
    control: &Control,
) -> Result<ImageMatching> {
    check_threshold(options.threshold)?;
    require(
        options.verify.is_some() || options.max_error.is_none(),
        "max_error",
        "a limit without a model",
        "verify too",
    )?;
    Features::validate_pair(pair)?;
    let mut matching = matcher.matching(pair, options.threshold, control)?;
    let positions = |matching: &Matching| {
        [0, 1].map(|side| {
            matching
                .pairs
                .iter()
                .map(|ends| pair[side].keypoints[ends[side]].map(f64::from))
                .collect::<Vec<_>>()
        })
    };
    let (found, mut model) = (matching.pairs.len(), None);
    if let Some(geometry) = options.verify {
        let usual =
            geometry.usual_error() * f64::from(pair[0].pixel_unit().max(pair[1].pixel_unit()));
        let [left, right] = positions(&matching);
        let verified = verify(
            [&left, &right],
            geometry,
            Some(options.max_error.unwrap_or(usual)),
            options.seed,
            control,
        )?;
        let confidence = matching.confidence.unwrap_or_default();
        let kept = verified
            .iter()
            .flat_map(|verified| &verified.inliers)
            .map(|&k| (matching.pairs[k], confidence[k] as f32));
        matching = matching_of(kept, matching.report.method, matching.report.iterations);
        model = verified.map(|verified| (geometry, verified.matrix));
    }
    Ok(ImageMatching {
        points: positions(&matching),
        outliers: found - matching.pairs.len(),
        matching,
        model,
    })
}
