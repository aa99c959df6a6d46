//! Examples as the network takes them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use homolog_core::error::require_finite_array;
use homolog_core::graph::Values as Kind;
use homolog_core::{Control, Error, Graph, Result, memory};
use homolog_kernels::blocks;
use ndarray::ArrayView3;

use super::levels::{Levels, coarsened};
use super::options::Vocabulary;
use super::{ChebNet, Target};
use crate::tensor::Values;

/// The most frequent words get an input each.
const MOST_WORDS: usize = 4096;

#[derive(Clone, Copy)]
pub enum Inputs<'a> {
    /// Signals × nodes × channels, on the model's own graph.
    Signals(ArrayView3<'a, f32>),
    /// Their nodes' attributes are the inputs: numbers, and the words of each category.
    Graphs(&'a [Graph]),
}

impl Target {
    /// How an array of this `shape` reads as signals × nodes × channels. An image's pixels are nodes, row by row.
    pub fn signal_shape(self, shape: &[usize], nodes: usize) -> Result<(usize, usize, usize)> {
        match *shape {
            [n] if n == nodes => Ok((1, n, 1)),
            [n, channels] if n == nodes && self == Self::Nodes => Ok((1, n, channels)),
            [count, n] if n == nodes && self == Self::Signals => Ok((count, n, 1)),
            [count, n, channels] if n == nodes => Ok((count, n, channels)),
            [count, rows, columns] if rows * columns == nodes => Ok((count, nodes, 1)),
            [count, rows, columns, channels] if rows * columns == nodes => {
                Ok((count, nodes, channels))
            }
            _ => Err(Error::invalid(
                "x",
                format!("it has the shape {shape:?}, but the graph has {nodes} nodes"),
                match self {
                    Self::Nodes => format!("give {nodes} × features"),
                    _ => format!("give signals × {nodes}, or signals × {nodes} × channels"),
                },
            )),
        }
    }
}

/// For each categorical attribute, each node's category and each category's words.
fn words(graph: &Graph) -> impl Iterator<Item = (&[u32], Vec<Vec<String>>)> {
    graph.node_attributes().iter().filter_map(|attribute| {
        let Kind::Categorical { codes, categories } = &attribute.values else { return None };
        let mut words = vec![Vec::new(); categories.len()];
        for &code in codes {
            if words[code as usize].is_empty() {
                let own = categories[code as usize].split_whitespace();
                words[code as usize] =
                    own.map(|word| format!("{}={word}", attribute.name)).collect();
            }
        }
        Some((&codes[..], words))
    })
}

fn numbers(graph: &Graph) -> impl Iterator<Item = (&String, usize, &[f64])> {
    graph.node_attributes().iter().filter_map(|attribute| match &attribute.values {
        Kind::Numeric { width, values } => Some((&attribute.name, *width, &values[..])),
        Kind::Categorical { .. } => None,
    })
}

impl Vocabulary {
    pub(super) fn list_attributes(&mut self, graphs: &[Graph]) {
        let all = graphs.iter().flat_map(numbers).map(|(name, width, _)| (name.clone(), width));
        self.numbers = all.collect::<BTreeMap<_, _>>().into_iter().collect();
        let mut counts = HashMap::<String, usize>::new();
        for (codes, words) in graphs.iter().flat_map(words) {
            let mut uses = vec![0; words.len()];
            codes.iter().for_each(|&code| uses[code as usize] += 1);
            for (words, uses) in words.into_iter().zip(uses) {
                words.into_iter().for_each(|word| *counts.entry(word).or_default() += uses);
            }
        }
        let mut ranked: Vec<_> =
            counts.into_iter().map(|(word, count)| (std::cmp::Reverse(count), word)).collect();
        ranked.sort_unstable();
        // A word that only one node has is a name.
        self.words = ranked
            .into_iter()
            .take(MOST_WORDS)
            .filter(|entry| entry.0.0 > 1)
            .map(|entry| entry.1)
            .collect();
        self.words.sort_unstable();
        self.attributes = true;
    }

    fn attribute_width(&self) -> usize {
        self.numbers.iter().map(|column| column.1).sum::<usize>() + self.words.len()
    }

    /// Without attributes, a node's inputs are 1 and the logarithm of its degree.
    pub(super) fn width(&self) -> usize {
        if self.attribute_width() == 0 { 2 } else { self.attribute_width() }
    }

    pub(super) fn rows(&self, graph: &Graph) -> Result<Vec<f32>> {
        let (n, width) = (graph.node_count(), self.width());
        if self.attribute_width() == 0 {
            return Ok((0..n)
                .flat_map(|u| [1.0, (graph.neighbours(u).len() as f32).ln_1p()])
                .collect());
        }
        memory::reserve(12.0 * n as f64 * width as f64, || format!("{width} inputs on {n} nodes"))?;
        let (mut rows, mut first) = (vec![0.0; n * width], 0);
        let missing = |what: String| {
            Error::invalid(
                "nodes",
                format!("they lack {what}"),
                "give the attributes that the model learned from",
            )
        };
        for (name, count) in self.numbers.iter().filter(|_| n > 0) {
            let found = numbers(graph).find(|own| (own.0, own.1) == (name, *count));
            let values = found.ok_or_else(|| missing(format!("{count} numbers named {name:?}")))?.2;
            for (row, values) in rows.chunks_mut(width).zip(values.chunks(*count)) {
                row[first..].iter_mut().zip(values).for_each(|(out, &value)| *out = value as f32);
            }
            first += count;
        }
        let has = |word: &String| {
            graph.node_attributes().iter().any(|own| word.starts_with(&format!("{}=", own.name)))
        };
        if let Some(word) = self.words.first().filter(|word| n > 0 && !has(word)) {
            return Err(missing(format!("labels such as {word}")));
        }
        for (codes, words) in words(graph) {
            let known = |words: &Vec<String>| {
                words.iter().filter_map(|word| self.words.binary_search(word).ok()).collect()
            };
            let places: Vec<Vec<usize>> = words.iter().map(known).collect();
            for (row, &code) in rows.chunks_mut(width).zip(codes) {
                places[code as usize].iter().for_each(|place| row[first + place] = 1.0);
            }
        }
        require_finite_array("features", &[n, width], &rows).map(|()| rows)
    }
}

/// A shift and a scale for each column of some tables. Columns of zeros and ones, and those that are
/// mostly zero, keep their zero: centring would turn a rare word into a huge input.
pub(super) fn scaling<'a>(tables: impl Iterator<Item = &'a [f32]>, width: usize) -> [Vec<f32>; 2] {
    let (mut sums, mut count, mut origin) = (vec![[0.0f64; 5]; width], 0.0, None);
    for row in tables.flat_map(|table| table.chunks(width)) {
        // Measuring from the first row keeps a large offset from swallowing the spread.
        for ((sums, &value), &origin) in sums.iter_mut().zip(row).zip(*origin.get_or_insert(row)) {
            let (value, offset) = (f64::from(value), f64::from(value) - f64::from(origin));
            let terms = [
                f64::from(value != 0.0),
                f64::from(value == 1.0),
                value * value,
                offset,
                offset * offset,
            ];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
        }
        count += 1.0;
    }
    let column = |(k, &[filled, ones, squares, offsets, spread]): (usize, &[f64; 5])| {
        let spread = (spread / count - (offsets / count).powi(2)).max(0.0).sqrt();
        match origin {
            _ if filled == ones => (0.0, 1.0),
            Some(origin) if filled > count / 2.0 && spread > 0.0 => {
                ((f64::from(origin[k]) + offsets / count) as f32, (1.0 / spread).min(1e30) as f32)
            }
            _ => (0.0, (filled / squares).sqrt().min(1e30) as f32),
        }
    };
    <(Vec<_>, Vec<_>)>::into(sums.iter().enumerate().map(column).unzip())
}

