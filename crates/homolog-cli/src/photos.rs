//! The verbs on photographs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};
use homolog::io::{self, Drawing, Names};
use homolog::vision::scene::{Pairing, SceneOptions};
use homolog::vision::{Extractor, FeatureOptions, Geometry, Image, MAX_KEYPOINTS, Matcher};
use homolog::{Control, Features};
use serde_json::json;

use crate::answer::{Answer, Positions, truth};
use crate::flags::{Common, choice};
use crate::landmarks::Landmarks;
use crate::{Failure, output};

#[derive(Args)]
struct Extraction {
    /// sift, aliked, or the path of ALIKED's or SuperPoint's weights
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
#[command(group = ArgGroup::new("geometry").args(["verify", "colmap"]))]
#[command(
    override_usage = "homolog match-images [OPTIONS] <LEFT> <RIGHT>\n       homolog match-images [OPTIONS] <FOLDER> --colmap <FILE>"
)]
pub struct MatchImages {
    /// A JPEG, PNG, WebP or TIFF image, a file from `homolog extract`, or with --colmap a folder of images
    pub left: PathBuf,
    /// The one to match it to
    #[arg(required_unless_present = "colmap")]
    pub right: Option<PathBuf>,
    #[command(flatten)]
    extraction: Extraction,
    /// auto, ratio, rrwm, superglue, lightglue (for aliked), or the path of SuperGlue's or LightGlue's weights
    #[arg(long, default_value = "auto", value_name = "NAME")]
    matcher: PathBuf,
    /// A model from `homolog train`, or SuperGlue's or LightGlue's weights
    #[arg(long, value_name = "FILE", conflicts_with = "matcher")]
    model: Option<PathBuf>,
    /// The confidence that a match must exceed [default: 0.5; 0.2 for the paper's SuperGlue; 0.1 for LightGlue; none for ratio]
    #[arg(long)]
    threshold: Option<f64>,
    /// Keep the matches that obey one homography or fundamental matrix
    #[arg(long, value_name = "homography|fundamental", value_parser = choice::<Geometry>)]
    verify: Option<Geometry>,
    /// How far those may be off [default: 3 for a homography or with --colmap, else 1.5; more beyond 1,600 pixels]
    #[arg(long, value_name = "PIXELS", requires = "geometry")]
    max_error: Option<f64>,
    /// The seed of the verification's samples
    #[arg(long, default_value_t)]
    seed: u64,
    /// Draw the pairs, as .png or .svg
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub folder: Folder,
    #[command(flatten)]
    pub landmarks: Landmarks,
}

#[derive(Args)]
#[command(next_help_heading = "A folder of photographs")]
#[group(requires = "colmap", conflicts_with_all = ["right", "plot", "keypoints", "left_points"])]
pub struct Folder {
    /// Write to this COLMAP database. What it holds is kept, so a second run resumes
    #[arg(long, value_name = "FILE")]
    pub colmap: Option<PathBuf>,
    /// exhaustive, sequential, retrieval, or a table of two names in each row [default: exhaustive up to 60 images, then retrieval]
    #[arg(long, value_name = "CHOICE", value_parser = choice::<Pairing>)]
    pairs: Option<Pairing>,
    /// The partners of each image in sequential and retrieval
    #[arg(long, default_value_t = SceneOptions::default().neighbours, value_name = "COUNT")]
    neighbours: usize,
    /// All images of one size are from one camera, at one zoom
    #[arg(long)]
    single_camera: bool,
}

impl MatchImages {
    pub fn paths(&self) -> [&Path; 2] {
        [&self.left, self.right.as_ref().unwrap_or(&self.left)]
    }

    fn matcher(&self) -> io::Result<Matcher> {
        self.model.as_deref().map_or_else(|| Matcher::named(&self.matcher), Matcher::load)
    }
}

/// Writes a row for each verified pair, and returns the summary.
pub fn match_folder(
    verb: &MatchImages,
    database: &Path,
    common: &Common,
    control: &Control,
) -> Result<String, Failure> {
    let (
        &MatchImages { threshold, max_error, seed, .. },
        &Folder { neighbours, single_camera, .. },
    ) = (verb, &verb.folder);
    let (pairs, max_keypoints) =
        (verb.folder.pairs.clone().unwrap_or_default(), verb.extraction.max_keypoints);
    let options = SceneOptions {
        pairs,
        neighbours,
        max_keypoints,
        single_camera,
        threshold,
        max_error,
        seed,
    };
    let (extractor, matcher) = (Extractor::named(&verb.extraction.extractor)?, verb.matcher()?);
    let found = homolog::match_collection(
        std::slice::from_ref(&verb.left),
        database,
        &extractor,
        &matcher,
        &options,
        control,
    )?;
    let row = |&[a, b, matches, inliers]: &[usize; 4]| {
        vec![json!(found.images[a]), json!(found.images[b]), json!(matches), json!(inliers)]
    };
    output::table(&["left", "right", "matches", "inliers"], found.pairs.iter().map(row), common)?;
    let linked: BTreeSet<_> = found.pairs.iter().flat_map(|pair| &pair[..2]).collect();
    let skipped: String =
        found.skipped.iter().map(|(name, reason)| format!("skipped {name}: {reason}\n")).collect();
    Ok(format!(
        "{skipped}{}: {} images ({} new, {} skipped, {} without a partner); {} of {} pairs verified ({} newly matched)",
        database.display(),
        found.images.len(),
        found.extracted,
        found.skipped.len(),
        found.images.len() - linked.len(),
        found.pairs.len(),
        found.tried,
        found.matched
    ))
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
            return crate::landmarks::match_images(
                &verb.landmarks,
                verb.paths(),
                verb.plot.as_deref(),
                model,
                common,
                control,
            );
        }
        _ => verb.matcher()?,
    };
    let (paths, extractor) = (verb.paths(), Extractor::named(&verb.extraction.extractor)?);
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
        positions: Positions::Pixels(found.points, found.model),
        inputs,
        outcome,
    })
}
