//! NumPy arrays.

use std::io::{BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use homolog_core::Scores;
use ndarray::{Array2, ArrayD, ShapeBuilder};
use npyz::{DType, NpyFile, Order, TypeChar};

use crate::{Error, Numbers, Result};

pub(crate) fn read(path: &Path) -> Result<Numbers> {
    Ok(read_any(path, 2..=2, "a two-dimensional array")?.1)
}

/// The shape, and the values with all axes but the first as columns. `wanted` describes the array.
pub(crate) fn read_any(
    path: &Path,
    axes: RangeInclusive<usize>,
    wanted: &str,
) -> Result<(Vec<usize>, Numbers)> {
    let refuse = |problem: String| {
        Error::content(path, None, problem, format!("save {wanted} of numbers with numpy.save"))
    };
    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    let length = file.metadata().map_err(Error::io(path))?.len() as f64;
    parse(path, (BufReader::with_capacity(1 << 16, file), length), axes, &refuse)
}

/// An array within another file. A vector is one column.
pub(crate) fn reals(
    path: &Path,
    bytes: &[u8],
    refuse: &dyn Fn(String) -> Error,
) -> Result<Array2<f64>> {
    let scores = parse(path, (bytes, bytes.len() as f64), 0..=2, refuse)?.1.into_reals();
    let shape = (scores.support().rows, scores.support().columns);
    Ok(Array2::from_shape_vec(shape, scores.into_values()).expect("the array is dense"))
}

fn parse(
    path: &Path,
    (source, length): (impl Read, f64),
    axes: RangeInclusive<usize>,
    refuse: &dyn Fn(String) -> Error,
) -> Result<(Vec<usize>, Numbers)> {
    let file =
        NpyFile::new(source).map_err(|error| refuse(format!("it is not a .npy file ({error})")))?;
    let (true, DType::Plain(kind)) = (axes.contains(&file.shape().len()), file.dtype()) else {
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
    let shape = file.shape().iter().map(|&count| count as usize).collect();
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
    numbers
        .map(|numbers| (shape, numbers))
        .map_err(|error| refuse(format!("it is damaged or cut short ({error})")))
}

fn shape_of(file: &NpyFile<impl Read>) -> [usize; 2] {
    let mut counts = file.shape().iter().map(|&count| count as usize);
    [counts.next().unwrap_or(1), counts.fold(1, usize::saturating_mul)]
}

fn values<T: npyz::Deserialize, U: From<T> + Copy>(
    file: NpyFile<impl Read>,
) -> std::io::Result<Scores<U>> {
    let (flat, shape) = (shape_of(&file), file.shape().iter().map(|&count| count as usize));
    let shape = shape.collect::<Vec<_>>().set_f(file.order() == Order::Fortran);
    let values = file.into_vec::<T>()?.into_iter().map(U::from).collect();
    let rows = ArrayD::from_shape_vec(shape, values).and_then(|array| array.into_shape_clone(flat));
    Ok(rows.map_err(std::io::Error::other)?.into())
}
