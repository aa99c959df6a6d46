//! The jobs on photographs and their keypoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use homolog::io::{self, Drawing};
use homolog::ndarray::arr2;
use homolog::vision::{Extractor, Matcher};
use numpy::{IntoPyArray, PyArray2};
use pyo3::prelude::*;

use crate::convert::options;
use crate::errors::exception;
use crate::features::{Found, Given, found};
use crate::lightglue::LightGlue;
use crate::matching::Matching;
use crate::models::Last;
use crate::pictures::{Picture, read_both, sources};
use crate::runner::{LONG, run};
use crate::superglue::SuperGlue;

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
