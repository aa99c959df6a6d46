//! Features, to and from Python.

use homolog::Features;
use homolog::ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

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

pub fn found(py: Python, features: Features) -> Found {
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
