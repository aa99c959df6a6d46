//! The jobs on photographs and their keypoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use homolog::Features;
use homolog::io::{self, Drawing};
use homolog::ndarray::{Array2, arr2};
use homolog::vision::{Extractor, Matcher};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::convert::options;
use crate::lightglue::LightGlue;
use crate::matching::Matching;
use crate::models::Last;
use crate::pictures::{Picture, read_both, sources};
use crate::runner::{LONG, exception, run};
use crate::superglue::SuperGlue;

/// The attributes of a `homolog.Features`.
#[derive(FromPyObject)]
pub struct Given<'py> {
    keypoints: PyReadonlyArray2<'py, f32>,
    descriptors: PyReadonlyArray2<'py, f32>,
    size: [u32; 2],
    scores: Option<PyReadonlyArray1<'py, f32>>,
    scales: Option<PyReadonlyArray1<'py, f32>>,
    orientations: Option<PyReadonlyArray1<'py, f32>>,
    extractor: Option<String>,
}

impl Given<'_> {
    pub fn features(&self) -> Features {
        let [scores, scales, orientations] = [&self.scores, &self.scales, &self.orientations]
            .map(|values| Some(values.as_ref()?.as_array().to_vec()));
        Features {
            keypoints: self
                .keypoints
                .as_array()
                .iter()
                .copied()
                .collect::<Vec<_>>()
                .as_chunks()
                .0
                .to_vec(),
            descriptors: self.descriptors.as_array().as_standard_layout().into_owned(),
            size: self.size,
            scores,
            scales,
            orientations,
            extractor: self.extractor.clone(),
        }
    }
}

/// The arguments of `homolog.Features`, by name.
#[derive(IntoPyObject)]
pub struct Found<'py> {
    keypoints: Bound<'py, PyArray2<f32>>,
    descriptors: Bound<'py, PyArray2<f32>>,
    size: [u32; 2],
    scores: Option<Bound<'py, PyArray1<f32>>>,
    scales: Option<Bound<'py, PyArray1<f32>>>,
    orientations: Option<Bound<'py, PyArray1<f32>>>,
    extractor: Option<String>,
}

fn found(py: Python, features: Features) -> Found {
    let [scores, scales, orientations] = [features.scores, features.scales, features.orientations]
        .map(|values| Some(values?.into_pyarray(py)));
    let (keypoints, descriptors) =
        (Array2::from(features.keypoints).into_pyarray(py), features.descriptors.into_pyarray(py));
    Found {
        keypoints,
        descriptors,
        size: features.size,
        scores,
        scales,
        orientations,
        extractor: features.extractor,
    }
}

#[pyfunction]
pub fn check_features(features: Given) -> PyResult<()> {
    features.features().validate().map_err(exception)
}

#[pyfunction]
pub fn holds_features(path: PathBuf) -> bool {
    io::holds_features(&path)
}

#[pyfunction]
pub fn read_features(py: Python, path: PathBuf) -> PyResult<Found> {
    Ok(found(py, run(py, 0, |_| io::read_features(&path))?))
}

#[pyfunction]
pub fn write_features(py: Python, features: Given, path: PathBuf) -> PyResult<()> {
    let features = features.features();
    run(py, 0, |_| io::write_features(&path, &features))
}

pub fn extractor(name: &Path) -> io::Result<Arc<Extractor>> {
    static LAST: Last<Extractor> = Last::new();
    LAST.get(name, Extractor::named)
}

/// A model, or a matcher's name or path.
#[derive(FromPyObject)]
pub enum Choice<'py> {
    SuperGlue(PyRef<'py, SuperGlue>),
    LightGlue(PyRef<'py, LightGlue>),
    Name(PathBuf),
}

impl Choice<'_> {
    /// Loads it when called, which needs no GIL.
    pub fn loader(self) -> PyResult<impl FnOnce() -> io::Result<Arc<Matcher>> + Send + use<>> {
        static LAST: Last<Matcher> = Last::new();
        let (model, name) = match self {
            Self::SuperGlue(model) => {
                (Some(Matcher::SuperGlue(model.0.copy()?.into())), PathBuf::new())
            }
            Self::LightGlue(model) => {
                (Some(Matcher::LightGlue(model.0.clone().into())), PathBuf::new())
            }
            Self::Name(name) => (None, name),
        };
        Ok(move || model.map_or_else(|| LAST.get(&name, Matcher::named), |model| Ok(model.into())))
    }
}

#[pyfunction]
pub fn extract<'py>(
    py: Python<'py>,
    image: Picture,
    name: PathBuf,
    max_keypoints: usize,
) -> PyResult<Found<'py>> {
    let image = image.source().map_err(exception)?;
    let features = run(py, LONG, |control| {
        Ok::<_, io::Error>(homolog::extract(
            &image.read()?,
            &*extractor(&name)?,
            max_keypoints,
            control,
        )?)
    })?;
    Ok(found(py, features))
}

#[pyfunction]
pub fn match_features(
    py: Python,
    pair: [Given; 2],
    matcher: Choice,
    settings: &str,
) -> PyResult<Matching> {
    let (pair, matcher, settings) =
        (pair.each_ref().map(Given::features), matcher.loader()?, options("options", settings)?);
    run(py, LONG, |control| {
        homolog::match_features(pair.each_ref(), &*matcher()?, &settings, control)
    })
    .map(Matching::from)
}

#[pyfunction]
pub fn match_images(
    py: Python,
    pictures: [Picture; 2],
    name: PathBuf,
    max_keypoints: usize,
    matcher: Choice,
    settings: &str,
    plot: Option<PathBuf>,
) -> PyResult<Matching> {
    let (images, matcher, settings) =
        (sources(&pictures)?, matcher.loader()?, options("options", settings)?);
    let found = run(py, LONG, |control| {
        plot.as_deref().map_or(Ok(()), Drawing::check_path)?;
        let images = read_both(images)?;
        let found = homolog::match_images(
            images.each_ref(),
            &*extractor(&name)?,
            max_keypoints,
            &*matcher()?,
            &settings,
            control,
        )?;
        plot.map_or(Ok(()), |path| {
            homolog::draw_photo_matches(images.each_ref(), &found).save(&path)
        })
        .map(|()| found)
    });
    found.map(Matching::from)
}

type Verified<'py> = Option<(Bound<'py, PyArray2<f64>>, Vec<usize>)>;

#[pyfunction]
pub fn verify<'py>(
    py: Python<'py>,
    left: Vec<[f64; 2]>,
    right: Vec<[f64; 2]>,
    model: &str,
    max_error: Option<f64>,
    seed: u64,
) -> PyResult<Verified<'py>> {
    let geometry = options("model", model)?;
    let found = run(py, LONG, |control| {
        homolog::vision::verify([&left, &right], geometry, max_error, seed, control)
    })?;
    Ok(found.map(|found| (arr2(&found.matrix).into_pyarray(py), found.inliers)))
}
