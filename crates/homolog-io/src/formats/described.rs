//! Graphs whose files describe each node and edge with named values, as GraphML, GEXF, GML and JSON do.

use std::path::Path;

use homolog_core::{Attribute, GraphParts};

use super::GraphFile;
use crate::names::Names;
use crate::table::{TableOptions, is_category_name};
use crate::{Error, Result};

/// Parts the items of a list within one value.
pub(super) const LIST: char = '\u{1f}';
pub(super) const NODE: usize = 0;
pub(super) const EDGE: usize = 1;

#[derive(Default)]
pub(super) struct Column {
    /// The file says that its values are text, even if they look like numbers.
    pub is_text: bool,
    pub default: Option<String>,
    /// Each item that has a value, and where that ends in the text.
    ends: Vec<(usize, usize)>,
    text: String,
}

impl Column {
    pub fn push(&mut self, item: usize, value: &str) {
        self.text += value;
        self.ends.push((item, self.text.len()));
    }

    /// The value of each of `count` items; the last one given counts.
    fn values(&self, count: usize) -> Vec<Option<&str>> {
        let (mut values, mut start) = (vec![self.default.as_deref(); count], 0);
        for &(item, end) in self.ends.iter().filter(|entry| entry.0 < count) {
            values[item] = Some(&self.text[std::mem::replace(&mut start, end)..end]);
        }
        values
    }

