//! Photographs, their keypoints, the matches between those, and the geometry that the matches show.
//!
//! Positions are in the pixels of the image as it is displayed, with the first pixel's centre at (0, 0).
//! The networks need the feature `nn`.

#[cfg(feature = "nn")]
mod aliked;
mod extract;
#[cfg(feature = "nn")]
mod filter;
mod image;
mod matchers;
#[cfg(feature = "nn")]
mod peaks;
mod projective;
#[cfg(feature = "nn")]
mod resnet;
pub mod scene;
mod sift;
#[cfg(feature = "nn")]
mod superpoint;
mod verify;
#[cfg(feature = "nn")]
mod warps;

pub use crate::image::{Channel, Image, MOST_PIXELS};
pub use extract::{Extractor, MAX_KEYPOINTS, extract};
pub use matchers::{FeatureOptions, ImageMatching, Matcher, match_features};
pub use projective::Matrix3;
pub use verify::{Geometry, Verified, verify};
#[cfg(feature = "nn")]
pub use {
    aliked::Aliked,
    matchers::shipped_superglue,
    resnet::{Backbone, DEFAULT_BACKBONE},
    superpoint::SuperPoint,
    warps::Warps,
};
