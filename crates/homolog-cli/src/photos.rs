//! The verbs on photographs.

use std::path::{Path, PathBuf};

use clap::Args;
use homolog::io::{self, Drawing, Names};
use homolog::nn::superglue::SuperGlue;
use homolog::vision::{Extractor, FeatureOptions, Geometry, Image, MAX_KEYPOINTS, Matcher};
use homolog::{Control, Features};

use crate::arguments::{Common, choice};
use crate::landmarks::Landmarks;
use crate::verbs::{Answer, Placement, truth};
use crate::{Failure, output};

#[derive(Args)]
struct Extraction {
    /// sift, or the path of SuperPoint's weights
    #[arg(long, default_value = "sift", value_name = "NAME")]
    extractor: PathBuf,
    /// The most keypoints to keep in an image
    #[arg(long, default_value_t = MAX_KEYPOINTS, value_name = "COUNT")]
    max_keypoints: usize,
}

#[derive(Args)]
pub struct Extract {
    /// A JPEG, PNG, WebP or TIFF image
    image: PathBuf,
    #[command(flatten)]
    extraction: Extraction,
}

#[derive(Args)]
pub struct MatchImages {
    /// A JPEG, PNG, WebP or TIFF image, or a file from `homolog extract`
    pub left: PathBuf,
    /// The one to match it to
    pub right: PathBuf,
    #[command(flatten)]
    extraction: Extraction,
    /// auto, ratio, rrwm, superglue, or the path of SuperGlue's weights
    #[arg(long, default_value = "auto", value_name = "NAME")]
    matcher: PathBuf,
    /// A model from `homolog train`, or SuperGlue's weights
    #[arg(long, value_name = "FILE", conflicts_with = "matcher")]
    model: Option<PathBuf>,
    /// The confidence that a match must exceed [default: 0.5; 0.2 for the paper's SuperGlue; none for ratio]
    #[arg(long)]
    threshold: Option<f64>,
    /// Keep the matches that obey one homography or fundamental matrix
    #[arg(long, value_name = "homography|fundamental", value_parser = choice::<Geometry>)]
    verify: Option<Geometry>,
    /// How far those may be off [default: 3 for a homography, else 1.5; more beyond 1,600 pixels]
    #[arg(long, value_name = "PIXELS", requires = "verify")]
    max_error: Option<f64>,
    /// The seed of the verification's samples
    #[arg(long, default_value_t)]
    seed: u64,
    /// Draw the pairs, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub landmarks: Landmarks,
}

fn described(path: &Path, features: &Features) -> String {
    format!(
        "{}: {} × {} pixels, {} keypoints",
        path.display(),
        features.size[0],
        features.size[1],
        features.len()
    )
}

/// Writes the features, and returns the summary.
pub fn extract(verb: &Extract, common: &Common, control: &Control) -> Result<String, Failure> {
    let Extraction { extractor, max_keypoints } = &verb.extraction;
    let features = homolog::extract(
        &Image::read(&verb.image)?,
        &Extractor::named(extractor)?,
        *max_keypoints,
        control,
    )?;
    let is_table =
        |path: &Path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"));
    match &common.output {
        _ if common.json => output::write(io::features_json(&features).as_bytes(), common)?,
        Some(path) if !is_table(path) => io::write_features(path, &features)?,
        _ => output::write(io::keypoints_csv(&features).as_bytes(), common)?,
    }
    Ok(described(&verb.image, &features))
}

pub fn match_images(verb: &MatchImages, common: &Common, control: &Control) -> io::Result<Answer> {
    verb.plot
        .as_deref()
        .map_or(Ok(()), |path| Drawing::check_path(path).and(io::check_destination(path)))?;
    let matcher = match &verb.model {
        Some(model) if verb.landmarks.are_given() => {
            return crate::landmarks::match_images(verb, model, common, control);
        }
        Some(model) => Matcher::SuperGlue(SuperGlue::load(model)?.into()),
        None => Matcher::named(&verb.matcher)?,
    };
    let (paths, extractor) =
        ([&*verb.left, &verb.right], Extractor::named(&verb.extraction.extractor)?);
    if let Some(path) =
        paths.into_iter().find(|path| verb.plot.is_some() && io::holds_features(path))
    {
        return Err(io::Error::content(
            path,
            None,
            "it holds features, which cannot be drawn",
            "give the image, or leave out --plot",
        ));
    }
    let [(left, left_image), (right, right_image)] =
        homolog::read_photo_pair(paths, &extractor, verb.extraction.max_keypoints, control)?;
    let names = [&left, &right].map(|features| Names::or_indices(None, features.len()));
    let (truth, &MatchImages { threshold, verify, max_error, seed, .. }) =
        (truth(common, &names)?, verb);
    let found = homolog::match_features(
        [&left, &right],
        &matcher,
        &FeatureOptions { threshold, verify, max_error, seed },
        control,
    )?;
    if let (Some(path), Some(left), Some(right)) = (&verb.plot, &left_image, &right_image) {
        homolog::draw_photo_matches([left, right], &found).save(path)?;
    }
    let outcome = match (verify, found.model) {
        (None, _) => "not verified".into(),
        (Some(geometry), model) => {
            let name =
                if geometry == Geometry::Homography { "homography" } else { "fundamental matrix" };
            format!(
                "{} {name} among {} matches",
                if model.is_some() { "obeying one" } else { "no" },
                found.matching.pairs.len() + found.outliers
            )
        }
    };
    let inputs = vec![described(paths[0], &left), described(paths[1], &right)];
    Ok(Answer {
        matching: found.matching,
        names,
        truth,
        placement: Placement::Pixels(found.points, found.model),
        inputs,
        outcome,
    })
}
