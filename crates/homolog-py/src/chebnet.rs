//! ChebNet.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;

use homolog::Graph;
use homolog::ndarray::ArrayView3;
use homolog::nn::chebnet::{self, ChebNetOptions, Inputs, Labels};
use numpy::{IntoPyArray, PyArray2, PyArrayDyn, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use serde_json::json;

use crate::collections::Graphs;
use crate::convert::{choice, options_over};
use crate::errors::exception;
use crate::graph::Parts;
use crate::models::{Held, History, arrays};
use crate::runner::{LONG, run};
use crate::spectral::Coarsening;

#[derive(FromPyObject)]
pub enum Given<'py> {
    Signals(PyReadonlyArrayDyn<'py, f32>),
    Graphs(Graphs),
}

/// Inputs, their labels, and whether those are whole numbers.
type Labelled<'py> = (Given<'py>, Vec<Option<String>>, bool);

enum Opened<'a> {
    Signals(ArrayView3<'a, f32>),
    Graphs(Cow<'a, [Graph]>),
}

impl Given<'_> {
    fn open(&self, model: &ChebNetOptions) -> PyResult<Opened<'_>> {
        let array = match self {
            Self::Signals(array) => array,
            Self::Graphs(graphs) => return Ok(Opened::Graphs(graphs.build())),
        };
        let no_graph = || {
            homolog::Error::invalid(
                "x",
                "it is an array, but the model has no graph",
                "give graphs, or make the model with one",
            )
        };
        let shape = model
            .graph
            .as_ref()
            .ok_or_else(no_graph)
            .and_then(|graph| model.task.signal_shape(array.shape(), graph.nodes[0]));
        Ok(Opened::Signals(
            ArrayView3::from_shape(shape.map_err(exception)?, array.as_slice()?)
                .expect("the sizes are equal"),
        ))
    }
}

impl Opened<'_> {
    fn inputs(&self) -> Inputs<'_> {
        match self {
            Self::Signals(x) => Inputs::Signals(x.view()),
            Self::Graphs(graphs) => Inputs::Graphs(graphs),
        }
    }
}

fn open<'a>(
    (x, names, whole): &'a Labelled,
    model: &chebnet::ChebNet,
) -> PyResult<(Opened<'a>, Labels)> {
    Ok((x.open(model.options())?, Labels { names: names.clone(), whole: *whole }))
}

#[pyclass(frozen, module = "homolog._homolog")]
pub struct ChebNet(Held<chebnet::ChebNet>);

#[pymethods]
impl ChebNet {
    #[staticmethod]
    fn random(py: Python, task: &str, graph: Option<&Parts>, architecture: &str) -> PyResult<Self> {
        let options = options_over(
            json!(ChebNetOptions::usual(choice("task", task)?)),
            "options",
            architecture,
        )?;
        let graph = graph.map(|parts| &parts.graph);
        run(py, LONG, |control| chebnet::ChebNet::new(options, graph, control))
            .map(Held::new)
            .map(Self)
    }

    #[staticmethod]
    fn load(py: Python, source: PathBuf) -> PyResult<Self> {
        run(py, LONG, |_| chebnet::ChebNet::load(&source)).map(Held::new).map(Self)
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

    /// Their names, and whether they are whole numbers.
    fn classes(&self) -> PyResult<(Vec<String>, bool)> {
        let model = self.0.lock()?;
        Ok((model.classes(), model.options().vocabulary.as_ref().is_none_or(|known| known.whole)))
    }

    fn coarsening(&self) -> PyResult<Option<Coarsening>> {
        Ok(self.0.lock()?.coarsening().cloned().map(Coarsening))
    }

    #[expect(clippy::too_many_arguments, reason = "they mirror the Python signature")]
    fn fit(
        &self,
        py: Python,
        training: Labelled,
        validation: Option<Labelled>,
        epochs: Option<f64>,
        batch_size: Option<usize>,
        settings: &str,
        progress: bool,
    ) -> PyResult<History> {
        let model = &mut *self.0.lock()?;
        let ((x, labels), held_out) = (
            open(&training, model)?,
            validation.as_ref().map(|given| open(given, model)).transpose()?,
        );
        let defaults = model.training_defaults(&labels, epochs, batch_size).map_err(exception)?;
        let settings = options_over(json!(defaults), "options", settings)?;
        let validation = held_out.as_ref().map(|(x, labels)| (x.inputs(), labels));
        let fit = |control: &_| model.fit((x.inputs(), &labels), validation, &settings, control);
        run(py, LONG, |control| homolog_cli::with_progress_bar(control.clone(), progress, fit))
            .map(History)
    }

    fn accuracy(&self, py: Python, examples: Labelled) -> PyResult<f64> {
        let model = self.0.copy()?;
        let (x, labels) = open(&examples, &model)?;
        run(py, LONG, |control| model.accuracy((x.inputs(), &labels), control))
    }

    fn probabilities<'py>(&self, py: Python<'py>, x: Given) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let model = self.0.copy()?;
        let x = x.open(model.options())?;
        Ok(run(py, LONG, |control| model.probabilities(x.inputs(), control))?.into_pyarray(py))
    }

    fn plot_filters(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let model = self.0.copy()?;
        run(py, 0, |_| homolog::draw_responses(&model).save(&path))
    }
}
