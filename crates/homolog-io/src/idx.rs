//! The IDX format, in which MNIST comes: two zero bytes, a type, the number of axes, their lengths, and
//! the values, all with the highest byte first.

use std::path::Path;

use crate::table::split::read_bytes;
use crate::table::{extension, unzipped};
use crate::{Error, Result, npy};

/// An array's shape and its values in row-major order.
pub(crate) type Array<T> = (Vec<usize>, Vec<T>);

/// A `.npy` or IDX array with up to `axes` axes, or `None` for any other file.
pub(crate) fn read_array<T>(
    path: &Path,
    axes: usize,
    convert: fn(f64) -> T,
) -> Result<Option<Array<T>>> {
    match extension(&unzipped(path)).as_str() {
        "csv" | "tsv" | "txt" => Ok(None),
        "npy" => {
            let (shape, numbers) = npy::read_any(path, 1..=axes, "an array")?;
            Ok(Some((shape, numbers.into_reals().into_values().into_iter().map(convert).collect())))
        }
        _ => match read_bytes(path)?[..] {
            [0, 0, kind, count @ 1..=255, ref rest @ ..] => {
                parse(path, kind, count.into(), rest, convert).map(Some)
            }
            _ => Ok(None),
        },
    }
}

fn parse<T>(
    path: &Path,
    kind: u8,
    axes: usize,
    bytes: &[u8],
    convert: fn(f64) -> T,
) -> Result<Array<T>> {
    let refuse = |problem: String| Error::content(path, None, problem, "copy or download it again");
    let (lengths, data) = bytes
        .split_at_checked(4 * axes)
        .ok_or_else(|| refuse("its IDX header is cut short".into()))?;
    let shape: Vec<_> =
        lengths.as_chunks().0.iter().map(|&length| u32::from_be_bytes(length) as usize).collect();
    macro_rules! values {
        ($kind:ty) => {{
            let wanted =
                shape.iter().fold(size_of::<$kind>(), |size, &length| size.saturating_mul(length));
            if data.len() != wanted {
                return Err(refuse(format!(
                    "its shape {shape:?} needs {wanted} bytes, but {} follow",
                    data.len()
                )));
            }
            data.as_chunks()
                .0
                .iter()
                .map(|&value| convert(<$kind>::from_be_bytes(value).into()))
                .collect()
        }};
    }
    let values = match kind {
        0x08 => values!(u8),
        0x09 => values!(i8),
        0x0b => values!(i16),
        0x0c => values!(i32),
        0x0d => values!(f32),
        0x0e => values!(f64),
        _ => return Err(refuse(format!("{kind:#x} is no IDX type"))),
    };
    Ok((shape, values))
}