/// Checked examples.
pub(super) struct Prepared<'a> {
    /// One for all examples, or one for each.
    levels: Vec<Arc<Levels>>,
    /// Each example's scaled rows. Many signals are instead scaled batch by batch.
    ready: Vec<Values>,
    signals: &'a [f32],
    scaling: [Values; 2],
    pub count: usize,
}

impl<'a> Prepared<'a> {
    /// Signals must be in row-major order.
    pub fn new(model: &ChebNet, inputs: Inputs<'a>, control: &Control) -> Result<Self> {
        let (options, empty) = (&model.options, Vocabulary::default());
        let scaling =
            ["nodes.shift", "nodes.scale"].map(|name| Values::of(model.parameters.get(name)));
        let mut prepared =
            Self { levels: Vec::new(), ready: Vec::new(), signals: &[], scaling, count: 0 };
        let vocabulary = options.vocabulary.as_ref().unwrap_or(&empty);
        match (inputs, &model.fixed) {
            (Inputs::Signals(x), Some(fixed)) if !vocabulary.attributes => {
                let (wanted, (count, n, width)) =
                    ([fixed.levels.order.len(), options.in_features], x.dim());
                if [n, width] != wanted {
                    let problem = format!(
                        "it has {n} nodes × {width} channels, but the model takes {} × {}",
                        wanted[0], wanted[1]
                    );
                    return Err(Error::invalid(
                        "x",
                        problem,
                        "give a value for each node of the model's graph",
                    ));
                }
                prepared.signals = x.to_slice().ok_or_else(|| {
                    Error::invalid("x", "it has gaps", "give it in row-major order")
                })?;
                require_finite_array(
                    "x",
                    &x.shape()[..2 + usize::from(width > 1)],
                    prepared.signals,
                )?;
                prepared.levels.push(fixed.levels.clone());
                prepared.ready.extend((count == 1).then(|| prepared.rows(&[0])));
                prepared.count = count;
            }
            (Inputs::Graphs(graphs), _)
                if vocabulary.attributes && vocabulary.width() == options.in_features =>
            {
                let total: usize = graphs.iter().map(Graph::node_count).sum();
                memory::reserve(4.0 * total as f64 * options.in_features as f64, || {
                    format!("the inputs of {total} nodes")
                })?;
                let one = |(k, graph): (usize, &Graph)| {
                    let work = || {
                        let (levels, mut rows) = (
                            Levels::new(
                                &coarsened(graph, options, control)?,
                                options,
                                &[],
                                control,
                            )?,
                            Vec::new(),
                        );
                        prepared.add_scaled(&vocabulary.rows(graph)?, &levels, &mut rows);
                        Ok((
                            Arc::new(levels),
                            Values::new(rows, [graph.node_count(), options.in_features]),
                        ))
                    };
                    work().map_err(|error: Error| {
                        error.within(|place| format!("graphs[{k}], {place}"))
                    })
                };
                (prepared.levels, prepared.ready) =
                    blocks::map(graphs.iter().enumerate().collect(), one)
                        .into_iter()
                        .collect::<Result<_>>()?;
                prepared.count = graphs.len();
            }
            _ if options.vocabulary.is_none() && options.task != Target::Signals => {
                return Err(Error::invalid("model", "it is not trained", "fit it first"));
            }
            (Inputs::Signals(_), _) => {
                return Err(Error::invalid(
                    "x",
                    "it is an array",
                    "give graphs, as this model takes",
                ));
            }
            _ => {
                return Err(Error::invalid(
                    "x",
                    "it holds graphs",
                    "give an array of values on the model's graph",
                ));
            }
        }
        Ok(prepared)
    }

    fn add_scaled(&self, rows: &[f32], levels: &Levels, out: &mut Vec<f32>) {
        let [shift, scale] = self.scaling.each_ref().map(Values::slice);
        for &node in &levels.order {
            let row = rows[node as usize * shift.len()..].iter().zip(shift.iter().zip(scale));
            out.extend(row.map(|(value, (shift, scale))| (value - shift) * scale));
        }
    }

    pub fn levels(&self, example: usize) -> &Levels {
        &self.levels[example % self.levels.len()]
    }

    /// The rows of some examples, below each other.
    pub fn rows(&self, batch: &[usize]) -> Values {
        if let Some(ready) = self.ready.get(batch[0]).filter(|_| batch.len() == 1) {
            return ready.clone();
        }
        let (mut rows, width) = (Vec::new(), self.scaling[0].slice().len());
        for &example in batch {
            let levels = self.levels(example);
            match self.ready.get(example) {
                Some(ready) => rows.extend(ready.slice()),
                None => self.add_scaled(
                    &self.signals[example * levels.order.len() * width..],
                    levels,
                    &mut rows,
                ),
            }
        }
        let shape = [rows.len() / width, width];
        Values::new(rows, shape)
    }
}
