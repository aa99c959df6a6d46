//! The two units of work, which need no database and so may run anywhere.

use std::path::Path;

use homolog_core::keypoints::Locator;
use homolog_core::{Control, Features};
use homolog_io::{self as io, Result};
use ndarray::Axis;
use serde::{Deserialize, Serialize};

use super::SceneOptions;
use super::camera::Camera;
use crate::projective::{Matrix3, adjugate, project};
use crate::verify::common_plane;
use crate::{Extractor, FeatureOptions, Geometry, Image, Matcher, extract, match_features, verify};

/// How far a match may be from its epipolar line, in pixels. Lenses distort, so it is twice that of a single pair.
const MAX_ERROR: f64 = 3.0;
/// How near another program's keypoint must be to stand for ours.
const SAME_PLACE: f32 = 2.0;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct About {
    pub stamp: String,
    pub camera: Camera,
    /// Each feature's place among the database's keypoints, if another program found those.
    pub rows: Option<Vec<u32>>,
}

/// One image, ready to be matched.
#[derive(Clone, Debug)]
pub struct Photo {
    pub(super) about: About,
    pub(super) features: Features,
}

/// The matches of two photographs. The geometry is in COLMAP's coordinates.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TwoViews {
    pub(super) matches: Vec<[u32; 2]>,
    pub(super) inliers: Vec<[u32; 2]>,
    /// Of each inlier.
    pub(super) confidence: Vec<f32>,
    pub(super) fundamental: Option<Matrix3>,
    pub(super) homography: Option<Matrix3>,
}

impl Photo {
    pub fn read(
        path: &Path,
        extractor: &Extractor,
        max_keypoints: usize,
        control: &Control,
    ) -> Result<Self> {
        let (stamp, (image, orientation)) = (io::stamp(path)?, Image::read_turned(path)?);
        let about =
            About { stamp, camera: Camera::of(path, image.size(), orientation), rows: None };
        Ok(Self { about, features: extract(&image, extractor, max_keypoints, control)? })
    }

    /// JSON, and the content of a features file.
    pub fn encode(&self) -> (String, Vec<u8>) {
        (serde_json::json!(self.about).to_string(), io::features_bytes(&self.features))
    }

    /// The reverse. Errors name the `path`.
    pub fn decode(path: &Path, (about, features): (String, Vec<u8>)) -> Result<Self> {
        let features = io::features_of_bytes(path, features)?;
        let whole =
            |about: &About| about.rows.as_ref().is_none_or(|rows| rows.len() == features.len());
        let about = serde_json::from_str(&about).ok().filter(whole);
        Ok(Self {
            about: about.ok_or_else(|| {
                io::Error::content(
                    path,
                    None,
                    "an image's record is damaged",
                    "start a new database",
                )
            })?,
            features,
        })
    }

    /// The keypoints as COLMAP takes them.
    pub(super) fn positions(&self) -> Vec<[f32; 2]> {
        let placement = self.about.camera.placement();
        self.features
            .keypoints
            .iter()
            .map(|point| project(&placement, point.map(f64::from)).map(|at| at as f32))
            .collect()
    }

    /// Only the features that lie on one of the `keypoints` that a database already has, moved onto it.
    pub(super) fn snapped(self, keypoints: &[[f32; 2]]) -> Self {
        let (locator, mut free) =
            (Locator::new(keypoints.iter().copied()), vec![true; keypoints.len()]);
        let (radius, back) =
            (SAME_PLACE * self.features.pixel_unit(), adjugate(self.about.camera.placement()));
        let nearest = |(k, own): (usize, [f32; 2])| {
            let distance =
                |&row: &usize| (keypoints[row][0] - own[0]).hypot(keypoints[row][1] - own[1]);
            let row = locator
                .within(own, radius, 8)
                .filter(|&row| free[row])
                .min_by_key(|row| (distance(row).to_bits(), *row))?;
            free[row] = false;
            Some((k, row as u32))
        };
        let (kept, rows): (Vec<_>, Vec<_>) =
            self.positions().into_iter().enumerate().filter_map(nearest).unzip();
        let own = self.features;
        let [scores, scales, orientations] = [own.scores, own.scales, own.orientations]
            .map(|values| values.map(|values| kept.iter().map(|&k| values[k]).collect()));
        let keypoints = rows
            .iter()
            .map(|&row| project(&back, keypoints[row as usize].map(f64::from)).map(|at| at as f32))
            .collect();
        let features = Features {
            keypoints,
            descriptors: own.descriptors.select(Axis(0), &kept),
            scores,
            scales,
            orientations,
            ..own
        };
        Self { features, about: About { rows: Some(rows), ..self.about } }
    }
}

impl TwoViews {
    /// Matches and verifies.
    pub fn of(
        pair: [&Photo; 2],
        matcher: &Matcher,
        options: &SceneOptions,
        control: &Control,
    ) -> Result<Self> {
        let features = pair.map(|photo| &photo.features);
        let found = match_features(
            features,
            matcher,
            &FeatureOptions { threshold: options.threshold, ..Default::default() },
            control,
        )?;
        let points = [0, 1].map(|side| {
            let placement = pair[side].about.camera.placement();
            found.points[side].iter().map(|&point| project(&placement, point)).collect::<Vec<_>>()
        });
        let max_error = options.max_error.unwrap_or(
            MAX_ERROR * f64::from(features[0].pixel_unit().max(features[1].pixel_unit())),
        );
        let row =
            |side: usize, k: usize| pair[side].about.rows.as_ref().map_or(k as u32, |rows| rows[k]);
        let matches: Vec<_> =
            found.matching.pairs.iter().map(|&[i, j]| [row(0, i), row(1, j)]).collect();
        let Some(verified) = verify(
            [&points[0], &points[1]],
            Geometry::Fundamental,
            Some(max_error),
            options.seed,
            control,
        )?
        else {
            return Ok(Self { matches, ..Self::default() });
        };
        let (kept, confidence) =
            (|| verified.inliers.iter(), found.matching.confidence.unwrap_or_default());
        let [left, right] = points.map(|points| kept().map(|&k| points[k]).collect::<Vec<_>>());
        Ok(Self {
            inliers: kept().map(|&k| matches[k]).collect(),
            confidence: kept().map(|&k| confidence[k] as f32).collect(),
            matches,
            fundamental: Some(verified.matrix),
            homography: common_plane([&left, &right], max_error, control)?,
        })
    }
}
