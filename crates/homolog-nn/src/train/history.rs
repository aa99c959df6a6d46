//! What happened at each step, as a table or a picture.

use std::path::Path;

use homolog_core::Status;
use homolog_io::Drawing;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Record {
    /// On the step's batch, before its update.
    pub loss: f64,
    pub learning_rate: f64,
    /// After the update, where it was measured.
    pub validation: Option<f64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct History {
    pub records: Vec<Record>,
    /// How many of the steps came from a checkpoint.
    pub resumed_at: usize,
    /// `IterationLimit` once all steps are done, else `TimeLimit`.
    pub status: Status,
}

fn is_csv(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("csv"))
}

impl History {
    /// Refuses a path that [`Self::save`] could not write.
    pub fn check_path(path: &Path) -> Result<()> {
        homolog_io::check_destination(path)?;
        let unknown = |_| {
            Error::content(path, None, "its ending names no format", "end it in .csv, .png or .svg")
        };
        if is_csv(path) { Ok(()) } else { Drawing::check_path(path).map_err(unknown) }
    }

    /// Writes the curve as `.csv`, `.png` or `.svg`.
    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_path(path)?;
        let steps = || (1u32..).zip(&self.records);
        if is_csv(path) {
            let line = |(step, record): (u32, &Record)| {
                let validation = record.validation.map_or(String::new(), |score| score.to_string());
                format!(
                    "{step},{},{},{validation}\n",
                    record.loss as f32, record.learning_rate as f32
                )
            };
            let table: String = ["step,loss,learning_rate,validation\n".into()]
                .into_iter()
                .chain(steps().map(line))
                .collect();
            return homolog_io::write_atomically(path, table.as_bytes());
        }
        let series = |value: fn(&Record) -> Option<f64>| {
            steps()
                .filter_map(|(step, record)| Some([step.into(), value(record)?]))
                .collect::<Vec<_>>()
        };
        let mut all = vec![
            ("loss", series(|record| Some(record.loss))),
            ("validation score", series(|record| record.validation)),
        ];
        all.retain(|(_, points)| !points.is_empty());
        Drawing::curves(&all).save(path)
    }
}
