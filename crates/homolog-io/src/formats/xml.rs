//! GraphML and GEXF. No entity is expanded beyond XML's own five, and nothing outside the file is read.

use std::borrow::Cow;
use std::path::Path;

use foldhash::HashMap;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

use super::described::{Described, EDGE, NODE};
use super::{MOST_DEPTH, cut_short, line_at};
use crate::{Error, Result};

/// What an open element is to the reader.
#[derive(Clone, Copy, PartialEq)]
enum Open {
    Item {
        kind: usize,
        index: usize,
    },
    /// The declaration of an attribute, with its column for nodes and for edges.
    Key([Option<usize>; 2]),
    /// Its text is an item's value, or the default.
    Value {
        kind: usize,
        column: usize,
        index: usize,
    },
    Default([Option<usize>; 2]),
    /// Drawing instructions and the like.
    Skipped,
    Other,
}

#[derive(Default)]
struct Parser {
    graph: Described,
    /// For nodes and for edges, each attribute's column by its id.
    keys: [HashMap<String, usize>; 2],
    stack: Vec<Open>,
    text: String,
    /// Which of the two GEXF is declaring attributes for.
    class: usize,
    graphs: usize,
}

type Fault = String;

/// The values of the attributes with these `names`.
fn values<'a, const N: usize>(
    element: &'a BytesStart,
    names: [&str; N],
) -> Result<[Option<Cow<'a, str>>; N], Fault> {
    let mut found = [const { None }; N];
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute.map_err(|error| error.to_string())?;
        if let Some(at) = names.iter().position(|&name| name == attribute.key.as_ref()) {
            found[at] = Some(
                attribute
                    .normalized_value(quick_xml::XmlVersion::Implicit1_0)
                    .map_err(|error| error.to_string())?,
            );
        }
    }
    Ok(found)
}

impl Parser {
    fn declare(
        &mut self,
        kinds: &[usize],
        id: &str,
        name: &str,
        kind_of_value: Option<&str>,
    ) -> Open {
        let mut columns = [None; 2];
        for &kind in kinds {
            let column = self.graph.column(kind, name);
            self.graph.columns[kind][column].is_text |= !matches!(
                kind_of_value,
                Some("int" | "integer" | "long" | "short" | "float" | "double")
            );
            self.keys[kind].insert(id.into(), column);
            columns[kind] = Some(column);
        }
        Open::Key(columns)
    }

    fn open(&mut self, element: &BytesStart) -> Result<Open, Fault> {
        let item = self.stack.iter().rev().find_map(|open| {
            if let &Open::Item { kind, index } = open { Some((kind, index)) } else { None }
        });
        let (name, is_gexf) = (element.local_name(), self.graph.format == "GEXF");
        Ok(match (self.stack.last().copied(), name.as_ref()) {
            (None, root @ ("graphml" | "gexf")) if self.graph.format.is_empty() => {
                self.graph.format = if root == "gexf" { "GEXF" } else { "GraphML" };
                Open::Other
            }
            (None, root) => {
                return Err(format!("<{root}> is not the one root of a GraphML or GEXF file"));
            }
            (Some(Open::Skipped | Open::Value { .. }), _) => Open::Skipped,
            (_, "graph") if item.is_none() => {
                let [first, second] = values(element, ["edgedefault", "defaultedgetype"])?;
                (self.graph.directed, self.graphs) =
                    (Some(first.or(second).as_deref() == Some("directed")), self.graphs + 1);
                if self.graphs > 1 {
                    return Err("a second graph starts here, where one is expected".into());
                }
                Open::Other
            }
            (_, "hyperedge") => return Err("hyperedges are not supported".into()),
            (_, "node") => {
                let [id, label] = values(element, ["id", "label"])?;
                let index = self.graph.ids.intern(&id.ok_or("a node has no id")?);
                label.inspect(|label| self.graph.set(NODE, index, "label", label, true));
                Open::Item { kind: NODE, index }
            }
            (_, "edge") => {
                let [source, target, directed, kind, weight, label] =
                    values(element, ["source", "target", "directed", "type", "weight", "label"])?;
                let directed = directed
                    .or(kind.filter(|_| is_gexf))
                    .map(|word| ["true", "1", "directed"].contains(&&*word));
                let index = self.graph.add_edge(
                    [
                        &source.ok_or("an edge has no source")?,
                        &target.ok_or("an edge has no target")?,
                    ],
                    directed,
                );
                weight.inspect(|weight| self.graph.set(EDGE, index, "weight", weight, false));
                label.inspect(|label| self.graph.set(EDGE, index, "label", label, true));
                Open::Item { kind: EDGE, index }
            }
            (_, "key") => {
                match values(element, ["id", "attr.name", "attr.type", "for", "yfiles.type"])? {
                    [Some(id), name, kind, owner, None] => {
                        let kinds: &[usize] = match owner.as_deref() {
                            Some("node") => &[NODE],
                            Some("edge") => &[EDGE],
                            Some("all") | None => &[NODE, EDGE],
                            _ => &[],
                        };
                        self.declare(kinds, &id, name.as_ref().unwrap_or(&id), kind.as_deref())
                    }
                    _ => Open::Skipped,
                }
            }
            (_, "attributes") => {
                self.class = if values(element, ["class"])?[0].as_deref() == Some("edge") {
                    EDGE
                } else {
                    NODE
                };
                Open::Other
            }
            (_, "attribute") => match values(element, ["id", "title", "type"])? {
                [Some(id), title, kind] => {
                    self.declare(&[self.class], &id, title.as_ref().unwrap_or(&id), kind.as_deref())
                }
                _ => return Err("an attribute has no id".into()),
            },
            (Some(Open::Key(columns)), "default") => Open::Default(columns),
            (parent, tag @ ("data" | "attvalue")) => {
                let Some((kind, index)) =
                    item.filter(|_| tag == "attvalue" || matches!(parent, Some(Open::Item { .. })))
                else {
                    return Ok(Open::Skipped);
                };
                let [key, owner, id, value] = values(element, ["key", "for", "id", "value"])?;
                let key = key.or(owner).or(id).ok_or("a value has no key")?;
                // A key that was never declared still names its values.
                let column = self.keys[kind]
                    .get(&*key)
                    .copied()
                    .unwrap_or_else(|| self.graph.column(kind, &key));
                value.inspect(|value| self.graph.columns[kind][column].push(index, value));
                if tag == "data" { Open::Value { kind, column, index } } else { Open::Skipped }
            }
            _ => Open::Other,
        })
    }