    /// Numbers if every item has equally many, and otherwise a category.
    fn attribute(&self, name: &str, count: usize) -> Attribute {
        let values = self.values(count);
        let width = values.first().map_or(0, |value| value.unwrap_or_default().split(LIST).count());
        let is_even = || {
            values.iter().all(|value| value.is_some_and(|value| value.split(LIST).count() == width))
        };
        let numbers = values.iter().flatten().flat_map(|value| value.split(LIST)).map(number);
        let numbers = (!self.is_text && (width > 1 || !is_category_name(name)) && is_even())
            .then(|| numbers.collect::<Option<Vec<_>>>());
        // Equal numbers are one category, however they are written.
        let text = |value: &str| {
            number(value)
                .filter(|number| !self.is_text && number.abs() < 1e15)
                .map_or_else(|| value.replace(LIST, " "), |number| number.to_string())
        };
        match numbers.flatten() {
            Some(numbers) => Attribute::numeric(name, width, numbers),
            None => Attribute::categorical(
                name,
                values.iter().map(|value| text(value.unwrap_or_default())),
            ),
        }
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

#[derive(Default)]
pub(super) struct Described {
    pub format: &'static str,
    pub ids: Names,
    /// Each edge's ends, and its direction if it states its own.
    pub edges: Vec<([usize; 2], Option<bool>)>,
    pub directed: Option<bool>,
    /// Of nodes and of edges.
    names: [Names; 2],
    pub columns: [Vec<Column>; 2],
    /// The node attribute that names the nodes, if it tells them all apart.
    pub naming: Option<&'static str>,
}

impl Described {
    pub fn new(format: &'static str) -> Self {
        Self { format, ..Self::default() }
    }

    /// The index of a column, which is added if it is new.
    pub fn column(&mut self, kind: usize, name: &str) -> usize {
        let index = self.names[kind].intern(&name.to_lowercase());
        self.columns[kind].resize_with(self.names[kind].len(), Column::default);
        index
    }

    pub fn set(&mut self, kind: usize, item: usize, name: &str, value: &str, is_text: bool) {
        let index = self.column(kind, name);
        self.columns[kind][index].is_text |= is_text;
        self.columns[kind][index].push(item, value);
    }

    pub fn add_edge(&mut self, ends: [&str; 2], directed: Option<bool>) -> usize {
        self.edges.push((ends.map(|id| self.ids.intern(id)), directed));
        self.edges.len() - 1
    }

    pub fn finish(self, path: &Path, options: &TableOptions) -> Result<GraphFile> {
        let (counts, mut remarks) =
            ([self.ids.len(), self.edges.len()], vec![self.format.to_owned()]);
        let cells: f64 =
            (0..2).map(|kind| counts[kind] as f64 * self.columns[kind].len() as f64).sum();
        if cells
            > 1e7
                + 1e3
                    * self.columns.iter().flatten().map(|column| column.ends.len()).sum::<usize>()
                        as f64
        {
            return Err(Error::content(
                path,
                None,
                "it has a great many attributes that nearly nothing has",
                "export it with fewer",
            ));
        }
        homolog_core::memory::reserve(16.0 * cells, || "its attributes".into())
            .map_err(Error::rule(path))?;
        let is_used = |kind: usize, index: usize| {
            let column = &self.columns[kind][index];
            counts[kind] > 0
                && (!column.ends.is_empty() || column.default.is_some())
                && !options
                    .ignore
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(self.names[kind].get(index)))
        };
        let mut columns = [NODE, EDGE].map(|kind| {
            (0..self.columns[kind].len()).filter(|&index| is_used(kind, index)).collect::<Vec<_>>()
        });
        let mut take = |kind: usize, name: &str| {
            columns[kind]
                .iter()
                .position(|&index| self.names[kind].get(index).eq_ignore_ascii_case(name))
                .map(|at| &self.columns[kind][columns[kind].remove(at)])
        };

        let chosen = options.column_for("weight");
        let mut weight = take(EDGE, chosen.unwrap_or("weight"));
        if let Some(name) = chosen.filter(|_| weight.is_none()) {
            return Err(Error::content(
                path,
                None,
                format!("its edges have no attribute {name:?}"),
                "check the name",
            ));
        } else if weight.is_none()
            && self.names[EDGE].find("value").is_some_and(|index| {
                self.columns[EDGE][index]
                    .values(counts[EDGE])
                    .into_iter()
                    .flatten()
                    .all(|value| number(value).is_some())
            })
        {
            weight = take(EDGE, "value").inspect(|_| remarks.push("weights from \"value\"".into()));
        }
        let parse = |(edge, value): (usize, Option<&str>)| {
            let [u, v] = self.edges[edge].0.map(|end| self.ids.get(end));
            value.map_or(Some(1.0), number).ok_or_else(|| {
                Error::content(
                    path,
                    None,
                    format!("edge {u}, {v} has the weight {:?}", value.unwrap_or_default()),
                    "give a finite number",
                )
            })
        };
        let weights = weight
            .map(|column| {
                column
                    .values(counts[EDGE])
                    .into_iter()
                    .enumerate()
                    .map(parse)
                    .collect::<Result<Vec<_>>>()
            })
            .transpose()?;
        // A label that only repeats the id says nothing.
        let labels = self.names[NODE]
            .find("label")
            .map(|index| self.columns[NODE][index].values(counts[NODE]));
        let is_echo = labels.as_ref().is_some_and(|labels| {
            labels.iter().enumerate().all(|(node, label)| *label == Some(self.ids.get(node)))
        });
        let names = self.naming.and_then(|name| {
            self.columns[NODE][self.names[NODE].find(name)?]
                .values(counts[NODE])
                .into_iter()
                .map(|name| name.map(String::from))
                .collect::<Option<Vec<_>>>()
        });
        let names = names.filter(|names| Names::new(names).is_distinct());
        [self.naming.filter(|_| names.is_some()), is_echo.then_some("label")]
            .into_iter()
            .flatten()
            .for_each(|name| _ = take(NODE, name));
        // NetworkX writes each edge's id or key among its attributes.
        ["id", "key", "networkx_key"].into_iter().for_each(|name| _ = take(EDGE, name));

        let directions = || self.edges.iter().map(|edge| edge.1.or(self.directed));
        let directed = if directions().any(|own| own == Some(true)) {
            Some(true)
        } else {
            directions().next().unwrap_or(self.directed)
        };
        // In a graph of both kinds, an undirected edge is an arc each way.
        let returns = directions().enumerate().filter(|&(edge, own)| {
            directed == Some(true)
                && own == Some(false)
                && self.edges[edge].0[0] != self.edges[edge].0[1]
        });
        let order: Vec<usize> = (0..counts[EDGE]).chain(returns.map(|entry| entry.0)).collect();
        let ends = |(place, &edge): (usize, &usize)| {
            if place < counts[EDGE] {
                self.edges[edge].0
            } else {
                [1, 0].map(|end| self.edges[edge].0[end])
            }
        };
        let [node_attributes, edge_attributes] = [NODE, EDGE].map(|kind| {
            columns[kind]
                .iter()
                .map(|&index| {
                    self.columns[kind][index].attribute(self.names[kind].get(index), counts[kind])
                })
                .collect::<Vec<_>>()
        });
        let parts = GraphParts {
            node_count: counts[NODE],
            edges: order.iter().enumerate().map(ends).collect(),
            directed,
            weights: weights.map(|weights| order.iter().map(|&edge| weights[edge]).collect()),
            edge_attributes: edge_attributes
                .iter()
                .map(|attribute| attribute.select(order.iter().copied()))
                .collect(),
            names: Some(names.unwrap_or_else(|| self.ids.into_vec())),
            node_attributes,
        };
        Ok(GraphFile { parts, remarks })
    }
}
