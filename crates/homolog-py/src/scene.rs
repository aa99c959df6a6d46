//! Many photographs and their COLMAP database: in one call, or in the steps that a cluster shares out.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use homolog::io;
use homolog::vision::scene::{self, Photo, SceneOptions, TwoViews};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use serde_json::json;

use crate::convert::options;
use crate::matching::Matching;
use crate::photos::{Choice, extractor};
use crate::runner::{LONG, run};

/// An image as [`Photo::encode`] gives it.
type Encoded<Bytes = PyBackedBytes> = (String, Bytes);

/// Gives the report as JSON.
#[pyfunction]
pub fn match_collection(
    py: Python,
    images: Vec<PathBuf>,
    database: PathBuf,
    name: PathBuf,
    matcher: Choice,
    settings: &str,
    progress: bool,
) -> PyResult<String> {
    let (matcher, settings) = (matcher.loader()?, options("options", settings)?);
    let work = |control: &_| {
        homolog::match_collection(
            &images,
            &database,
            &*extractor(&name)?,
            &*matcher()?,
            &settings,
            control,
        )
    };
    run(py, LONG, |control| homolog_cli::with_progress_bar(control.clone(), progress, work))
        .map(|report| json!(report).to_string())
}

#[pyfunction]
pub fn read_matches(py: Python, database: PathBuf, left: &str, right: &str) -> PyResult<Matching> {
    run(py, 0, |_| scene::read_matches(&database, [left, right])).map(Matching::from)
}

/// The encoded image, or why it cannot be read.
#[pyfunction]
pub fn read_photo(
    py: Python,
    path: PathBuf,
    name: PathBuf,
    settings: &str,
) -> PyResult<(Option<Encoded<Vec<u8>>>, String)> {
    let SceneOptions { max_keypoints, .. } = options("options", settings)?;
    run(py, LONG, |control| {
        let photo = Photo::read(&path, &*extractor(&name)?, max_keypoints, control);
        Ok::<_, io::Error>(photo.map_or_else(
            |error| (None, error.to_string()),
            |photo| (Some(photo.encode()), String::new()),
        ))
    })
}

fn decoded((about, features): &Encoded) -> io::Result<Photo> {
    Photo::decode(Path::new("an image"), (about.clone(), features.to_vec()))
}

/// Gives the views of each of the `pairs` of `photos` as JSON.
#[pyfunction]
pub fn match_photos(
    py: Python,
    photos: Vec<Encoded>,
    pairs: Vec<[usize; 2]>,
    matcher: Choice,
    settings: &str,
) -> PyResult<String> {
    let (matcher, settings) = (matcher.loader()?, options("options", settings)?);
    run(py, LONG, |control| {
        let (photos, matcher) =
            (photos.iter().map(decoded).collect::<io::Result<Vec<_>>>()?, matcher()?);
        let views = pairs
            .iter()
            .map(|pair| TwoViews::of(pair.map(|k| &photos[k]), &matcher, &settings, control));
        views.collect::<io::Result<Vec<_>>>().map(|views| json!(views).to_string())
    })
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Scene(Mutex<Option<scene::Scene>>);

impl Scene {
    fn with<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut scene::Scene, &homolog::Control) -> io::Result<T> + Send,
    ) -> PyResult<T> {
        run(py, LONG, |control| {
            work(
                self.0
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .as_mut()
                    .expect("it is used until it is finished"),
                control,
            )
        })
    }
}

#[pymethods]
impl Scene {
    #[new]
    fn new(
        py: Python,
        images: Vec<PathBuf>,
        database: PathBuf,
        name: PathBuf,
        matcher: Choice,
        settings: &str,
    ) -> PyResult<Self> {
        let (matcher, settings) = (matcher.loader()?, options("options", settings)?);
        run(py, LONG, |_| {
            scene::Scene::open(&images, &database, &*extractor(&name)?, &*matcher()?, &settings)
        })
        .map(|scene| Self(Some(scene).into()))
    }

    fn pending_images(&self, py: Python) -> PyResult<Vec<(usize, PathBuf)>> {
        self.with(py, |scene, _| Ok(scene.pending_images()))
    }

    fn add_image(
        &self,
        py: Python,
        number: usize,
        photo: Option<Encoded>,
        reason: String,
    ) -> PyResult<()> {
        self.with(py, |scene, _| {
            scene.add_image(number, photo.as_ref().map(decoded).transpose()?.ok_or(reason))
        })
    }

    fn stored(&self, py: Python, number: usize) -> PyResult<(String, Vec<u8>)> {
        self.with(py, |scene, _| scene.stored(number))
    }

    fn choose_pairs(&self, py: Python) -> PyResult<usize> {
        self.with(py, |scene, control| scene.choose_pairs(control))
    }

    fn next_pairs(&self, py: Python, count: usize) -> PyResult<Vec<[usize; 2]>> {
        self.with(py, |scene, _| scene.next_pairs(count))
    }

    fn add_pairs(&self, py: Python, pairs: Vec<[usize; 2]>, views: &str) -> PyResult<()> {
        let views: Vec<TwoViews> = options("views", views)?;
        self.with(py, |scene, _| scene.add_pairs(pairs.into_iter().zip(views).collect()))
    }

    /// Gives the report as JSON.
    fn finish(&self, py: Python) -> PyResult<String> {
        let scene = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
        run(py, LONG, |_| scene.map(scene::Scene::finish).transpose())
            .map(|report| json!(report).to_string())
    }
}
