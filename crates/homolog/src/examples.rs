//! ChebNet's examples, from files.

use std::path::Path;

use ndarray::{Array3, Axis};

use crate::io::{self, CollectionOptions, LabelOptions, Names, TableOptions};
use crate::nn::chebnet::{ChebNetOptions, Inputs, Labels, Target};
use crate::{Graph, GraphParts};

#[derive(Clone, Debug)]
pub struct ExampleFiles<'a> {
    /// Signals, a collection of graphs, or with `nodes` the edges of one graph.
    pub data: &'a Path,
    pub nodes: Option<&'a Path>,
    pub labels: Option<&'a Path>,
    pub options: LabelOptions,
}

pub struct Examples {
    pub task: Target,
    signals: Option<Array3<f32>>,
    /// With signals, the graph that a new model is to keep.
    pub graphs: Vec<Graph>,
    /// Of each signal, node or graph.
    pub names: Vec<String>,
    /// Only the chosen examples have one.
    pub labels: Option<Labels>,
    /// Empty if all are.
    pub chosen: Vec<bool>,
}

fn numbered(count: usize) -> Vec<String> {
    (0..count).map(|k| k.to_string()).collect()
}

/// The graph with its nodes in the order of `count` values, which may have `keys`. A node without edges may be
/// missing from an edge list.
fn aligned(
    parts: GraphParts,
    count: usize,
    keys: Option<&[String]>,
    path: &Path,
) -> io::Result<Graph> {
    let Some(names) = &parts.names else { return parts.build().map_err(io::Error::rule(path)) };
    let by_key = keys
        .map(Names::new)
        .and_then(|keys| names.iter().map(|name| keys.find(name)).collect::<Option<Vec<_>>>());
    let numbers: Option<Vec<usize>> = names.iter().map(|name| name.parse().ok()).collect();
    let by_number = numbers.and_then(|numbers| {
        let first = usize::from(numbers.contains(&count));
        numbers.iter().map(|number| number.checked_sub(first).filter(|&at| at < count)).collect()
    });
    let names = keys.filter(|_| by_key.is_some()).map(Vec::from);
    let places: Vec<usize> = by_key.or(by_number).ok_or_else(|| {
        let cure = format!(
            "head the signals' columns with the nodes' names, or number the nodes from 0 to {}",
            count.saturating_sub(1)
        );
        io::Error::content(
            path,
            None,
            format!("its nodes cannot be matched to the {count} values of a signal"),
            cure,
        )
    })?;
    let edges = parts.edges.iter().map(|ends| ends.map(|end| places[end])).collect();
    GraphParts { node_count: count, edges, names, ..parts }.build().map_err(io::Error::rule(path))
}

