//! Matches many inputs that are in files.

use std::path::{Path, PathBuf};

use homolog_core::many::{ManyMatching, match_many, match_many_costs, match_many_points};
use homolog_kernels::blocks;

use crate::io::{self, CollectionOptions};
use crate::{Control, Graph, MatchOptions};

/// A result, with the names of its inputs and, where they have any, of their items.
pub struct NamedMany {
    pub found: ManyMatching,
    pub inputs: Vec<String>,
    pub items: Vec<Option<Vec<String>>>,
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}

/// The `paths` hold `points`, or graphs and collections. One path alone may also be a `.dd` file on several graphs.
pub fn match_many_files(
    paths: &[PathBuf],
    points: bool,
    reading: &CollectionOptions,
    options: &MatchOptions,
    control: &Control,
) -> io::Result<NamedMany> {
    let control = &control.limited(options.time_limit)?;
    if points {
        let sets = paths
            .iter()
            .map(|path| io::read_points(path, &reading.table))
            .collect::<io::Result<Vec<_>>>()?;
        let found = match_many_points(&sets, options, control)?;
        return Ok(NamedMany {
            found,
            inputs: paths.iter().map(|path| shown(path)).collect(),
            items: sets.into_iter().map(|set| set.names).collect(),
        });
    } else if let [path] = paths
        && !io::is_collection(path)
    {
        let cure = "give several graphs, a collection, or a .dd file";
        let problem = io::read_many_problem(path)?
            .ok_or_else(|| io::Error::content(path, None, "it is the only input", cure))?;
        let (found, count) = (match_many_costs(&problem, options, control)?, problem.sizes.len());
        return Ok(NamedMany {
            found,
            inputs: (0..count).map(|k| k.to_string()).collect(),
            items: vec![None; count],
        });
    }
    let read = |directed: bool| {
        let reading = CollectionOptions { directed, ..reading.clone() };
        blocks::map(paths.iter().collect(), |path| io::read_collection(path, &reading))
            .into_iter()
            .collect::<io::Result<Vec<_>>>()
    };
    // Files that leave their direction open follow one that is directed.
    let mut collections = read(reading.directed)?;
    let directions =
        || collections.iter().flat_map(|collection| &collection.graphs).map(Graph::is_directed);
    if directions().any(|directed| directed) && !directions().all(|directed| directed) {
        collections = read(true)?;
    }
    let (mut inputs, mut graphs) = (Vec::new(), Vec::new());
    for collection in collections {
        let name = |name: String| match (paths.len(), collection.graphs.len()) {
            (1, _) => name,
            (_, 1) => shown(&collection.path),
            _ => format!("{}:{name}", shown(&collection.path)),
        };
        inputs.extend(collection.names.into_iter().map(name));
        graphs.extend(collection.graphs);
    }
    let items = graphs.iter().map(|graph| graph.names().map(Vec::from)).collect();
    Ok(NamedMany { found: match_many(&graphs, options, control)?, inputs, items })
}
