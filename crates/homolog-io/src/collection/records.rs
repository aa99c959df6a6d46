//! One graph in each line of JSON.

use std::collections::BTreeMap;
use std::path::Path;

use homolog_core::{Attribute, Graph, GraphParts};
use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::Record;
use crate::{Error, Result};

#[derive(Deserialize, Serialize)]
#[serde(expecting = "an object with edges")]
struct Line {
    #[serde(alias = "num_nodes", alias = "node_count")]
    n: Option<Whole>,
    edges: Vec<[Whole; 2]>,
    directed: Option<bool>,
    #[serde(alias = "node_labels", skip_serializing_if = "Option::is_none")]
    labels: Option<Vec<Value>>,
    #[serde(alias = "node_features", skip_serializing_if = "Option::is_none")]
    features: Option<Vec<Row>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edge_labels: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    edge_features: Option<Vec<Row>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    weights: Option<Vec<f64>>,
    #[serde(flatten)]
    fields: BTreeMap<String, Value>,
}

/// An index or a count, which some programs write as 3.0.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "f64")]
struct Whole(usize);

impl TryFrom<f64> for Whole {
    type Error = String;

    fn try_from(value: f64) -> Result<Self, String> {
        (value as usize as f64 == value)
            .then_some(Self(value as usize))
            .ok_or_else(|| format!("{value} is not a whole number from 0"))
    }
}

/// A number, or a list of them.
#[derive(Serialize)]
struct Row(Vec<f64>);

// An untagged enum would buffer every number, which takes most of the time to read a large file.
impl<'de> Deserialize<'de> for Row {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl<'de> de::Visitor<'de> for Visitor {
            type Value = Row;

            fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str("a number or a list of numbers")
            }

            fn visit_f64<E>(self, value: f64) -> Result<Row, E> {
                Ok(Row(vec![value]))
            }

            fn visit_i64<E>(self, value: i64) -> Result<Row, E> {
                Ok(Row(vec![value as f64]))
            }

