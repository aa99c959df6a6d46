//! The verb that trains a model.

use std::path::{Path, PathBuf};

use clap::{Arg, Args, Subcommand};
use homolog::Control;
use homolog::nn::chebnet::ChebNet;
use homolog::nn::cie::{CieOptions, EdgeInput, Layer};
use homolog::nn::gmn::{Gmn, GmnOptions};
use homolog::nn::superglue::{SuperGlue, SuperGlueOptions};
use homolog::nn::train::{History, TrainOptions};
use homolog::vision::{DEFAULT_BACKBONE, Extractor};

use crate::Failure;
use crate::classify::TrainChebNet;
use crate::collections;
use crate::flags::{Common, Reading, assignment, choice};
use crate::training::{Training, changed, name_of};

#[derive(Subcommand)]
pub enum Train {
    /// Learn to match the landmarks of annotated images (CIE-H)
    #[command(
        after_help = "Example:\n  homolog train cie keypoints.json -o model.safetensors --hold-out 5 --curve loss.png"
    )]
    Cie(TrainCie),
    /// Learn to match keypoints from warps of plain photographs
    #[command(name = "superglue", mut_args(with_defaults(SuperGlue::training_defaults())))]
    #[command(
        after_help = "Example:\n  homolog train superglue photos -o model.safetensors --hold-out 10"
    )]
    SuperGlue(TrainSuperGlue),
    /// Learn how alike graphs are (Graph Matching Networks)
    #[command(mut_args(with_defaults(Gmn::usual_training())))]
    #[command(
        after_help = "Example:\n  homolog train gmn functions.jsonl -o model.safetensors --label function --directed --no-cross-attention --time-limit 180"
    )]
    Gmn(TrainGmn),
    /// Learn to classify signals on a graph, nodes, or whole graphs
    #[command(name = "chebnet", mut_args(with_defaults(ChebNet::usual_training())))]
    #[command(
        after_help = "Examples:\n  homolog train chebnet images.npy --labels classes.npy -o model.safetensors\n  homolog train chebnet edges.csv --nodes nodes.csv --where split=train -o model.safetensors\n  homolog train chebnet MUTAG --hold-out 10 -o model.safetensors"
    )]
    ChebNet(TrainChebNet),
}

/// Gives the training options a model's own defaults.
fn with_defaults(defaults: TrainOptions) -> impl Fn(Arg) -> Arg {
    let defaults = serde_json::json!(defaults);
    move |argument| match &defaults[argument.get_id().as_str()] {
        _ if argument.get_default_values().is_empty() => argument,
        serde_json::Value::Null => argument,
        value => argument.default_value(value.to_string().replace('"', "").replace('_', "-")),
    }
}

#[derive(Args)]
pub struct TrainGmn {
    /// JSON Lines or SDF, gzipped or not; a TU folder; or a folder of graph files
    collection: PathBuf,
    /// Graphs with equal values in this field are similar [default: learn from random edits]
    #[arg(long, value_name = "FIELD")]
    label: Option<String>,
    /// A collection on which the AUC is measured now and then
    #[arg(long, value_name = "COLLECTION")]
    validation: Option<PathBuf>,
    /// Train the embedding model, which `homolog index` needs, instead of the matching model
    #[arg(long, visible_alias = "embedding")]
    no_cross_attention: bool,
    /// An option of the architecture, such as width=64 or loss=margin_triplet; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    training: Training,
}

#[derive(Args)]
pub struct TrainSuperGlue {
    /// A folder of JPEG, PNG, WebP or TIFF files, which may lie in folders below it
    photos: PathBuf,
    /// Validate on every Nth photograph instead of training on it
    #[arg(long, value_name = "N")]
    hold_out: Option<usize>,
    /// sift, or the path of SuperPoint's weights
    #[arg(long, default_value = "sift", value_name = "NAME")]
    extractor: PathBuf,
    /// Attention layers, which alternate between self and cross
    #[arg(long, default_value_t = SuperGlueOptions::default().layers)]
    layers: usize,
    /// Attention heads in each layer
    #[arg(long, default_value_t = SuperGlueOptions::default().heads)]
    heads: usize,
    /// Rounds of local geometry after the attention; 0 for the paper's design
    #[arg(long, default_value_t = SuperGlueOptions::default().geometry_blocks)]
    geometry_blocks: usize,
    #[command(flatten)]
    training: Training,
}

#[derive(Args)]
pub struct TrainCie {
    /// A JSON list of {"file", "category", "keypoints"}
    keypoints: PathBuf,
    /// Validate on every Nth image of each category instead of training on it
    #[arg(long, value_name = "N")]
    hold_out: Option<usize>,
    /// The ResNet that describes the points: a hub name or a safetensors file
    #[arg(long, default_value = DEFAULT_BACKBONE)]
    backbone: String,
    /// The number of channels in each layer
    #[arg(long, default_value_t = CieOptions::default().width)]
    width: usize,
    /// cie1, cie2, pca or chebyshev
    #[arg(long, default_value = name_of(CieOptions::default().layer), value_parser = choice::<Layer>)]
    layer: Layer,
    /// attributes (the edge's length) or kernel (how alike its ends look)
    #[arg(long, default_value = name_of(CieOptions::default().edge_input), value_parser = choice::<EdgeInput>)]
    edge_input: EdgeInput,
    /// Train on all pairs of points, and not only on the true and the chosen ones
    #[arg(long)]
    no_hungarian_attention: bool,
    #[command(flatten)]
    training: Training,
}

