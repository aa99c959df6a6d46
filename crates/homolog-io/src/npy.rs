//! Two-dimensional NumPy arrays.

use std::io::{BufReader, Read};
use std::path::Path;

use homolog_core::Scores;
use ndarray::{Array2, ShapeBuilder};
use npyz::{DType, NpyFile, Order, TypeChar};

use crate::{Error, Numbers, Result};

pub(crate) fn read(path: &Path) -> Result<Numbers> {
    let refuse = |problem: String| {
        Error::content(
            path,
            None,
            problem,
            "save a two-dimensional array of numbers with numpy.save",
        )
    };
    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    let length = file.metadata().map_err(Error::io(path))?.len() as f64;
    parse(path, (BufReader::with_capacity(1 << 16, file), length), 2, &refuse)
}

/// An array within another file. A vector is one column.
pub(crate) fn reals(
    path: &Path,
    bytes: &[u8],
    refuse: &dyn Fn(String) -> Error,
) -> Result<Array2<f64>> {
    let scores = parse(path, (bytes, bytes.len() as f64), 0, refuse)?.into_reals();
    let shape = (scores.support().rows, scores.support().columns);
    Ok(Array2::from_shape_vec(shape, scores.into_values()).expect("the array is dense"))
}

fn parse(
    path: &Path,
    (source, length): (impl Read, f64),
    least_axes: usize,
    refuse: &dyn Fn(String) -> Error,
) -> Result<Numbers> {
    let file =
        NpyFile::new(source).map_err(|error| refuse(format!("it is not a .npy file ({error})")))?;
    let (true, DType::Plain(kind)) = ((least_axes..=2).contains(&file.shape().len()), file.dtype())
    else {
        return Err(refuse(format!(
            "it has the shape {:?} and the type {}",
            file.shape(),
            file.dtype().descr()
        )));
    };
    let [rows, columns] = shape_of(&file);
    let count = rows as f64 * columns as f64;
    if count * kind.size_field() as f64 > length {
        return Err(refuse(format!("it is cut short of its {rows} × {columns} values")));
    }
    homolog_core::memory::reserve(16.0 * count + 64.0 * rows.max(columns) as f64, || {
        "reading it".into()
    })
    .map_err(Error::rule(path))?;
    let numbers = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 8) => values::<f64, _>(file).map(Numbers::Real),
        (TypeChar::Float, 4) => values::<f32, _>(file).map(Numbers::Real),
        (TypeChar::Int, 8) => values::<i64, _>(file).map(Numbers::Integer),
        (TypeChar::Int, 4) => values::<i32, _>(file).map(Numbers::Integer),
        (TypeChar::Int, 2) => values::<i16, _>(file).map(Numbers::Integer),
        (TypeChar::Int, 1) => values::<i8, _>(file).map(Numbers::Integer),
        (TypeChar::Uint, 8) => values::<u64, _>(file).map(Numbers::Unsigned),
        (TypeChar::Uint, 4) => values::<u32, _>(file).map(Numbers::Integer),
        (TypeChar::Uint, 2) => values::<u16, _>(file).map(Numbers::Integer),
        (TypeChar::Uint, 1) => values::<u8, _>(file).map(Numbers::Integer),
        (TypeChar::Bool, 1) => values::<bool, _>(file).map(Numbers::Integer),
        _ => return Err(refuse(format!("its type {kind} is not an integer, float32 or float64"))),
    };
    numbers.map_err(|error| refuse(format!("it is damaged or cut short ({error})")))
}

fn shape_of(file: &NpyFile<impl Read>) -> [usize; 2] {
    [0, 1].map(|axis| file.shape().get(axis).map_or(1, |&count| count as usize))
}

fn values<T: npyz::Deserialize, U: From<T> + Copy>(
    file: NpyFile<impl Read>,
) -> std::io::Result<Scores<U>> {
    let shape = shape_of(&file).set_f(file.order() == Order::Fortran);
    let values = file.into_vec::<T>()?.into_iter().map(U::from).collect();
    Ok(Array2::from_shape_vec(shape, values).map_err(std::io::Error::other)?.into())
}
