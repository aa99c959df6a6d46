//! From an image to its keypoints.

use std::path::Path;

use homolog_core::error::require;
use homolog_core::keypoints::WORKING_SIDE;
use homolog_core::{Control, Error, Features};

use crate::{Image, sift};

/// The default limit on the keypoints of an image.
pub const MAX_KEYPOINTS: usize = 4096;

#[derive(Clone, Default)]
pub enum Extractor {
    /// RootSIFT.
    #[default]
    Sift,
    #[cfg(feature = "nn")]
    SuperPoint(std::sync::Arc<crate::SuperPoint>),
}

/// Whether a name is a path or a hub name, and not a mistyped word.
#[cfg(feature = "nn")]
pub(crate) fn names_weights(source: &Path) -> bool {
    source.exists() || source.extension().is_some() || source.components().count() > 1
}

impl Extractor {
    /// `sift`, or SuperPoint's weights by path or hub name.
    pub fn named(source: &Path) -> homolog_io::Result<Self> {
        if source == Path::new(sift::NAME) {
            return Ok(Self::Sift);
        }
        #[cfg(feature = "nn")]
        if names_weights(source) {
            return Ok(Self::SuperPoint(crate::SuperPoint::load(source)?.into()));
        }
        let cure = "use sift, or give the path of SuperPoint's weights, which are not included";
        Err(Error::invalid(
            "extractor",
            format!("{source:?} is not a built-in name or a file"),
            cure,
        )
        .into())
    }
}

/// The `max_keypoints` strongest keypoints, the strongest first.
pub fn extract(
    image: &Image,
    extractor: &Extractor,
    max_keypoints: usize,
    control: &Control,
) -> homolog_core::Result<Features> {
    require(max_keypoints > 0, "max_keypoints", max_keypoints, "one or more")?;
    homolog_core::memory::keep_freed_blocks();
    let reduced = image.reduced(WORKING_SIDE);
    let grey = reduced.as_ref().unwrap_or(image).grey();
    let mut features = match extractor {
        Extractor::Sift => sift::extract(&grey, max_keypoints, control)?,
        #[cfg(feature = "nn")]
        Extractor::SuperPoint(network) => network.extract(&grey, max_keypoints, control)?,
    };
    if let Some(reduced) = reduced {
        features.size = image.size();
        features.keypoints.iter_mut().for_each(|point| {
            *point = reduced.rescale(point.map(f64::from), image.size()).map(|at| at as f32)
        });
        let unit = features.pixel_unit();
        features.scales.iter_mut().flatten().for_each(|scale| *scale *= unit);
    }
    Ok(features)
}
