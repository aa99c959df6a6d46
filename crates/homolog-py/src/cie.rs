//! CIE, and the features that it matches images by.

use std::collections::BTreeMap;
use std::path::PathBuf;

use homolog::ndarray::Array2;
use homolog::nn::cie::{self, Example, Examples};
use homolog::vision::Backbone;
use homolog::{Graph, io};
use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::convert::{self, options};
use crate::errors::exception;
use crate::graph::Parts;
use crate::matching::{Matching, Names};
use crate::models::{Held, History, Last, Pairs, arrays};
use crate::pictures::{Picture, read_both, sources};
use crate::runner::{LONG, run};

static BACKBONE: Last<Backbone> = Last::new();

#[pyfunction]
pub fn describe<'py>(
    py: Python<'py>,
    image: Picture,
    points: Vec<[f64; 2]>,
    source: PathBuf,
) -> PyResult<Bound<'py, PyArray2<f32>>> {
    let image = image.source().map_err(exception)?;
    Ok(run(py, LONG, |control| {
        Ok::<_, io::Error>(BACKBONE.get(&source, Backbone::load)?.describe(
            &image.read()?,
            &points,
            control,
        )?)
    })?
    .into_pyarray(py))
}

fn build(parts: &[&Parts]) -> Vec<Graph> {
    parts.iter().map(|parts| parts.graph.clone()).collect()
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Cie(Held<cie::Cie>);

#[pymethods]
impl Cie {
    #[staticmethod]
    fn random(py: Python, architecture: &str) -> PyResult<Self> {
        let architecture = options("options", architecture)?;
        run(py, 0, |_| cie::Cie::new(architecture)).map(Held::new).map(Self)
    }

    #[staticmethod]
    fn load(py: Python, source: PathBuf) -> PyResult<Self> {
        run(py, 0, |_| cie::Cie::load(&source)).map(Held::new).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let model = self.0.copy()?;
        run(py, 0, |_| model.save(&path))
    }

    fn architecture(&self) -> PyResult<String> {
        Ok(serde_json::json!(self.0.lock()?.options()).to_string())
    }

    fn weights<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<BTreeMap<String, Bound<'py, PyArrayDyn<f32>>>> {
        Ok(arrays(py, self.0.lock()?.parameters()))
    }

    fn set_weights(&self, weights: BTreeMap<String, PyReadonlyArrayDyn<f32>>) -> PyResult<()> {
        let arrays = weights.iter().map(|(name, array)| {
            (
                name.clone(),
                (array.as_array().shape().to_vec(), array.as_array().iter().copied().collect()),
            )
        });
        self.0.lock()?.set_weights(arrays.collect()).map_err(exception)
    }

    fn fit(
        &self,
        py: Python,
        graphs: Vec<PyRef<Parts>>,
        training: Pairs,
        validation: Pairs,
        settings: &str,
        progress: bool,
    ) -> PyResult<History> {
        let (settings, parts) = (
            options("options", settings)?,
            graphs.iter().map(|parts| &**parts).collect::<Vec<_>>(),
        );
        let [training, validation] = [training, validation].map(|list| {
            list.iter()
                .map(|(graphs, pairs)| Example { graphs: *graphs, pairs: convert::pairs(pairs) })
                .collect()
        });
        let model = &mut *self.0.lock()?;
        let history = run(py, LONG, |control| {
            let examples = Examples { graphs: build(&parts), training, validation };
            homolog_cli::with_progress_bar(control.clone(), progress, |control| {
                model.fit(&examples, &settings, control)
            })
        });
        history.map(History)
    }

    /// `graphs` alternate between left and right.
    fn match_graphs(
        &self,
        py: Python,
        graphs: Vec<PyRef<Parts>>,
        names: Vec<Names>,
    ) -> PyResult<Vec<Matching>> {
        let (model, parts) =
            (self.0.copy()?, graphs.iter().map(|parts| &**parts).collect::<Vec<_>>());
        let found = run(py, LONG, |control| {
            model.match_graphs(
                &build(&parts).as_chunks().0.iter().map(<[Graph; 2]>::each_ref).collect::<Vec<_>>(),
                control,
            )
        })?;
        Ok(found.into_iter().zip(names).map(|(found, names)| Matching::new(found, names)).collect())
    }

    fn soft_matching<'py>(
        &self,
        py: Python<'py>,
        a: &Parts,
        b: &Parts,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let model = self.0.copy()?;
        let plan = run(py, LONG, |control| model.soft_matchings(&[[&a.graph, &b.graph]], control))?
            .remove(0);
        let shape = (plan.support().rows, plan.support().columns);
        Ok(Array2::from_shape_vec(shape, plan.into_values())
            .expect("a plan has its shape")
            .into_pyarray(py))
    }

    fn match_images(
        &self,
        py: Python,
        pictures: [Picture; 2],
        points: [Vec<[f64; 2]>; 2],
        plot: Option<PathBuf>,
    ) -> PyResult<Matching> {
        let (model, images) = (self.0.copy()?, sources(&pictures)?);
        let points = [&points[0][..], &points[1]];
        let found = run(py, LONG, |control| {
            let images = read_both(images)?;
            let images = images.each_ref();
            let backbone = BACKBONE.get(homolog::backbone_of(&model), Backbone::load)?;
            let found = homolog::match_annotated(&model, &backbone, images, points, control)?;
            plot.map_or(Ok(()), |path| homolog::draw_matches(images, points, &found).save(&path))
                .map(|()| found)
        });
        found.map(Matching::from)
    }
}