            fn visit_u64<E>(self, value: u64) -> Result<Row, E> {
                Ok(Row(vec![value as f64]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, values: A) -> Result<Row, A::Error> {
                Deserialize::deserialize(de::value::SeqAccessDeserializer::new(values)).map(Row)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

/// Equal numbers get the same text, however they are written.
fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other
            .as_f64()
            .filter(|_| other.is_f64())
            .map_or_else(|| other.to_string(), |number| number.to_string()),
    }
}

fn attributes(
    prefix: &str,
    labels: Option<Vec<Value>>,
    rows: Option<Vec<Row>>,
) -> Result<Vec<Attribute>, String> {
    let mut found =
        Vec::from_iter(labels.map(|labels| {
            Attribute::categorical(&format!("{prefix}labels"), labels.iter().map(text))
        }));
    let (rows, name) = (rows.unwrap_or_default(), format!("{prefix}features"));
    let width = rows.first().map_or(0, |row| row.0.len());
    if let Some(k) = rows.iter().position(|row| row.0.len() != width) {
        return Err(format!(
            "{name}[{k}] has {} numbers, but {name}[0] has {width}",
            rows[k].0.len()
        ));
    }
    found.extend((width > 0).then(|| {
        Attribute::numeric(&name, width, rows.into_iter().flat_map(|row| row.0).collect())
    }));
    Ok(found)
}

const CURE: &str = r#"write each graph on one line, as in {"n": 3, "edges": [[0, 1], [1, 2]]}"#;

/// `content` starts on line `number`.
fn decode<T: de::DeserializeOwned>(path: &Path, number: usize, content: &str) -> Result<T> {
    serde_json::from_str(content).map_err(|error| {
        let problem =
            error.to_string().replace(&format!(" line {} column", error.line()), " column");
        Error::content(path, Some(number + error.line().saturating_sub(1)), problem, CURE)
    })
}

fn parse(path: &Path, number: usize, content: &str, directed: bool) -> Result<Record> {
    record(decode(path, number, content)?, &format!("{}, line {number}", path.display()), directed)
}

fn record(line: Line, place: &str, directed: bool) -> Result<Record> {
    let refuse =
        |problem: String| Error::content(place.as_ref(), None, problem, "give rows of one length");
    let edges: Vec<_> = line.edges.into_iter().map(|ends| ends.map(|end| end.0)).collect();
    let listed = [line.labels.as_ref().map(Vec::len), line.features.as_ref().map(Vec::len)]
        .into_iter()
        .flatten();
    let parts = GraphParts {
        node_count: line
            .n
            .map(|count| count.0)
            .or(listed.chain(edges.iter().flatten().map(|end| end.saturating_add(1))).max())
            .unwrap_or(0),
        edges,
        directed: Some(line.directed.unwrap_or(directed)),
        weights: line.weights,
        names: None,
        node_attributes: attributes("", line.labels, line.features).map_err(refuse)?,
        edge_attributes: attributes("edge_", line.edge_labels, line.edge_features)
            .map_err(refuse)?,
    };
    let scalars = line
        .fields
        .into_iter()
        .filter(|field| !(field.1.is_array() || field.1.is_object() || field.1.is_null()));
    let fields: BTreeMap<_, _> = scalars.map(|(name, value)| (name, text(&value))).collect();
    let name = fields.get("name").or(fields.get("id")).cloned();
    Ok(Record { graph: parts.build().map_err(Error::rule(place.as_ref()))?, name, fields })
}

pub(super) fn read(path: &Path, text: &str, directed: bool) -> Result<Vec<Record>> {
    // A list, or a lone object, may be spread over several lines.
    let start = text.trim_start();
    if start.starts_with('[') {
        let listed = |(k, line)| record(line, &format!("{}, graph {k}", path.display()), directed);
        return decode::<Vec<Line>>(path, 1, text)?.into_iter().enumerate().map(listed).collect();
    } else if start.starts_with("{\n") || start.starts_with("{\r") {
        return Ok(vec![parse(path, 1, text, directed)?]);
    }
    let lines: Vec<_> = crate::table::split::content_lines(text).collect();
    let parts = homolog_kernels::blocks::map(lines.chunks(512).collect(), |lines| {
        lines.iter().map(|&(number, line)| parse(path, number, line, directed)).collect::<Vec<_>>()
    });
    parts.into_iter().flatten().collect()
}

/// The graph on line `number` of a file.
pub fn graph_of_record(path: &Path, number: usize, line: &str) -> Result<Graph> {
    parse(path, number, line, false).map(|record| record.graph)
}

/// One line that holds the graph's labels, features and weights, but not its nodes' names.
pub fn record_of_graph(graph: &Graph) -> String {
    let arcs: Vec<_> = graph.arcs().filter(|&(_, u, v)| graph.is_directed() || u <= v).collect();
    let (nodes, edges): (Vec<_>, Vec<_>) =
        ((0..graph.node_count()).collect(), arcs.iter().map(|arc| arc.0).collect());
    let labels = |all: Vec<String>, items: &[usize]| {
        all.iter()
            .any(|label| !label.is_empty())
            .then(|| items.iter().map(|&item| all[item].as_str().into()).collect())
    };
    let rows = |(width, all): (usize, Vec<f64>), items: &[usize]| {
        (width > 0)
            .then(|| items.iter().map(|item| Row(all[item * width..][..width].into())).collect())
    };
    let line = Line {
        n: Some(Whole(nodes.len())),
        edges: arcs.iter().map(|&(_, u, v)| [u, v].map(Whole)).collect(),
        directed: Some(graph.is_directed()),
        labels: labels(graph.node_labels(), &nodes),
        features: rows(graph.node_features(), &nodes),
        edge_labels: labels(graph.arc_labels(), &edges),
        edge_features: rows(graph.arc_features(), &edges),
        weights: graph.is_weighted().then(|| edges.iter().map(|&arc| graph.weight(arc)).collect()),
        fields: BTreeMap::new(),
    };
    serde_json::to_string(&line).expect("it has only text keys")
}
