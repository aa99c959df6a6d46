//! The options of a training run, with their defaults.

use std::f64::consts::PI;
use std::path::PathBuf;

use homolog_core::Result;
use homolog_core::error::require;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Optimizer {
    Adam,
    Sgd,
}

/// How the learning rate changes over a run.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Schedule {
    Constant,
    /// Falls to zero along half a cosine.
    Cosine,
    /// Rises for three tenths of the run, then falls as the cosine does.
    OneCycle,
    /// Falls to a tenth at half of the run, and again at three quarters.
    Step,
}

impl Schedule {
    /// When the share `done` of a run is over.
    pub fn factor(self, done: f64) -> f64 {
        let fall = |share: f64| (1.0 + (PI * share).cos()) / 2.0;
        match self {
            Self::Constant => 1.0,
            Self::Cosine => fall(done),
            Self::OneCycle if done < 0.3 => 1.0 - 0.96 * fall(done / 0.3),
            Self::OneCycle => fall((done - 0.3) / 0.7),
            Self::Step => 0.1f64.powi(i32::from(done >= 0.5) + i32::from(done >= 0.75)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct TrainOptions {
    pub steps: usize,
    pub batch_size: usize,
    pub optimizer: Optimizer,
    pub learning_rate: f64,
    pub schedule: Schedule,
    /// The schedule also ends with the time limit, if that comes before the last step.
    pub paced: bool,
    /// SGD's momentum, and Adam's β₁.
    pub momentum: f64,
    /// Each step shrinks the weights by this times the learning rate.
    pub weight_decay: f64,
    /// The largest norm of all gradients together.
    pub clip: Option<f64>,
    /// Of the order of the examples.
    pub seed: u64,
    pub validate_every: usize,
    /// In seconds.
    pub time_limit: Option<f64>,
    /// Where the run keeps its state. If the file exists, the run resumes from it.
    pub checkpoint: Option<PathBuf>,
    pub checkpoint_every: usize,
}

impl Default for TrainOptions {
    fn default() -> Self {
        Self {
            steps: 400,
            batch_size: 8,
            optimizer: Optimizer::Adam,
            learning_rate: 1e-3,
            schedule: Schedule::Constant,
            paced: false,
            momentum: 0.9,
            weight_decay: 0.0,
            clip: Some(5.0),
            seed: 0,
            validate_every: 50,
            time_limit: None,
            checkpoint: None,
            checkpoint_every: 100,
        }
    }
}

impl TrainOptions {
    pub fn validate(&self) -> Result<()> {
        let counts = [
            ("steps", self.steps),
            ("batch_size", self.batch_size),
            ("validate_every", self.validate_every),
            ("checkpoint_every", self.checkpoint_every),
        ];
        counts
            .into_iter()
            .try_for_each(|(name, count)| require(count > 0, name, count, "one or more"))?;
        require(
            self.learning_rate > 0.0 && self.learning_rate.is_finite(),
            "learning_rate",
            self.learning_rate,
            "a positive number",
        )?;
        require((0.0..1.0).contains(&self.momentum), "momentum", self.momentum, "a share below 1")?;
        require(self.weight_decay >= 0.0, "weight_decay", self.weight_decay, "zero or more")?;
        self.clip.map_or(Ok(()), |clip| require(clip > 0.0, "clip", clip, "a positive number"))
    }

    /// Without the options that do not change the weights.
    pub(super) fn essential(&self) -> Self {
        let Self { validate_every, checkpoint_every, .. } = Self::default();
        Self {
            validate_every,
            time_limit: None,
            checkpoint: None,
            checkpoint_every,
            ..self.clone()
        }
    }
}
