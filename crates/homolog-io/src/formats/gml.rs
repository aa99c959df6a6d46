//! GML: keys, each with a number, a string or a list in brackets.

use std::borrow::Cow;
use std::path::Path;

use super::described::{Described, EDGE, LIST, NODE};
use super::{MOST_DEPTH, cut_short, line_at};
use crate::{Error, Result};

/// A word, a bracket or a string with its quotes, and where it starts.
fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start();
        while rest.starts_with('#') {
            rest = rest[rest.find(['\n', '\r'])?..].trim_start();
        }
        let length = match rest.as_bytes().first()? {
            b'[' | b']' => Some(1),
            b'"' => rest[1..].find('"').map(|end| end + 2),
            _ => {
                rest.bytes().position(|byte| byte.is_ascii_whitespace() || b"[]\"".contains(&byte))
            }
        };
        let (start, (token, after)) =
            (text.len() - rest.len(), rest.split_at(length.unwrap_or(rest.len())));
        rest = after;
        Some((start, token))
    })
}

pub(super) fn is_gml(text: &str) -> bool {
    let words: Vec<_> = tokens(text).take(8).map(|token| token.1).collect();
    words.chunks(2).any(|pair| pair == ["graph", "["])
}

/// A node's or an edge's values, each with whether it was in quotes. A key that is repeated makes a list.
fn add(
    graph: &mut Described,
    kind: usize,
    values: &mut Vec<(&str, Cow<str>, bool)>,
) -> Result<(), &'static str> {
    let mut take = |key: &str| {
        values
            .iter()
            .position(|value| value.0.eq_ignore_ascii_case(key))
            .map(|at| values.remove(at).1)
    };
    let index = match kind {
        NODE => graph.ids.intern(&take("id").ok_or("this node has no id")?),
        _ => graph.add_edge(
            [
                &take("source").ok_or("this edge has no source")?,
                &take("target").ok_or("this edge has no target")?,
            ],
            None,
        ),
    };
    values.retain(|value| value.1 != "_networkx_list_start");
    for list in values.chunk_by(|a, b| a.0 == b.0) {
        let joined = list.iter().map(|value| &*value.1).collect::<Vec<_>>().join(&LIST.to_string());
        graph.set(kind, index, list[0].0, &joined, list[0].2);
    }
    values.clear();
    Ok(())
}

pub(super) fn read(path: &Path, text: &str) -> Result<Described> {
    let (mut graph, mut tokens) = (Described::new("GML"), tokens(text));
    let (mut lists, mut values) = (Vec::<&str>::new(), Vec::new());
    let mut lists_nodes = false;
    graph.naming = Some("label");
    while let Some((at, key)) = tokens.next() {
        let refuse = |problem: &str| {
            Error::content(
                path,
                line_at(text, at),
                problem,
                "correct it, or export the graph again",
            )
        };
        let kind = if let ["graph", item] = lists[..] {
            ["node", "edge"].iter().position(|&own| own == item)
        } else {
            None
        };
        lists_nodes |= kind == Some(0);
        if key == "]" {
            lists.pop().ok_or_else(|| refuse("this bracket closes nothing"))?;
            kind.map_or(Ok(()), |kind| add(&mut graph, [NODE, EDGE][kind], &mut values))
                .map_err(refuse)?;
            continue;
        } else if !key.starts_with(|first: char| first.is_alphabetic() || first == '_') {
            return Err(refuse(&format!(
                "{:?} stands where a key should",
                key.chars().take(40).collect::<String>()
            )));
        }
        let value = tokens
            .next()
            .ok_or_else(|| cut_short(path, line_at(text, at), "its last key has no value"))?
            .1;
        match (value, &lists[..]) {
            ("]", _) => return Err(refuse("this key has no value")),
            ("[", _) if lists.len() >= MOST_DEPTH => {
                return Err(refuse(&format!("lists are nested over {MOST_DEPTH} deep")));
            }
            ("[", []) if key == "graph" && graph.directed.replace(false).is_some() => {
                return Err(refuse("a second graph starts here, where one is expected"));
            }
            ("[", _) => lists.push(key),
            (_, ["graph"]) if key == "directed" => {
                graph.directed = Some(value.trim_matches('"') != "0")
            }
            _ if kind.is_some() => {
                let quoted =
                    value.strip_prefix('"').map(|rest| rest.strip_suffix('"').unwrap_or(rest));
                let plain = quoted.map_or(value.into(), |text| {
                    quick_xml::escape::unescape(text).unwrap_or(text.into())
                });
                values.push((key, plain, quoted.is_some()));
            }
            _ => {}
        }
    }
    // Some aligners write bare edges, without nodes or a last bracket. Such a file is as whole as any edge list.
    let ends_with_an_edge = text.ends_with('\n') && text.trim_end().ends_with(']');
    if lists == ["graph"] && !lists_nodes && ends_with_an_edge && !graph.edges.is_empty() {
        graph.format = "GML without nodes or a last bracket";
        return Ok(graph);
    }
    match (lists.last(), graph.directed) {
        (Some(list), _) => {
            Err(cut_short(path, line_at(text, text.len()), &format!("its {list} is never closed")))
        }
        (_, None) => {
            Err(Error::content(path, None, "it holds no graph", "start it with \"graph [\""))
        }
        _ => Ok(graph),
    }
}
