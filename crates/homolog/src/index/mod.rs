//! Finds the graphs of a collection that are nearest to a query.

mod file;

use std::path::{Path, PathBuf};

use homolog_core::edit::{EditCosts, Editor, Neighbours, Shape};
use homolog_core::error::{require, require_finite};
use homolog_kernels::blocks;
use homolog_kernels::codes::Codes;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};

use crate::io::{self, Result};
#[cfg(feature = "nn")]
use crate::nn::gmn::{Gmn, Similarity};
use crate::{Control, Error, Graph, Status};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SearchOptions {
    pub k: usize,
    /// How many of the nearest a matching model re-ranks, if that is more than `k`.
    pub candidates: usize,
    /// In seconds, for each query of a search by edit distance.
    pub time_limit: Option<f64>,
}

impl Default for SearchOptions {
    fn default() -> Self {
        Self { k: 10, candidates: 100, time_limit: Some(60.0) }
    }
}

/// Rows of floats, or of bytes that hold eight bits each.
#[derive(Clone, Copy)]
pub enum CodeRows<'a> {
    Floats(ArrayView2<'a, f32>),
    Bits(ArrayView2<'a, u8>),
}

/// What codes an index holds.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
struct Layout {
    binary: bool,
    /// In floats or in bytes.
    width: usize,
}

#[derive(Clone)]
enum Method {
    Edits { costs: EditCosts, editor: Box<Editor>, shapes: Vec<Shape> },
    Codes(Layout, Codes),
}

/// A collection that can be searched by edit distance, or by the codes of an embedding model.
#[derive(Clone)]
pub struct Index {
    method: Method,
    #[cfg(feature = "nn")]
    model: Option<Gmn>,
    /// Each graph as a line of JSON, and its name. An index of bare codes has neither.
    records: Vec<String>,
    names: Vec<String>,
    /// Queries from files that do not say are read as directed.
    directed: bool,
    /// For errors.
    path: PathBuf,
}

impl Layout {
    fn words(self) -> usize {
        if self.binary { self.width.div_ceil(4) } else { self.width }
    }
}

impl CodeRows<'_> {
    fn layout(self) -> Layout {
        match self {
            Self::Floats(rows) => Layout { binary: false, width: rows.ncols() },
            Self::Bits(rows) => Layout { binary: true, width: rows.ncols() },
        }
    }

    fn words(self, wanted: Layout) -> crate::Result<Vec<u32>> {
        let describe = |Layout { binary, width }| {
            format!("rows of {width} {}", if binary { "bytes" } else { "floats" })
        };
        require(
            self.layout() == wanted && wanted.width > 0,
            "codes",
            format!("a table with {}", describe(self.layout())),
            &describe(Layout { width: wanted.width.max(1), ..wanted }),
        )?;
        let word =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
        Ok(match self {
            Self::Floats(rows) => {
                require_finite("codes", wanted.width, rows.iter().map(|&value| value.into()))?;
                rows.iter().map(|value| value.to_bits()).collect()
            }
            Self::Bits(rows) => rows
                .as_standard_layout()
                .as_slice()
                .unwrap_or_default()
                .chunks(wanted.width)
                .flat_map(|row| row.chunks(4).map(word))
                .collect(),
        })
    }
}

impl Index {
    fn new(method: Method) -> Self {
        Self {
            method,
            #[cfg(feature = "nn")]
            model: None,
            records: Vec::new(),
            names: Vec::new(),
            directed: false,
            path: Path::new("the index").into(),
        }
    }

    /// An empty index that finds the true nearest graphs by edit distance.
    pub fn by_edit_distance(costs: EditCosts) -> crate::Result<Self> {
        Ok(Self::new(Method::Edits {
            editor: Editor::new(&costs)?.into(),
            costs,
            shapes: Vec::new(),
        }))
    }

    fn of_layout(layout: Layout) -> Self {
        Self::new(Method::Codes(layout, Codes::new(layout.binary, layout.words().max(1))))
    }

    /// An index of codes that were made elsewhere. Floats are compared by their squared distance.
    pub fn of_codes(rows: CodeRows) -> crate::Result<Self> {
        let mut index = Self::of_layout(rows.layout());
        index.add_codes(rows).map(|()| index)
    }