impl TrainCie {
    /// The number of parameters, and the history.
    fn run(&self, output: &Path, control: &Control) -> Result<(usize, History), Failure> {
        let Self { width, layer, edge_input, .. } = *self;
        let (backbone, hungarian_attention) =
            (Some(self.backbone.clone()), !self.no_hungarian_attention);
        let architecture = CieOptions {
            width,
            layer,
            edge_input,
            hungarian_attention,
            seed: self.training.seed,
            backbone,
            ..Default::default()
        };
        let (model, history) = homolog::train_cie(
            &self.keypoints,
            self.hold_out,
            architecture,
            &self.training.options(TrainOptions::default()),
            control,
        )?;
        model.save(output)?;
        Ok((model.parameters().size(), history))
    }
}

impl TrainSuperGlue {
    fn run(&self, output: &Path, control: &Control) -> Result<(usize, History), Failure> {
        let (Self { layers, heads, geometry_blocks, .. }, extractor) =
            (self, Extractor::named(&self.extractor)?);
        let architecture = SuperGlueOptions {
            layers: *layers,
            heads: *heads,
            geometry_blocks: *geometry_blocks,
            seed: self.training.seed,
            ..Default::default()
        };
        let options = self.training.options(SuperGlue::training_defaults());
        let (model, history) = homolog::train_superglue(
            &self.photos,
            self.hold_out,
            &extractor,
            architecture,
            &options,
            control,
        )?;
        model.save(output)?;
        Ok((model.parameters().size(), history))
    }
}

impl TrainGmn {
    fn run(
        &self,
        output: &Path,
        common: &Common,
        control: &Control,
    ) -> Result<(usize, History), Failure> {
        let (collection, label) =
            (self.reading.read(&self.collection, false, common)?, self.label.as_deref());
        let (cross_attention, directed) =
            (!self.no_cross_attention, collection.graphs.iter().any(homolog::Graph::is_directed));
        let in_features = collection
            .graphs
            .iter()
            .map(|graph| graph.node_features().0)
            .find(|&width| width > 0)
            .unwrap_or(0);
        let architecture = GmnOptions {
            in_features,
            directed,
            seed: self.training.seed,
            ..GmnOptions::usual(cross_attention)
        };
        let mut model = Gmn::new(changed(architecture, &self.set)?)?;
        let held_out = self
            .validation
            .as_ref()
            .map(|path| self.reading.read_whole(path, directed, common))
            .transpose()?;
        let answers = held_out
            .as_ref()
            .map(|held_out| collections::supervision(held_out, label))
            .transpose()?;
        let validation =
            held_out.as_ref().map(|held_out| &held_out.graphs[..]).zip(answers.as_ref());
        let options = self.training.options(model.training_defaults(self.training.time_limit));
        let history = model.fit(
            &collection.graphs,
            &collections::supervision(&collection, label)?,
            validation,
            &options,
            control,
        )?;
        model.save(output)?;
        Ok((model.parameters().size(), history))
    }
}

/// Trains, writes the model to `output`, and returns the summary and the history.
pub fn train(
    verb: &Train,
    output: &Path,
    common: &Common,
    control: &Control,
) -> Result<(String, History), Failure> {
    let (training, score) = match verb {
        Train::Cie(verb) => (&verb.training, "accuracy on held-out images"),
        Train::SuperGlue(verb) => (&verb.training, "F1 on held-out photographs"),
        Train::Gmn(verb) => (&verb.training, "validation AUC"),
        Train::ChebNet(verb) => (&verb.training, "held-out accuracy"),
    };
    training.curve.iter().try_for_each(|path| History::check_path(path))?;
    let (size, history) = match verb {
        Train::Cie(verb) => verb.run(output, control)?,
        Train::SuperGlue(verb) => verb.run(output, control)?,
        Train::Gmn(verb) => verb.run(output, common, control)?,
        Train::ChebNet(verb) => verb.run(output, common, control)?,
    };
    training.curve.iter().try_for_each(|path| history.save(path))?;

    let mut facts = vec![format!(
        "{size} parameters, {}{} steps",
        history.records.len(),
        training.steps.map_or(String::new(), |steps| format!(" of {steps}"))
    )];
    facts.extend(
        (history.status == homolog::Status::TimeLimit).then(|| "ended by the time limit".into()),
    );
    facts.extend(
        (history.resumed_at > 0).then(|| format!("resumed after step {}", history.resumed_at)),
    );
    facts.extend(history.records.last().map(|record| format!("last loss {:.4}", record.loss)));
    let validation = history.records.iter().rev().find_map(|record| record.validation);
    facts.extend(validation.map(|share| format!("{score} {:.1}%", 100.0 * share)));
    Ok((format!("{}: {}", output.display(), facts.join(", ")), history))
}