    fn close(&mut self, open: Open) {
        match open {
            Open::Value { kind, column, index } if !self.text.trim().is_empty() => {
                self.graph.columns[kind][column].push(index, self.text.trim())
            }
            Open::Default(columns) => {
                (0..2).filter_map(|kind| Some((kind, columns[kind]?))).for_each(|(kind, column)| {
                    self.graph.columns[kind][column].default = Some(self.text.trim().into())
                })
            }
            _ => {}
        }
        self.text.clear();
    }

    /// Says whether the file goes on.
    fn take(&mut self, event: Event) -> Result<bool, Fault> {
        let wants_text = matches!(self.stack.last(), Some(Open::Value { .. } | Open::Default(_)));
        match event {
            Event::Start(_) if self.stack.len() >= MOST_DEPTH => {
                return Err(format!("elements are nested over {MOST_DEPTH} deep"));
            }
            Event::Start(element) => self.open(&element).map(|open| self.stack.push(open))?,
            Event::Empty(element) => self.open(&element).map(|open| self.close(open))?,
            Event::End(_) => self.stack.pop().into_iter().for_each(|open| self.close(open)),
            Event::Text(text) if wants_text => self.text += &text,
            Event::CData(text) if wants_text => self.text += &text,
            Event::GeneralRef(name) if wants_text => {
                self.text +=
                    &unescape(&format!("&{};", &*name)).map_err(|error| error.to_string())?
            }
            Event::DocType(text) if text.contains("<!ENTITY") => {
                return Err("it defines entities, which are not expanded".into());
            }
            Event::Eof => return Ok(false),
            _ => {}
        }
        Ok(true)
    }
}

pub(super) fn read(path: &Path, text: &str) -> Result<Described> {
    let (mut reader, mut parser) = (Reader::from_str(text), Parser::default());
    loop {
        let (event, line) =
            (reader.read_event(), || line_at(text, reader.buffer_position() as usize));
        match event
            .map_err(|error| (error.to_string(), true))
            .and_then(|event| parser.take(event).map_err(|fault| (fault, false)))
        {
            Ok(true) => {}
            Ok(false) if parser.stack.is_empty() && parser.graphs == 1 => return Ok(parser.graph),
            Ok(false) if parser.stack.is_empty() => {
                return Err(Error::content(
                    path,
                    None,
                    "it holds no graph",
                    "give a GraphML or GEXF file",
                ));
            }
            Ok(false) => return Err(cut_short(path, line(), "it ends without its closing tags")),
            Err((fault, true))
                if !["graphml>", "gexf>"].iter().any(|end| text.trim_end().ends_with(end)) =>
            {
                return Err(cut_short(path, line(), &fault));
            }
            Err((fault, _)) => {
                return Err(Error::content(
                    path,
                    line(),
                    fault,
                    "correct it, or export the graph again",
                ));
            }
        }
    }
}