    pub fn len(&self) -> usize {
        match &self.method {
            Method::Edits { shapes, .. } => shapes.len(),
            Method::Codes(_, codes) => codes.count(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// A graph's name, or else its index.
    pub fn name(&self, index: usize) -> String {
        self.names.get(index).cloned().unwrap_or_else(|| index.to_string())
    }

    pub fn is_directed(&self) -> bool {
        self.directed
    }

    /// Whether it holds graphs, and not bare codes.
    pub fn takes_graphs(&self) -> bool {
        #[cfg(feature = "nn")]
        if self.model.is_some() {
            return true;
        }
        matches!(self.method, Method::Edits { .. })
    }

    /// How it searches, in words.
    pub fn describe(&self) -> String {
        match self.method {
            Method::Edits { .. } => "edit distance".into(),
            Method::Codes(Layout { binary: true, width }, _) => {
                format!("codes of {} bits", 8 * width)
            }
            Method::Codes(Layout { width, .. }, _) => format!("codes of {width} floats"),
        }
    }

    fn graph(&self, index: usize) -> Result<Graph> {
        io::graph_of_record(&self.path, index + 1, &self.records[index])
    }

    fn expect_graphs(&self, given: bool) -> crate::Result<()> {
        let [held, other] = if given { ["codes", "graphs"] } else { ["graphs", "codes"] };
        if given == self.takes_graphs() {
            Ok(())
        } else {
            Err(Error::invalid(
                "index",
                format!("it holds {held} and cannot take {other}"),
                format!("give {held}"),
            ))
        }
    }

    pub fn add_codes(&mut self, rows: CodeRows) -> crate::Result<()> {
        self.expect_graphs(false)?;
        let Method::Codes(layout, codes) = &mut self.method else { return Ok(()) };
        rows.words(*layout).map(|words| codes.extend(&words))
    }

    /// Appends graphs, which are named by their indices unless there are `names`. After a failure, it is unchanged.
    pub fn add(
        &mut self,
        graphs: &[Graph],
        names: Option<&[String]>,
        control: &Control,
    ) -> Result<()> {
        self.append(graphs, names, |index| index.encode(graphs, control))
    }

    fn append(
        &mut self,
        graphs: &[Graph],
        names: Option<&[String]>,
        encode: impl FnOnce(&Self) -> Result<Vec<u32>>,
    ) -> Result<()> {
        self.expect_graphs(true)?;
        let count = names.map_or(graphs.len(), <[_]>::len);
        require(
            count == graphs.len(),
            "names",
            format!("a list of {count}"),
            &format!("one for each of the {} graphs", graphs.len()),
        )?;
        let (words, first) = (encode(self)?, self.len());
        match &mut self.method {
            Method::Edits { editor, shapes, .. } => {
                shapes.extend(graphs.iter().map(|graph| editor.shape(graph)))
            }
            Method::Codes(_, codes) => codes.extend(&words),
        }
        self.records.extend(blocks::map(graphs.iter().collect(), io::record_of_graph));
        self.names.extend(
            (0..count)
                .map(|k| names.map_or_else(|| (first + k).to_string(), |names| names[k].clone())),
        );
        self.directed |= graphs.iter().any(Graph::is_directed);
        Ok(())
    }

    fn nearest_codes(codes: &Codes, words: &[u32], k: usize) -> Vec<Neighbours> {
        let neighbours = |found: Vec<(f32, usize)>| {
            let (distances, indices) =
                found.into_iter().map(|(distance, index)| (f64::from(distance), index)).unzip();
            Neighbours { indices, distances, status: Status::Optimal }
        };
        codes.nearest(words, k).into_iter().map(neighbours).collect()
    }

    /// For each row, the nearest codes.
    pub fn search_codes(&self, rows: CodeRows, k: usize) -> crate::Result<Vec<Neighbours>> {
        self.expect_graphs(false).and(require(k > 0, "k", k, "one or more"))?;
        let Method::Codes(layout, codes) = &self.method else { return Ok(Vec::new()) };
        Ok(Self::nearest_codes(codes, &rows.words(*layout)?, k))
    }

    /// For each query, the nearest graphs. With codes, a distance counts bits or sums squared differences.
    pub fn search(
        &self,
        queries: &[Graph],
        options: &SearchOptions,
        control: &Control,
    ) -> Result<Vec<Neighbours>> {
        self.expect_graphs(true).and(require(options.k > 0, "k", options.k, "one or more"))?;
        let (editor, shapes) = match &self.method {
            Method::Codes(_, codes) => {
                return Ok(Self::nearest_codes(codes, &self.encode(queries, control)?, options.k));
            }
            Method::Edits { editor, shapes, .. } => (editor, shapes),
        };
        let nearest = |(number, query)| {
            control.report("queries", number, queries.len());
            Ok(editor.nearest(query, shapes, options.k, &control.limited(options.time_limit)?)?)
        };
        queries.iter().enumerate().map(nearest).collect()
    }

    #[cfg(not(feature = "nn"))]
    fn encode(&self, _: &[Graph], _: &Control) -> Result<Vec<u32>> {
        Ok(Vec::new())
    }
}

#[cfg(feature = "nn")]
impl Index {
    /// An empty index of the model's vectors, or with `binary` of their signs. A Hamming model's are binary anyway.
    pub fn by_model(model: Gmn, binary: bool) -> crate::Result<Self> {
        model.check_embeds()?;
        let (binary, width) = (
            binary || model.options().similarity() == Similarity::Hamming,
            model.options().out_features,
        );
        let empty = Self::of_layout(Layout {
            binary,
            width: if binary { width.div_ceil(8) } else { width },
        });
        Ok(Self { directed: model.options().directed, model: Some(model), ..empty })
    }

    /// Refuses a model other than the index's own, whose vectors could not be compared with those in it.
    pub fn check_model(&self, model: &Gmn) -> Result<()> {
        let problem = match &self.model {
            Some(own) if own.to_bytes() == model.to_bytes() => return Ok(()),
            Some(_) => "it was built with another model",
            None => "it was built without a model",
        };
        Err(io::Error::content(
            &self.path,
            None,
            problem,
            "leave the model out, or build the index again with this one",
        ))
    }

    /// The words of the graphs' codes. Without a model there are none.
    fn encode(&self, graphs: &[Graph], control: &Control) -> Result<Vec<u32>> {
        self.model
            .as_ref()
            .map_or(Ok(Vec::new()), |model| self.words_of(model.embed(graphs, control)?.view()))
    }

    /// As [`Self::add`], with the `vectors` that the index's model has already given the graphs.
    pub fn add_embedded(
        &mut self,
        graphs: &[Graph],
        names: Option<&[String]>,
        vectors: ArrayView2<f32>,
    ) -> Result<()> {
        let wanted =
            (graphs.len(), self.model.as_ref().map_or(0, |model| model.options().out_features));
        require(
            vectors.dim() == wanted,
            "vectors",
            format!("the shape {:?}", vectors.dim()),
            &format!("{wanted:?}"),
        )?;
        self.append(graphs, names, |index| index.words_of(vectors))
    }

    fn words_of(&self, vectors: ArrayView2<f32>) -> Result<Vec<u32>> {
        let Method::Codes(layout, _) = &self.method else { return Ok(Vec::new()) };
        let bit = |row: usize, at: usize| {
            u8::from(vectors.get((row, at)).is_some_and(|&value| value > 0.0))
        };
        let byte =
            |(row, at): (usize, usize)| (0..8).fold(0, |byte, k| byte << 1 | bit(row, 8 * at + k));
        Ok(match layout.binary {
            true => CodeRows::Bits(
                ndarray::Array2::from_shape_fn((vectors.nrows(), layout.width), byte).view(),
            )
            .words(*layout)?,
            false => CodeRows::Floats(vectors).words(*layout)?,
        })
    }

    /// As [`Self::search`], but `model` scores the candidates again. A distance is then its negated similarity.
    pub fn search_and_rerank(
        &self,
        queries: &[Graph],
        model: &Gmn,
        options: &SearchOptions,
        control: &Control,
    ) -> Result<Vec<Neighbours>> {
        require(options.k > 0, "k", options.k, "one or more")?;
        let found = self.search(
            queries,
            &SearchOptions { k: options.k.max(options.candidates), ..options.clone() },
            control,
        )?;
        let reranked = |(query, found): (&Graph, Neighbours)| {
            let graphs =
                found.indices.iter().map(|&index| self.graph(index)).collect::<Result<Vec<_>>>()?;
            let scores = model.similarity(
                &graphs.iter().map(|graph| [query, graph]).collect::<Vec<_>>(),
                &control.quiet(),
            )?;
            let mut order: Vec<_> =
                scores.into_iter().map(|score| -f64::from(score)).zip(found.indices).collect();
            order.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (distances, indices) = order.into_iter().take(options.k).unzip();
            Ok(Neighbours { indices, distances, status: found.status })
        };
        queries.iter().zip(found).map(reranked).collect()
    }
}
