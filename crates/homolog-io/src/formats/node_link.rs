//! Node-link JSON, as NetworkX and D3 have it: a list of `nodes`, and one of `links` or `edges`.

use std::borrow::Cow;
use std::path::Path;

use serde_json::{Map, Value};

use super::described::{Described, EDGE, LIST, NODE};
use super::{GraphFile, cut_short};
use crate::{Error, Result, TableOptions};

fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(text) => text.into(),
        other => other.to_string().into(),
    }
}

fn lists(document: &Value) -> Option<[&Vec<Value>; 2]> {
    Some([
        document.get("nodes")?.as_array()?,
        document.get("links").or(document.get("edges"))?.as_array()?,
    ])
}

/// Whether the text is such a graph, and not a record of a collection.
pub(crate) fn is_node_link(text: &str) -> bool {
    text.contains("\"nodes\"")
        && serde_json::from_str(text).is_ok_and(|document| {
            lists(&document).is_some_and(|[_, edges]| edges.iter().all(Value::is_object))
        })
}

fn add_values(
    graph: &mut Described,
    kind: usize,
    index: usize,
    values: &Map<String, Value>,
    skipped: &[&str],
) {
    for (name, value) in values.iter().filter(|entry| !skipped.contains(&entry.0.as_str())) {
        match value {
            Value::Null | Value::Object(_) => {}
            Value::Array(items) => graph.set(
                kind,
                index,
                name,
                &items.iter().map(text).collect::<Vec<_>>().join(&LIST.to_string()),
                false,
            ),
            other => graph.set(kind, index, name, &text(other), !other.is_number()),
        }
    }
}

/// Also reads one record of a collection.
pub(crate) fn read(path: &Path, content: &str, options: &TableOptions) -> Result<GraphFile> {
    let document: Value = serde_json::from_str(content).map_err(|error| match error.is_eof() {
        true => cut_short(path, Some(error.line()), "it ends within its JSON"),
        false => Error::content(path, None, error, "give one graph as valid JSON"),
    })?;
    let Some([nodes, edges]) =
        lists(&document).filter(|[_, edges]| edges.iter().all(Value::is_object))
    else {
        return Ok(GraphFile {
            parts: crate::graph_of_record(path, 1, content)?.to_parts(),
            remarks: vec!["JSON record".into()],
        });
    };
    let (mut graph, empty) = (Described::new("node-link JSON"), Map::new());
    graph.directed = document["directed"].as_bool();
    // Nodes without ids are referred to by their places, or by their names.
    let ends = || edges.iter().flat_map(|edge| [&edge["source"], &edge["target"]]);
    let by_place = ends().all(Value::is_u64)
        && nodes.iter().all(|node| node.is_object() && node.get("id").is_none_or(Value::is_string))
        && !edges.is_empty()
        && !nodes.is_empty();
    let key = if nodes.iter().any(|node| node.get("id").is_some()) { "id" } else { "name" };
    let by_place = by_place
        && nodes.iter().all(|node| node["id"].as_str().is_none_or(|id| id.parse::<u64>().is_err()));
    graph.naming = by_place.then_some(key);
    for (place, node) in nodes.iter().enumerate() {
        let own = if node.is_object() { node.get(key).filter(|_| !by_place) } else { Some(node) };
        let id = own.map_or_else(|| place.to_string().into(), text);
        if graph.ids.intern(&id) != place {
            return Err(Error::content(
                path,
                None,
                format!("two nodes are named {id:?}"),
                "give each its own id",
            ));
        }
        add_values(
            &mut graph,
            NODE,
            place,
            node.as_object().unwrap_or(&empty),
            &[key][..usize::from(!by_place)],
        );
    }
    for (place, edge) in edges.iter().enumerate() {
        let lacking = || {
            Error::content(
                path,
                None,
                format!("edge {place} lacks a source or a target"),
                "give both",
            )
        };
        let [source, target] =
            [edge.get("source").or(edge.get("from")), edge.get("target").or(edge.get("to"))]
                .map(|end| end.map(text).ok_or_else(lacking));
        graph.add_edge([&source?, &target?], None);
        add_values(
            &mut graph,
            EDGE,
            place,
            edge.as_object().unwrap_or(&empty),
            &["source", "target", "from", "to"],
        );
    }
    graph.finish(path, options)
}
