//! Matching two photographs, and training a matcher for them.

use std::path::Path;

use crate::io::{self, Drawing, Panel};
use crate::vision::{
    Extractor, FeatureOptions, Image, ImageMatching, Matcher, extract, match_features,
};
use crate::{Control, Features, Matching};

/// The height of a picture of matches.
const PICTURE_HEIGHT: f64 = 480.0;

/// Works on both sides at once.
fn both<T: Send, E: Send>(work: impl Fn(usize) -> Result<T, E> + Sync) -> Result<[T; 2], E> {
    let (left, right) = rayon::join(|| work(0), || work(1));
    Ok([left?, right?])
}

/// The features of two files, each an image or a features file, and the images.
pub fn read_photo_pair(
    paths: [&Path; 2],
    extractor: &Extractor,
    max_keypoints: usize,
    control: &Control,
) -> io::Result<[(Features, Option<Image>); 2]> {
    both(|side| {
        if io::holds_features(paths[side]) {
            return Ok((io::read_features(paths[side])?, None));
        }
        let image = Image::read(paths[side])?;
        Ok((extract(&image, extractor, max_keypoints, control)?, Some(image)))
    })
}

/// Finds keypoints in two photographs and matches them.
pub fn match_images(
    images: [&Image; 2],
    extractor: &Extractor,
    max_keypoints: usize,
    matcher: &Matcher,
    options: &FeatureOptions,
    control: &Control,
) -> io::Result<ImageMatching> {
    match_features(
        both(|side| extract(images[side], extractor, max_keypoints, control))?.each_ref(),
        matcher,
        options,
        control,
    )
}

/// The two images side by side, with a line for each of the matched `points`, coloured by confidence.
pub fn draw_photo_matches(images: [&Image; 2], found: &ImageMatching) -> Drawing {
    let pairs = (0..found.matching.pairs.len()).map(|k| [k, k]).collect();
    draw_matches(
        images,
        found.points.each_ref().map(Vec::as_slice),
        &Matching { pairs, ..found.matching.clone() },
    )
}

/// The two images side by side with all their `points`, and the pairs coloured by confidence.
pub fn draw_matches(images: [&Image; 2], points: [&[[f64; 2]]; 2], matching: &Matching) -> Drawing {
    let panel = |side: usize| {
        let [width, height] = images[side].size().map(f64::from);
        let factor = PICTURE_HEIGHT / height.max(width / 3.0);
        let size = [width, height].map(|side| (side * factor).round().max(1.0) as u32);
        let points =
            points[side].iter().map(|&point| images[side].rescale(point, size).map(|at| at as f32));
        Panel { size, rgb: images[side].resized(size).rgb(), points: points.collect() }
    };
    Drawing::matches(
        [panel(0), panel(1)],
        &matching.pairs,
        matching.confidence.as_deref().unwrap_or_default(),
    )
}

/// Trains a model on warps of the photographs in a folder. With `hold_out`, one photograph in that many
/// serves for validation instead. The extractor sets `architecture.descriptor_size`.
#[cfg(feature = "nn")]
pub fn train_superglue(
    folder: &Path,
    hold_out: Option<usize>,
    extractor: &Extractor,
    architecture: crate::nn::superglue::SuperGlueOptions,
    options: &crate::nn::train::TrainOptions,
    control: &Control,
) -> io::Result<(crate::nn::superglue::SuperGlue, crate::nn::train::History)> {
    use crate::nn::superglue::{Examples, SuperGlue, SuperGlueOptions};
    use crate::vision::Warps;
    const VALIDATION_PAIRS: usize = 48;

    options.validate()?;
    hold_out.map_or(Ok(()), |every| {
        homolog_core::error::require(every > 1, "hold_out", every, "2 or more")
    })?;
    let mut photos = [Vec::new(), Vec::new()];
    for (path, place) in Image::list(folder)?.into_iter().zip(1usize..) {
        photos[usize::from(hold_out.is_some_and(|every| place.is_multiple_of(every)))].push(path);
    }
    if photos[0].is_empty() {
        return Err(io::Error::content(
            folder,
            None,
            "it holds no JPEG, PNG, WebP or TIFF files",
            "give a folder of photographs",
        ));
    }
    let count = options.steps.saturating_mul(options.batch_size).min(1 << 24);
    let training = Warps::new(&photos[0], extractor.clone(), count, options.seed, control)?;
    let validation =
        Warps::new(&photos[1], extractor.clone(), VALIDATION_PAIRS, u64::MAX, control)?;
    let descriptor_size = training.example(0)?.features[0].descriptors.ncols();
    let mut model = SuperGlue::new(SuperGlueOptions { descriptor_size, ..architecture })?;
    let history = model.fit(&training, &validation, options, control)?;
    Ok((model, history))
}