impl ExampleFiles<'_> {
    /// For a new model. Signals lie on the `graph`, or on a `grid` of pixels, which images need not be told.
    pub fn for_training(
        &self,
        task: Option<Target>,
        graph: Option<&Path>,
        grid: Option<[usize; 2]>,
    ) -> io::Result<Examples> {
        if self.nodes.is_some() || io::is_collection(self.data) || task == Some(Target::Graphs) {
            return self.graphs(task.unwrap_or(if self.nodes.is_some() {
                Target::Nodes
            } else {
                Target::Graphs
            }));
        }
        let (task, signals) = (task.unwrap_or(Target::Signals), self.signals()?);
        let axis = usize::from(task == Target::Signals || signals.shape.len() > 2)
            .min(signals.shape.len() - 1);
        let graph = match (graph, grid, &signals.shape[..]) {
            (Some(path), ..) => {
                let parts = io::read_graph(path, None, &self.options.table)?.parts;
                let count = signals.shape[axis];
                let is_image = count < parts.node_count && signals.shape.len() > 2;
                aligned(
                    parts,
                    count * if is_image { signals.shape[2] } else { 1 },
                    signals.names[axis].as_deref(),
                    path,
                )?
            }
            (_, Some([rows, columns]), _) | (_, _, &[_, rows, columns, ..]) => {
                Graph::grid([rows, columns])?
            }
            _ => {
                return Err(io::Error::content(
                    self.data,
                    None,
                    "its graph is not known",
                    "give --graph, --grid or --nodes",
                ));
            }
        };
        let examples = self.on_graph(signals, task, graph.node_count(), graph.names())?;
        Ok(Examples { graphs: vec![graph], ..examples })
    }

    /// As a trained model takes them.
    pub fn for_model(&self, model: &ChebNetOptions) -> io::Result<Examples> {
        match model
            .graph
            .as_ref()
            .filter(|_| !model.vocabulary.as_ref().is_some_and(|known| known.attributes))
        {
            Some(graph) => {
                self.on_graph(self.signals()?, model.task, graph.nodes[0], graph.names.as_deref())
            }
            None => self.graphs(model.task),
        }
    }

    fn signals(&self) -> io::Result<io::Signals> {
        io::read_signals(self.data, &self.own_options())
    }

    /// With a file of labels, the named column is that file's.
    fn own_options(&self) -> LabelOptions {
        LabelOptions {
            column: self.options.column.clone().filter(|_| self.labels.is_none()),
            ..self.options.clone()
        }
    }

    fn on_graph(
        &self,
        signals: io::Signals,
        task: Target,
        nodes: usize,
        known: Option<&[String]>,
    ) -> io::Result<Examples> {
        let io::Signals { shape, values, names: [rows, columns], mut classes } = signals;
        let shape = task.signal_shape(&shape, nodes).map_err(io::Error::rule(self.data))?;
        let mut x = Array3::from_shape_vec(shape, values).expect("the sizes are equal");
        let (keys, mut names) = match task {
            Target::Nodes => (
                rows.clone(),
                rows.or(known.filter(|_| shape.0 == 1).map(Vec::from))
                    .unwrap_or_else(|| numbered(shape.0 * nodes)),
            ),
            _ => (columns, rows.unwrap_or_else(|| numbered(shape.0))),
        };
        let shared = keys
            .as_deref()
            .map(Names::new)
            .zip(known)
            .filter(|(keys, known)| known.iter().any(|name| keys.find(name).is_some()));
        if let Some((keys, known)) = shared {
            let missing = |name| {
                io::Error::content(
                    self.data,
                    None,
                    format!("it lacks the node {name:?}"),
                    "give a value for each node of the model's graph",
                )
            };
            let order = known
                .iter()
                .map(|name| keys.find(name).ok_or_else(|| missing(name)))
                .collect::<io::Result<Vec<_>>>()?;
            x = x.select(Axis(1), &order).as_standard_layout().into_owned();
            if task == Target::Nodes {
                names = known.into();
                classes.labels =
                    classes.labels.map(|labels| order.iter().map(|&k| labels[k].clone()).collect());
                classes.chosen =
                    order.iter().filter_map(|&k| classes.chosen.get(k).copied()).collect();
            }
        }
        self.finish(task, Some(x), Vec::new(), names, classes)
    }

    fn graphs(&self, task: Target) -> io::Result<Examples> {
        let LabelOptions { column, select, table } = self.own_options();
        if let Some(nodes) = self.nodes.filter(|_| task == Target::Nodes) {
            let classes = io::read_node_classes(nodes, &self.own_options())?;
            let table =
                TableOptions { ignore: [&table.ignore[..], &classes.columns].concat(), ..table };
            let graph = io::read_graph(self.data, Some(nodes), &table)?
                .parts
                .build()
                .map_err(io::Error::rule(self.data))?;
            let names = graph.names().unwrap_or_default().into();
            return self.finish(task, None, vec![graph], names, classes);
        } else if self.nodes.is_some() || task != Target::Graphs {
            let problem = "it does not suit the model's task";
            return Err(io::Error::content(
                self.data,
                None,
                problem,
                "give edges and --nodes to classify nodes, and a collection for graphs",
            ));
        }
        let collection =
            io::read_collection(self.data, &CollectionOptions { select, table, directed: false })?;
        let field = match column {
            Some(name) => Some(collection.field(&name)?),
            None => collection.field("label").or_else(|_| collection.field("class")).ok(),
        };
        let classes = io::Classes {
            labels: field.map(|field| field.into_iter().map(Some).collect()),
            ..Default::default()
        };
        self.finish(task, None, collection.graphs, collection.names, classes)
    }

    fn finish(
        &self,
        task: Target,
        signals: Option<Array3<f32>>,
        graphs: Vec<Graph>,
        names: Vec<String>,
        classes: io::Classes,
    ) -> io::Result<Examples> {
        let given =
            self.labels.map(|path| io::read_labels(path, &names, &self.options)).transpose()?;
        let labels = given.or(classes.labels).map(|mut labels| {
            labels
                .iter_mut()
                .zip(&classes.chosen)
                .filter(|entry| !entry.1)
                .for_each(|entry| *entry.0 = None);
            Labels::read(labels)
        });
        Ok(Examples { task, signals, graphs, names, labels, chosen: classes.chosen })
    }
}

impl Examples {
    pub fn inputs(&self) -> Inputs<'_> {
        self.signals.as_ref().map_or(Inputs::Graphs(&self.graphs), |x| Inputs::Signals(x.view()))
    }

    /// The graph that a new model is to keep.
    pub fn fixed_graph(&self) -> Option<&Graph> {
        self.graphs.first().filter(|_| self.signals.is_some())
    }
}
