//! The index file: a zip archive of a header, the graphs, the codes and the model.

use std::path::Path;

use homolog_core::edit::EditCosts;
use homolog_kernels::blocks;
use serde::{Deserialize, Serialize};

use super::{Index, Layout, Method};
use crate::io::{Archive, Error, Result};

const FORMAT_VERSION: u64 = 1;
const HEADER: &str = "index.json";
const GRAPHS: &str = "graphs.jsonl";
const CODES: &str = "codes.bin";
const MODEL: &str = "model.safetensors";

#[derive(Deserialize, Serialize)]
struct Header {
    format_version: u64,
    count: usize,
    directed: bool,
    /// One of these two.
    costs: Option<EditCosts>,
    codes: Option<Layout>,
    names: Vec<String>,
}

impl Index {
    /// Writes the file whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut header = Header {
            format_version: FORMAT_VERSION,
            count: self.len(),
            directed: self.directed,
            costs: None,
            codes: None,
            names: self.names.clone(),
        };
        let mut entries = vec![(GRAPHS, self.records.join("\n").into_bytes())];
        match &self.method {
            Method::Edits { costs, .. } => header.costs = Some(costs.clone()),
            Method::Codes(layout, codes) => {
                header.codes = Some(*layout);
                entries.push((CODES, codes.words().flat_map(u32::to_le_bytes).collect()));
            }
        }
        #[cfg(feature = "nn")]
        entries.extend(self.model.as_ref().map(|model| (MODEL, model.to_bytes())));
        entries.insert(0, (HEADER, serde_json::to_vec(&header).expect("it has only text keys")));
        Archive::write(path, &entries)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let mut archive =
            Archive::open(path, ["an index", "copy it again, or build it with homolog index"])?;
        let header = archive.read(HEADER)?.unwrap_or_default();
        let header: serde_json::Value =
            serde_json::from_slice(&header).map_err(|_| archive.damaged("it has no header"))?;
        if let Some(version) =
            header["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION)
        {
            return Err(Error::content(
                path,
                None,
                format!("its format version {version} is newer than {FORMAT_VERSION}"),
                "upgrade homolog",
            ));
        }
        let header: Header =
            serde_json::from_value(header).map_err(|error| archive.damaged(error))?;
        let mut index = match (header.costs, header.codes, archive.read(MODEL)?) {
            (Some(costs), None, None) => {
                Self::by_edit_distance(costs).map_err(Error::rule(path))?
            }
            (None, Some(layout), None) => Self::of_layout(layout),
            #[cfg(feature = "nn")]
            (None, Some(layout), Some(model)) => {
                Self::by_model(crate::nn::gmn::Gmn::from_bytes(path, &model)?, layout.binary)
                    .map_err(Error::rule(path))?
            }
            _ => return Err(archive.damaged("this build cannot search it")),
        };
        let text = String::from_utf8(archive.read(GRAPHS)?.unwrap_or_default())
            .map_err(|error| archive.damaged(error))?;
        (index.records, index.names, index.directed, index.path) =
            (text.lines().map(String::from).collect(), header.names, header.directed, path.into());
        let parsed =
            if matches!(index.method, Method::Edits { .. }) { index.records.len() } else { 0 };
        let graphs = blocks::map((0..parsed).collect(), |at| index.graph(at))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        match &mut index.method {
            Method::Edits { editor, shapes, .. } => {
                shapes.extend(graphs.iter().map(|graph| editor.shape(graph)))
            }
            Method::Codes(_, codes) => codes.extend(
                &archive
                    .read(CODES)?
                    .unwrap_or_default()
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| u32::from_le_bytes(bytes))
                    .collect::<Vec<_>>(),
            ),
        }
        let graph_count = if index.takes_graphs() { header.count } else { 0 };
        match [index.len(), index.records.len(), index.names.len()]
            == [header.count, graph_count, graph_count]
        {
            true => Ok(index),
            false => Err(archive.damaged("its parts differ in length")),
        }
    }
}
