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
    #[cfg(feature = "nn")]
    Aliked(std::sync::Arc<crate::Aliked>),
}

/// Whether a name is a path or a hub name, and not a mistyped word.
#[cfg(feature = "nn")]
pub(crate) fn names_weights(source: &Path) -> bool {
    homolog_nn::hub::is_named(source)
        || source.exists()
        || source.extension().is_some()
        || source.components().count() > 1
}

impl Extractor {
    /// `sift`, `aliked`, or the weights of ALIKED or SuperPoint by path or hub name.
    pub fn named(source: &Path) -> homolog_io::Result<Self> {
        if source == Path::new(sift::NAME) {
            return Ok(Self::Sift);
        }
        #[cfg(feature = "nn")]
        if names_weights(source) {
            return Ok(match homolog_nn::file::has_tensor(source, &[crate::aliked::MARK])? {
                true => Self::Aliked(crate::Aliked::load(source)?.into()),
                false => Self::SuperPoint(crate::SuperPoint::load(source)?.into()),
            });
        }
        let cure = "use sift, aliked, or the path of ALIKED's or SuperPoint's weights";
        Err(Error::invalid(
            "extractor",
            format!("{source:?} is not a built-in name or a file"),
            cure,
        )
        .into())
    }

    /// What its features call their extractor.
    pub fn name(&self) -> &str {
        match self {
            Self::Sift => sift::NAME,
            #[cfg(feature = "nn")]
            Self::SuperPoint(_) => crate::superpoint::NAME,
            #[cfg(feature = "nn")]
            Self::Aliked(network) => network.name(),
        }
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
    let working = reduced.as_ref().unwrap_or(image);
    let mut features = match extractor {
        Extractor::Sift => sift::extract(&working.grey(), max_keypoints, control)?,
        #[cfg(feature = "nn")]
        Extractor::SuperPoint(network) => {
            network.extract(&working.grey(), max_keypoints, control)?
        }
        #[cfg(feature = "nn")]
        Extractor::Aliked(network) => network.extract(working, max_keypoints, control)?,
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
