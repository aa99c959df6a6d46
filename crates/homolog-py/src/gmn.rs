//! Graph Matching Networks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use homolog::io;
use homolog::nn::gmn::{self, Supervision};
use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayDyn};
use pyo3::prelude::*;
use serde_json::json;

use crate::collections::Graphs;
use crate::convert::options_over;
use crate::graph::Parts;
use crate::models::{Held, History, arrays};
use crate::runner::{LONG, run};

/// Graphs, and at most one of labels, pairs and triplets.
#[derive(FromPyObject)]
pub struct Examples(
    Graphs,
    Option<Vec<String>>,
    Option<Vec<([usize; 2], bool)>>,
    Option<Vec<[usize; 3]>>,
);

impl Examples {
    fn split(self) -> (Graphs, Supervision) {
        let given = self
            .1
            .map(Supervision::Labels)
            .or(self.2.map(Supervision::Pairs))
            .or(self.3.map(Supervision::Triplets));
        (self.0, given.unwrap_or_default())
    }
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct Gmn(pub Held<gmn::Gmn>);

#[pymethods]
impl Gmn {
    #[staticmethod]
    fn random(py: Python, cross_attention: bool, architecture: &str) -> PyResult<Self> {
        let architecture =
            options_over(json!(gmn::GmnOptions::usual(cross_attention)), "options", architecture)?;
        run(py, 0, |_| gmn::Gmn::new(architecture)).map(Held::new).map(Self)
    }

    #[staticmethod]
    fn load(py: Python, source: PathBuf) -> PyResult<Self> {
        run(py, 0, |_| gmn::Gmn::load(&source)).map(Held::new).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let model = self.0.copy()?;
        run(py, 0, |_| model.save(&path))
    }

    fn architecture(&self) -> PyResult<String> {
        Ok(json!(self.0.lock()?.options()).to_string())
    }

    fn weights<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<BTreeMap<String, Bound<'py, PyArrayDyn<f32>>>> {
        Ok(arrays(py, self.0.lock()?.parameters()))
    }

    fn fit(
        &self,
        py: Python,
        training: Examples,
        validation: Option<Examples>,
        time_limit: Option<f64>,
        settings: &str,
        progress: bool,
    ) -> PyResult<History> {
        let (model, (graphs, supervision), validation) =
            (&mut *self.0.lock()?, training.split(), validation.map(Examples::split));
        let settings =
            options_over(json!(model.training_defaults(time_limit)), "options", settings)?;
        let fit = |control: &_| {
            let held_out = validation.as_ref().map(|held| held.0.build());
            let validation = held_out.as_deref().zip(validation.as_ref().map(|held| &held.1));
            model.fit(&graphs.build(), &supervision, validation, &settings, control)
        };
        run(py, LONG, |control| homolog_cli::with_progress_bar(control.clone(), progress, fit))
            .map(History)
    }

    fn evaluate(
        &self,
        py: Python,
        examples: Examples,
        seed: u64,
    ) -> PyResult<BTreeMap<&'static str, f64>> {
        let (model, (graphs, supervision)) = (self.0.copy()?, examples.split());
        run(py, LONG, |control| model.evaluate(&graphs.build(), &supervision, seed, control))
            .map(|found| found.scores().collect())
    }

    /// Where each forward pass of `embed` ends.
    #[staticmethod]
    fn batch_ends(graphs: Vec<PyRef<crate::graph::Parts>>) -> Vec<usize> {
        homolog::nn::gmn::Gmn::batches(graphs.iter().map(|parts| 1 + parts.graph.node_count()))
            .into_iter()
            .map(|batch| batch.end)
            .collect()
    }

    fn embed<'py>(&self, py: Python<'py>, graphs: Graphs) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let model = self.0.copy()?;
        Ok(run(py, LONG, |control| model.embed(&graphs.build(), control))?.into_pyarray(py))
    }

    /// `graphs` alternate between left and right.
    fn similarity<'py>(
        &self,
        py: Python<'py>,
        graphs: Graphs,
    ) -> PyResult<Bound<'py, PyArray1<f32>>> {
        let model = self.0.copy()?;
        let scores = run(py, LONG, |control| {
            model.similarity(
                &graphs.build().as_chunks().0.iter().map(<[_; 2]>::each_ref).collect::<Vec<_>>(),
                control,
            )
        })?;
        Ok(scores.into_pyarray(py))
    }

    fn attention<'py>(
        &self,
        py: Python<'py>,
        a: &Parts,
        b: &Parts,
        plot: Option<PathBuf>,
    ) -> PyResult<[Bound<'py, PyArray2<f32>>; 2]> {
        let model = self.0.copy()?;
        let found = run(py, LONG, |control| {
            let pair = [&a.graph, &b.graph];
            let found = model.explain(pair, control)?;
            plot.map_or(Ok::<_, io::Error>(()), |path| {
                homolog::draw_attention(pair, &found)?.save(&path)
            })
            .map(|()| found)
        });
        Ok(found?.attention.map(|weights| weights.into_pyarray(py)))
    }
}
