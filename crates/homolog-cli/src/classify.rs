//! ChebNet's verbs.

use std::path::{Path, PathBuf};

use clap::Args;
use homolog::io::{self, Drawing, LabelOptions};
use homolog::nn::chebnet::{ChebNet, ChebNetOptions, Labels, Target, likeliest};
use homolog::nn::train::History;
use homolog::{Control, ExampleFiles, Examples};
use serde_json::json;

use crate::flags::{Common, Reading, assignment, choice};
use crate::training::{Training, changed};
use crate::{Failure, output};

#[derive(Args)]
pub struct Data {
    /// A collection of graphs; signals as .npy, IDX or a table; or with --nodes an edge list
    pub data: PathBuf,
    /// A table of the nodes to classify: a name, then attributes
    #[arg(long, value_name = "FILE")]
    pub nodes: Option<PathBuf>,
    /// The classes as .npy, IDX or a table, if the examples do not hold them
    #[arg(long, value_name = "FILE")]
    pub labels: Option<PathBuf>,
    /// The field or column of classes [default: label; for a GMN, random edits instead of classes]
    #[arg(long, value_name = "FIELD")]
    pub label: Option<String>,
    #[command(flatten)]
    pub reading: Reading,
}

#[derive(Args)]
pub struct TrainChebNet {
    #[command(flatten)]
    data: Data,
    /// The graph that the signals lie on [default for images: their grid]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["nodes", "grid"])]
    graph: Option<PathBuf>,
    /// Each signal is an image of this size
    #[arg(long, value_name = "ROWSxCOLUMNS", value_parser = grid, conflicts_with = "nodes")]
    grid: Option<[usize; 2]>,
    /// signals, nodes or graphs [default: what the files are]
    #[arg(long, value_parser = choice::<Target>)]
    task: Option<Target>,
    /// Passes over the examples [default: the task's own]
    #[arg(long, conflicts_with = "steps")]
    epochs: Option<f64>,
    /// Validate on every Nth example instead of training on it
    #[arg(long, value_name = "N")]
    hold_out: Option<usize>,
    /// An option of the architecture, such as order=10 or channels=16,32; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    /// Draw the learned frequency responses, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot_filters: Option<PathBuf>,
    /// Draw the coarsening of the signals' graph, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot_levels: Option<PathBuf>,
    #[command(flatten)]
    pub training: Training,
}

#[derive(Args)]
pub struct Predict {
    /// A model from `homolog train chebnet`
    model: PathBuf,
    #[command(flatten)]
    data: Data,
}

fn grid(text: &str) -> Result<[usize; 2], &'static str> {
    let sides = text
        .split_once(['x', 'X', '×'])
        .and_then(|(rows, columns)| Some([rows.parse().ok()?, columns.parse().ok()?]));
    sides.ok_or("write it as 28x28")
}

impl Data {
    fn files(&self, common: &Common) -> ExampleFiles<'_> {
        let options = LabelOptions {
            column: self.label.clone(),
            select: self.reading.select.clone(),
            table: common.table_options(),
        };
        ExampleFiles {
            data: &self.data,
            nodes: self.nodes.as_deref(),
            labels: self.labels.as_deref(),
            options,
        }
    }

    fn labels<'a>(&self, examples: &'a Examples) -> io::Result<&'a Labels> {
        let path = self.nodes.as_ref().unwrap_or(&self.data);
        examples.labels.as_ref().ok_or_else(|| {
            io::Error::content(
                path,
                None,
                "it holds no classes",
                "give them with --labels, or name their column with --label",
            )
        })
    }

    fn described(&self, count: usize, task: Target) -> String {
        format!("{}: {count} {}", self.data.display(), json!(task).as_str().unwrap_or_default())
    }
}

impl TrainChebNet {
    pub fn run(
        &self,
        output: &Path,
        common: &Common,
        control: &Control,
    ) -> Result<(usize, History), Failure> {
        for path in self.plot_filters.iter().chain(&self.plot_levels) {
            Drawing::check_path(path).and(io::check_destination(path))?;
        }
        let examples =
            self.data.files(common).for_training(self.task, self.graph.as_deref(), self.grid)?;
        let (inputs, labels) = (examples.inputs(), self.data.labels(&examples)?);
        let architecture =
            ChebNetOptions { seed: self.training.seed, ..ChebNetOptions::usual(examples.task) };
        let mut model =
            ChebNet::new(changed(architecture, &self.set)?, examples.fixed_graph(), control)?;
        if let Some(path) = &self.plot_levels {
            let coarsening =
                model.coarsening().ok_or("--plot-levels needs signals on one graph")?;
            homolog::draw_levels(coarsening, None)?.save(path)?;
        }
        let parts = self.hold_out.map(|n| labels.hold_out(n)).transpose()?;
        let (labels, validation) =
            parts.as_ref().map_or((labels, None), |[kept, held]| (kept, Some((inputs, held))));
        let options = self.training.options(model.training_defaults(
            labels,
            self.epochs,
            self.training.batch_size,
        )?);
        let history = model.fit((inputs, labels), validation, &options, control)?;
        model.save(output)?;
        self.plot_filters.iter().try_for_each(|path| homolog::draw_responses(&model).save(path))?;
        Ok((model.parameters().size(), history))
    }
}

pub fn eval(
    model: &Path,
    data: &Data,
    common: &Common,
    control: &Control,
) -> Result<String, Failure> {
    let model = ChebNet::load(model)?;
    let examples = data.files(common).for_model(model.options())?;
    let labels = data.labels(&examples)?;
    let accuracy = model.accuracy((examples.inputs(), labels), control)?;
    output::table(
        &["measure", "value"],
        [vec![json!("accuracy"), output::short(accuracy as f32)]].into_iter(),
        common,
    )?;
    Ok(format!(
        "{}; accuracy {:.2}%",
        data.described(labels.names.iter().flatten().count(), examples.task),
        100.0 * accuracy
    ))
}

pub fn predict(verb: &Predict, common: &Common, control: &Control) -> Result<String, Failure> {
    let model = ChebNet::load(&verb.model)?;
    let examples = verb.data.files(common).for_model(model.options())?;
    let (found, classes) = (model.probabilities(examples.inputs(), control)?, model.classes());
    let chosen: Vec<_> =
        (0..found.nrows()).filter(|&k| examples.chosen.get(k) != Some(&false)).collect();
    let row = |&k: &usize| {
        let class = likeliest(found.row(k));
        vec![json!(examples.names[k]), json!(classes[class]), output::short(found[(k, class)])]
    };
    output::table(&["name", "label", "confidence"], chosen.iter().map(row), common)?;
    Ok(format!("{} in {} classes", verb.data.described(chosen.len(), examples.task), classes.len()))
}
