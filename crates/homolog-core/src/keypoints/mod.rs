//! The keypoints of photographs, and the evidence that their matchers share.
//!
//! [`Likeness`] proposes candidate pairs by their descriptors. [`Layout`] says which candidates move
//! their surroundings alike, and where the matches so far expect a keypoint's partner.

mod layout;
mod likeness;
mod local_map;
mod locator;

use ndarray::Array2;

pub use layout::{Layout, Links};
pub use likeness::Likeness;
pub use local_map::{LocalMap, Misfit};
pub use locator::Locator;

use crate::assignment::{AssignOptions, assign_scores};
use crate::error::{require, require_finite};
use crate::{Control, Error, Matching, Objective, Report, Result, Scores, Status};

/// Longer images are reduced to this many pixels before keypoints are sought, so tolerances grow with them.
pub const WORKING_SIDE: u32 = 1600;

/// Where confidence is the chance of being right, a match must by default be likelier right than wrong.
pub const EVEN_ODDS: f64 = 0.5;

/// The keypoints of one image.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Features {
    /// `[x, y]` in pixels, with the first pixel's centre at (0, 0).
    pub keypoints: Vec<[f32; 2]>,
    /// A row for each keypoint.
    pub descriptors: Array2<f32>,
    /// The image's width and height.
    pub size: [u32; 2],
    /// The detector's response.
    pub scores: Option<Vec<f32>>,
    /// In pixels. Only their ratios matter much.
    pub scales: Option<Vec<f32>>,
    /// In radians, from +x towards +y.
    pub orientations: Option<Vec<f32>>,
    /// What made them, if it was one of homolog's extractors.
    pub extractor: Option<String>,
}

impl Features {
    pub fn len(&self) -> usize {
        self.keypoints.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keypoints.is_empty()
    }

    /// The image's pixels to each pixel of the size that keypoints are sought at.
    pub fn pixel_unit(&self) -> f32 {
        (self.size[0].max(self.size[1]) as f32 / WORKING_SIDE as f32).max(1.0)
    }

    pub fn validate(&self) -> Result<()> {
        require(
            !self.size.contains(&0),
            "size",
            format!("{:?}", self.size),
            "the image's width and height",
        )?;
        let same_count = |name: &str, count: usize| match count == self.len() {
            true => Ok(()),
            false => Err(Error::invalid(
                name,
                format!("there are {count} for {} keypoints", self.len()),
                "give one row for each keypoint",
            )),
        };
        require_finite("keypoints", 2, self.keypoints.iter().flatten().map(|&value| value.into()))?;
        let (rows, width) = self.descriptors.dim();
        same_count("descriptors", rows)?;
        require(width > 0 || rows == 0, "descriptors", "a width of 0", "at least one column")?;
        if !self.descriptors.fold(true, |finite, value| finite & value.is_finite()) {
            require_finite(
                "descriptors",
                width,
                self.descriptors.iter().map(|&value| value.into()),
            )?;
        }
        for (name, values) in [
            ("scores", &self.scores),
            ("scales", &self.scales),
            ("orientations", &self.orientations),
        ] {
            let Some(values) = values else { continue };
            same_count(name, values.len())?;
            require_finite(name, 1, values.iter().map(|&value| value.into()))?;
        }
        let flat = self.scales.iter().flatten().enumerate().find(|(_, scale)| **scale <= 0.0);
        flat.map_or(Ok(()), |(k, &scale)| {
            Err(Error::entry("scales", &[k], scale.into(), "give a positive size"))
        })
    }

    /// Checks both sides, and that their descriptors can be compared.
    pub fn validate_pair(pair: [&Self; 2]) -> Result<()> {
        pair.iter().try_for_each(|features| features.validate())?;
        let [left, right] = pair.map(|features| features.descriptors.ncols());
        let problem = match pair.map(|features| &features.extractor) {
            [Some(left), Some(right)] if left != right => {
                format!("the left ones are from {left} and the right ones from {right}")
            }
            _ if left != right && !pair.iter().any(|side| side.is_empty()) => {
                format!("the left ones have {left} values and the right ones {right}")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid("descriptors", problem, "extract both images in the same way"))
    }

    /// Also checks that they suit a model that was made for an `extractor`, whose descriptors have `size` values.
    pub fn validate_for(pair: [&Self; 2], extractor: Option<&str>, size: usize) -> Result<()> {
        Self::validate_pair(pair)?;
        for features in pair.iter().filter(|features| !features.is_empty()) {
            check_made_for(features.extractor.as_deref(), extractor)?;
            let width = features.descriptors.ncols();
            if width != size {
                return Err(Error::invalid(
                    "descriptors",
                    format!("they have {width} values, but the model takes {size}"),
                    OWN_EXTRACTOR,
                ));
            }
        }
        Ok(())
    }
}

const OWN_EXTRACTOR: &str = "use the model's own extractor, or the matcher rrwm";

/// Fails if features are known to be from another extractor than a model is for.
pub fn check_made_for(found: Option<&str>, wanted: Option<&str>) -> Result<()> {
    match found.zip(wanted).filter(|(found, wanted)| found != wanted) {
        Some((found, wanted)) => Err(Error::invalid(
            "descriptors",
            format!("they are from {found}, but the model is for {wanted}"),
            OWN_EXTRACTOR,
        )),
        None => Ok(()),
    }
}

/// A matching whose objective is the number of right pairs to be expected.
pub fn matching_of(
    found: impl IntoIterator<Item = ([usize; 2], f32)>,
    method: &'static str,
    iterations: usize,
) -> Matching {
    let (pairs, confidence): (Vec<_>, Vec<_>) =
        found.into_iter().map(|(pair, chance)| (pair, f64::from(chance.min(1.0)))).unzip();
    let objective = Objective::Real(confidence.iter().fold(0.0, |sum, chance| sum + chance));
    Matching {
        pairs,
        confidence: Some(confidence),
        report: Report { objective, status: Status::Converged, iterations, method },
    }
}

pub fn check_threshold(threshold: Option<f64>) -> Result<()> {
    threshold.map_or(Ok(()), |least| {
        require((0.0..=1.0).contains(&least), "threshold", least, "a confidence from 0 to 1")
    })
}

/// The one-to-one choice among the pairs whose chance exceeds `threshold`, with the largest total excess.
pub fn decide(
    chances: &Scores<f32>,
    threshold: f32,
    control: &Control,
) -> Result<Vec<([usize; 2], f32)>> {
    let likely = chances.filtered(|chance| chance > threshold);
    let options = AssignOptions { maximize: true, max_cost: Some(threshold.into()) };
    let pairs = assign_scores(&likely, &options, control)?.pairs;
    Ok(pairs.into_iter().filter_map(|[i, j]| Some(([i, j], likely.get(i, j)?))).collect())
}

/// The probability that has these log odds.
pub fn logistic(odds: f32) -> f32 {
    1.0 / (1.0 + (-odds).exp())
}
