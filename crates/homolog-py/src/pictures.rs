//! Images as `python/homolog` hands them over.

use std::path::PathBuf;

use homolog::io;
use homolog::vision::{Channel, Image};
use numpy::{Element, PyReadonlyArray3};
use pyo3::prelude::*;

use crate::errors::exception;

/// A path, or rows of pixels.
#[derive(FromPyObject)]
pub enum Picture<'py> {
    Bytes(PyReadonlyArray3<'py, u8>),
    Words(PyReadonlyArray3<'py, u16>),
    File(PathBuf),
}

/// A picture that no longer needs Python.
pub enum Source {
    Pixels(Image),
    File(PathBuf),
}

fn image<T: Channel + Element>(pixels: &PyReadonlyArray3<T>) -> homolog::Result<Source> {
    let (pixels, (height, width, channels)) = (pixels.as_array(), pixels.as_array().dim());
    Image::new(
        [width, height],
        channels,
        pixels.as_standard_layout().as_slice().unwrap_or_default(),
    )
    .map(Source::Pixels)
}

impl Picture<'_> {
    pub fn source(&self) -> homolog::Result<Source> {
        match self {
            Self::Bytes(pixels) => image(pixels),
            Self::Words(pixels) => image(pixels),
            Self::File(path) => Ok(Source::File(path.clone())),
        }
    }
}

impl Source {
    pub fn read(self) -> io::Result<Image> {
        match self {
            Self::Pixels(image) => Ok(image),
            Self::File(path) => Image::read(&path),
        }
    }
}

pub fn sources([left, right]: &[Picture; 2]) -> PyResult<[Source; 2]> {
    Ok([left.source().map_err(exception)?, right.source().map_err(exception)?])
}

pub fn read_both([left, right]: [Source; 2]) -> io::Result<[Image; 2]> {
    let (left, right) = rayon::join(|| left.read(), || right.read());
    Ok([left?, right?])
}
