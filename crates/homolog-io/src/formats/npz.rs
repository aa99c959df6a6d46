//! `.npz` archives: a SciPy sparse matrix, one dense matrix, or an array of edges.

use std::path::Path;

use homolog_core::GraphParts;
use ndarray::Array2;

use super::{Content, GraphFile, summed};
use crate::{Archive, Error, Result, npy};

const CURE: &str =
    "save it with scipy.sparse.save_npz(path, matrix.tocsr()), or one matrix with numpy.savez";

struct Arrays<'a> {
    archive: Archive,
    path: &'a Path,
}

impl Arrays<'_> {
    fn refusal(&self, problem: impl std::fmt::Display) -> Error {
        Error::content(self.path, None, problem, CURE)
    }

    fn get(&mut self, name: &str) -> Result<Option<Array2<f64>>> {
        let bytes = self.archive.read(&format!("{name}.npy"))?;
        bytes
            .map(|bytes| {
                npy::reals(self.path, &bytes, &|problem| {
                    self.refusal(format!("its {name}: {problem}"))
                })
            })
            .transpose()
    }

    fn values(&mut self, name: &str) -> Result<Vec<f64>> {
        Ok(self
            .get(name)?
            .ok_or_else(|| self.refusal(format!("it has no array {name:?}")))?
            .into_iter()
            .collect())
    }

    fn indices(&mut self, name: &str) -> Result<Vec<usize>> {
        let whole = |value: f64| {
            (value.fract() == 0.0 && (0.0..=f64::from(u32::MAX)).contains(&value))
                .then_some(value as usize)
        };
        self.values(name)?
            .into_iter()
            .map(whole)
            .collect::<Option<_>>()
            .ok_or_else(|| self.refusal(format!("its {name} are not whole numbers from 0 to 2³²")))
    }

    fn sparse(&mut self, prefix: &str) -> Result<Content> {
        let name = |part: &str| format!("{prefix}{part}");
        // The format's letters follow the array's header, as bytes or as wide characters.
        let format = self.archive.read("format.npy")?.map(|bytes| {
            bytes
                .rsplit(|&byte| byte == b'\n')
                .next()
                .unwrap_or_default()
                .iter()
                .filter(|&&byte| byte > 0)
                .map(|&byte| char::from(byte))
                .collect::<String>()
        });
        let (data, shape) = (self.values(&name("data"))?, self.indices(&name("shape"))?);
        let shape: [usize; 2] = shape
            .try_into()
            .map_err(|_| self.refusal("its matrix does not have two dimensions"))?;
        let (rows, columns) = match format.as_deref().unwrap_or("csr") {
            "coo" if self.archive.names().contains(&"row.npy".into()) => {
                (self.indices("row")?, self.indices("col")?)
            }
            "coo" => self
                .indices("coords")
                .map(|mut rows| (rows.split_off(rows.len() / 2), rows))
                .map(|(columns, rows)| (rows, columns))?,
            "dia" => {
                let (offsets, width) = self
                    .values("offsets")
                    .map(|offsets| (offsets.clone(), data.len() / offsets.len().max(1)))?;
                let entries =
                    data.chunks(width.max(1)).zip(offsets).flat_map(|(values, offset)| {
                        values
                            .iter()
                            .enumerate()
                            .map(move |(j, &value)| (j as f64 - offset, j, value))
                    });
                let inside = entries
                    .filter(|&(i, j, _)| (0.0..shape[0] as f64).contains(&i) && j < shape[1]);
                return summed(
                    self.path,
                    shape,
                    inside.map(|(i, j, value)| (i as usize, j, value)).collect(),
                )
                .map(Content::Matrix);
            }
            kind @ ("csr" | "csc") => {
                let (starts, others) =
                    (self.indices(&name("indptr"))?, self.indices(&name("indices"))?);
                if starts.first() != Some(&0)
                    || !starts.is_sorted()
                    || starts.last() != Some(&data.len())
                {
                    return Err(self.refusal("its indptr does not fit its data"));
                }
                let own = starts
                    .windows(2)
                    .enumerate()
                    .flat_map(|(k, ends)| std::iter::repeat_n(k, ends[1] - ends[0]))
                    .collect();
                if kind == "csr" { (own, others) } else { (others, own) }
            }
            other => {
                return Err(self.refusal(format!("its sparse format {other:?} is not supported")));
            }
        };
        if [rows.len(), columns.len()] != [data.len(); 2] {
            return Err(self.refusal("its indices and its data differ in length"));
        }
        summed(
            self.path,
            shape,
            rows.into_iter().zip(columns).zip(data).map(|((i, j), value)| (i, j, value)).collect(),
        )
        .map(Content::Matrix)
    }
}

pub(super) fn read(path: &Path, bytes: Vec<u8>) -> Result<Content> {
    let archive = Archive::from_bytes(path, bytes, ["a whole .npz file", CURE])?;
    let names: Vec<String> =
        archive.names().iter().filter_map(|name| Some(name.strip_suffix(".npy")?.into())).collect();
    let (mut arrays, first) = (Arrays { archive, path }, |wanted: &[&'static str]| {
        wanted.iter().copied().find(|name| names.iter().any(|own| own == name))
    });
    if let Some(name) = first(&["adj_shape", "shape"]) {
        return arrays.sparse(name.trim_end_matches("shape"));
    } else if let Some(name) = first(&["edges", "edge_index"]) {
        let (ends, shape) = (arrays.indices(name)?, arrays.get(name)?.unwrap_or_default().dim());
        let edges: Vec<[usize; 2]> = match shape {
            (2, count) if name == "edge_index" => {
                (0..count).map(|k| [ends[k], ends[count + k]]).collect()
            }
            (_, 2) => ends.as_chunks().0.into(),
            _ => return Err(arrays.refusal(format!("its {name} have the shape {shape:?}"))),
        };
        let weights = first(&["weights", "weight", "edge_weight"])
            .map(|name| arrays.values(name))
            .transpose()?;
        let parts = GraphParts {
            node_count: ends.iter().max().map_or(0, |last| last + 1),
            edges,
            weights,
            ..Default::default()
        };
        return Ok(Content::Graph(GraphFile { parts, remarks: vec!["array of edges".into()] }));
    }
    let name = first(&["adjacency", "adj", "A"])
        .or(names.first().map(String::as_str).filter(|_| names.len() == 1));
    let name = name.ok_or_else(|| {
        arrays.refusal(format!("it is not clear which of its arrays {names:?} is the matrix"))
    })?;
    Ok(Content::Matrix(arrays.get(name)?.unwrap_or_default().into()))
}
