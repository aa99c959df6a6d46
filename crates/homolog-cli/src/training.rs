//! The flags that every model's training takes.

use std::path::PathBuf;

use clap::Args;
use homolog::nn::train::{Optimizer, Schedule, TrainOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::flags::choice;

pub fn name_of(choice: impl Serialize) -> String {
    serde_json::json!(choice).as_str().unwrap_or_default().into()
}

/// An architecture with the options that --set names.
pub fn changed<T: Serialize + DeserializeOwned>(
    architecture: T,
    set: &[(String, String)],
) -> homolog::Result<T> {
    let mut architecture = serde_json::json!(architecture);
    for (name, value) in set {
        let old = &mut architecture[name.replace('-', "_")];
        let text = if old.is_array() {
            format!("[{}]", value.trim_matches(['[', ']']))
        } else {
            value.clone()
        };
        *old = serde_json::from_str(&text).unwrap_or_else(|_| value.replace('-', "_").into());
    }
    serde_json::from_value(architecture)
        .map_err(|error| homolog::Error::invalid("--set", error, "check the names and values"))
}

#[derive(Args)]
#[command(next_help_heading = "Training")]
pub struct Training {
    /// The number of updates [default: the model's own]
    #[arg(long)]
    pub steps: Option<usize>,
    /// Examples in each update [default: the model's own]
    #[arg(long)]
    pub batch_size: Option<usize>,
    /// adam or sgd
    #[arg(long, default_value = name_of(TrainOptions::default().optimizer), value_parser = choice::<Optimizer>)]
    optimizer: Optimizer,
    /// The highest learning rate [default: the model's own]
    #[arg(long)]
    learning_rate: Option<f64>,
    /// constant, cosine, one-cycle or step
    #[arg(long, default_value = name_of(TrainOptions::default().schedule), value_parser = choice::<Schedule>)]
    schedule: Schedule,
    /// Each step shrinks the weights by this times the learning rate [default: the model's own]
    #[arg(long)]
    weight_decay: Option<f64>,
    /// The largest norm of the gradient, or inf
    #[arg(long, default_value_t = TrainOptions::default().clip.unwrap_or(f64::INFINITY))]
    clip: f64,
    /// The seed of the first weights and of the order of the examples
    #[arg(long, default_value_t)]
    pub seed: u64,
    /// Stop after this many seconds of training
    #[arg(long, value_name = "SECONDS")]
    pub time_limit: Option<f64>,
    /// Keep the run's state here, and resume from it if it exists
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Steps between checkpoints
    #[arg(long, value_name = "STEPS", default_value_t = TrainOptions::default().checkpoint_every)]
    checkpoint_every: usize,
    /// Write the loss curve as .csv, .png or .svg; may be repeated
    #[arg(long, value_name = "FILE", visible_alias = "plot")]
    pub curve: Vec<PathBuf>,
}

impl Training {
    pub fn options(&self, defaults: TrainOptions) -> TrainOptions {
        let Self {
            steps,
            batch_size,
            optimizer,
            learning_rate,
            schedule,
            weight_decay,
            seed,
            time_limit,
            checkpoint_every,
            ..
        } = *self;
        let (clip, checkpoint) =
            (Some(self.clip).filter(|&clip| clip != f64::INFINITY), self.checkpoint.clone());
        TrainOptions {
            steps: steps.unwrap_or(defaults.steps),
            batch_size: batch_size.unwrap_or(defaults.batch_size),
            optimizer,
            learning_rate: learning_rate.unwrap_or(defaults.learning_rate),
            schedule,
            weight_decay: weight_decay.unwrap_or(defaults.weight_decay),
            clip,
            seed,
            time_limit,
            checkpoint,
            checkpoint_every,
            ..defaults
        }
    }
}
