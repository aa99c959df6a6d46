//! Matching given points of two images with a CIE model.

use std::path::{Path, PathBuf};

use clap::Args;
use homolog::Control;
use homolog::io::{self, Names};
use homolog::nn::cie::Cie;
use homolog::vision::{Backbone, Image};

use crate::answer::{Answer, Positions, truth};
use crate::flags::Common;

#[derive(Args)]
#[command(next_help_heading = "Given points, with a model from `homolog train cie`")]
#[group(requires = "model", conflicts_with_all = ["extractor", "max_keypoints", "threshold", "verify"])]
pub struct Landmarks {
    /// A keypoint file that lists both images
    #[arg(long, value_name = "FILE", conflicts_with_all = ["left_points", "right_points"])]
    keypoints: Option<PathBuf>,
    /// A table of x,y in the left image
    #[arg(long, value_name = "FILE", requires = "right_points")]
    left_points: Option<PathBuf>,
    /// A table of x,y in the right image
    #[arg(long, value_name = "FILE", requires = "left_points")]
    right_points: Option<PathBuf>,
}

impl Landmarks {
    pub fn are_given(&self) -> bool {
        self.keypoints.is_some() || self.left_points.is_some()
    }
}

fn image_points(
    image: &Path,
    keypoints: Option<&Path>,
    table: Option<&Path>,
    common: &Common,
) -> io::Result<(Vec<[f64; 2]>, Names)> {
    if let Some(path) = keypoints {
        let (landmarks, points) = io::find_annotation(path, image)?.visible();
        return Ok((
            points,
            Names::new(&landmarks.iter().map(usize::to_string).collect::<Vec<_>>()),
        ));
    }
    let path = table.unwrap_or(image);
    let points = io::read_points(path, &common.table_options())?;
    let flat = |k: usize| {
        points.point(k).try_into().map_err(|_| {
            io::Error::content(
                path,
                None,
                "its points are not in a plane",
                "give the columns x and y",
            )
        })
    };
    Ok((
        (0..points.len()).map(flat).collect::<io::Result<_>>()?,
        Names::or_indices(points.names.as_deref(), points.len()),
    ))
}

pub fn match_images(
    given: &Landmarks,
    paths: [&Path; 2],
    plot: Option<&Path>,
    path: &Path,
    common: &Common,
    control: &Control,
) -> io::Result<Answer> {
    let model = Cie::load(path)?;
    let images = [Image::read(paths[0])?, Image::read(paths[1])?];
    let (left, left_names) =
        image_points(paths[0], given.keypoints.as_deref(), given.left_points.as_deref(), common)?;
    let (right, right_names) =
        image_points(paths[1], given.keypoints.as_deref(), given.right_points.as_deref(), common)?;
    let (points, names) = ([&left[..], &right], [left_names, right_names]);
    let truth = truth(common, &names)?;
    let backbone = Backbone::load(homolog::backbone_of(&model))?;
    let matching = homolog::match_annotated(&model, &backbone, images.each_ref(), points, control)?;
    plot.map_or(Ok(()), |path| {
        homolog::draw_matches(images.each_ref(), points, &matching).save(path)
    })?;
    let input = |side: usize| {
        let [width, height] = images[side].size();
        format!(
            "{}: {width} × {height} pixels, {} points",
            paths[side].display(),
            points[side].len()
        )
    };
    let outcome = format!("by {}", path.display());
    Ok(Answer {
        matching,
        names,
        truth,
        positions: Positions::None,
        inputs: vec![input(0), input(1)],
        outcome,
    })
}
