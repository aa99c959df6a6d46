//! Training on annotated images, and matching two of them.

use std::path::Path;

use crate::io::{self, Annotation};
use crate::nn::cie::{Cie, CieOptions, Example, Examples};
use crate::nn::train::{History, TrainOptions};
use crate::vision::{Backbone, DEFAULT_BACKBONE, Image};
use crate::{Attribute, Control, Graph, Matching, Neighbourhood, Points};

/// In a large category, each image is paired with this many others.
const MOST_PARTNERS: usize = 100;

/// The Delaunay graph of some points of an image, with their features.
fn image_graph(
    backbone: &Backbone,
    image: &Image,
    points: &[[f64; 2]],
    control: &Control,
) -> crate::Result<Graph> {
    let features = backbone.describe(image, points, control)?;
    let mut points = Points::new(ndarray::aview2(points))?;
    points.attributes = vec![Attribute::numeric(
        "features",
        backbone.width(),
        features.iter().map(|&value| value.into()).collect(),
    )];
    Graph::from_points(&points, Neighbourhood::Delaunay)
}

/// Every ordered pair of images of one category, within the training and the held-out images.
fn pair_up(
    path: &Path,
    list: &[Annotation],
    hold_out: Option<usize>,
) -> io::Result<[Vec<Example>; 2]> {
    let mut groups = std::collections::BTreeMap::<String, Vec<usize>>::new();
    (0..list.len()).for_each(|k| groups.entry(list[k].category.to_string()).or_default().push(k));
    let mut examples = [Vec::new(), Vec::new()];
    for members in groups.values() {
        let count = |k: usize| list[k].keypoints.len();
        if let Some(&odd) = members.iter().find(|&&k| count(k) != count(members[0])) {
            let problem = format!(
                "entry {odd} has {} keypoints, but entry {} of its category has {}",
                count(odd),
                members[0],
                count(members[0])
            );
            return Err(io::Error::content(
                path,
                None,
                problem,
                "list every landmark, with null for a hidden one",
            ));
        }
        for (held, examples) in [false, true].into_iter().zip(&mut examples) {
            let is_held =
                |place: usize| hold_out.is_some_and(|every| (place + 1).is_multiple_of(every));
            let part: Vec<usize> = (0..members.len())
                .filter(|&place| is_held(place) == held)
                .map(|place| members[place])
                .collect();
            for (place, step) in (0..part.len()).flat_map(|place| {
                (1..part.len().min(MOST_PARTNERS + 1)).map(move |step| (place, step))
            }) {
                let graphs = [part[place], part[(place + step) % part.len()]];
                let [left, right] = graphs.map(|k| list[k].visible().0);
                let pairs: Vec<_> = left
                    .iter()
                    .enumerate()
                    .filter_map(|(i, landmark)| Some([i, right.binary_search(landmark).ok()?]))
                    .collect();
                examples.extend((!pairs.is_empty()).then_some(Example { graphs, pairs }));
            }
        }
    }
    Ok(examples)
}

/// Trains a model on a keypoint file. With `hold_out`, one image in that many of each category serves
/// for validation instead. The backbone sets `architecture.in_features`.
pub fn train_cie(
    path: &Path,
    hold_out: Option<usize>,
    mut architecture: CieOptions,
    options: &TrainOptions,
    control: &Control,
) -> io::Result<(Cie, History)> {
    options.validate()?;
    hold_out.map_or(Ok(()), |every| {
        homolog_core::error::require(every > 1, "hold_out", every, "2 or more")
    })?;
    let list = io::read_annotations(path)?;
    let [training, validation] = pair_up(path, &list, hold_out)?;
    if training.is_empty() {
        return Err(io::Error::content(
            path,
            None,
            "no two training images share a category and a landmark",
            "add images",
        ));
    }
    let backbone =
        Backbone::load(architecture.backbone.get_or_insert(DEFAULT_BACKBONE.into()).as_ref())?;
    let mut model = Cie::new(CieOptions { in_features: backbone.width(), ..architecture })?;
    let graph = |(k, entry): (usize, &Annotation)| {
        control.report("images", k, list.len());
        image_graph(&backbone, &Image::read(&entry.file)?, &entry.visible().1, control)
            .map_err(io::Error::rule(&entry.file))
    };
    let graphs = homolog_kernels::blocks::map(list.iter().enumerate().collect(), graph)
        .into_iter()
        .collect::<io::Result<_>>()?;
    let history = model.fit(&Examples { graphs, training, validation }, options, control)?;
    Ok((model, history))
}

/// What [`Backbone::load`] takes to give the features that a model has learned from.
pub fn backbone_of(model: &Cie) -> &Path {
    model.options().backbone.as_deref().unwrap_or(DEFAULT_BACKBONE).as_ref()
}

/// Matches given points of two images with a trained model and its [backbone](backbone_of).
pub fn match_annotated(
    model: &Cie,
    backbone: &Backbone,
    images: [&Image; 2],
    points: [&[[f64; 2]]; 2],
    control: &Control,
) -> io::Result<Matching> {
    let [left, right] = [0, 1].map(|side| {
        image_graph(backbone, images[side], points[side], control)
            .map_err(|error| error.within(|place| format!("{} {place}", ["left", "right"][side])))
    });
    Ok(model.match_graphs(&[[&left?, &right?]], control)?.remove(0))
}
