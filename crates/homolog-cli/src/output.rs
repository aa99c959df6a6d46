//! Writes an answer as CSV or JSON, and sums it up in one line.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::sync::{Mutex, PoisonError};

use homolog::vision::{Geometry, Matrix3};
use homolog::{Report, Transform, io};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::Value;

use crate::Failure;
use crate::answer::{Answer, Positions};
use crate::flags::Common;

/// The summary counts the pairs that are at least this sure.
const CONFIDENT: f64 = 0.9;

#[derive(Serialize)]
struct Json<'a> {
    pairs: Vec<JsonPair<'a>>,
    #[serde(flatten)]
    report: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    transform: Option<&'a Transform>,
    #[serde(flatten)]
    model: BTreeMap<Geometry, Matrix3>,
    #[serde(skip_serializing_if = "Option::is_none")]
    accuracy: Option<f64>,
    inputs: &'a [String],
}

#[derive(Serialize)]
struct JsonPair<'a> {
    left: &'a str,
    right: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    confidence: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    left_point: Option<[f32; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    right_point: Option<[f32; 2]>,
}

/// Clears the progress bar that is on the screen, and notes the `next` one.
pub fn show(next: Option<ProgressBar>) {
    static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let shown = std::mem::replace(&mut *BAR.lock().unwrap_or_else(PoisonError::into_inner), next);
    shown.inspect(ProgressBar::finish_and_clear);
}

/// Writes to standard output. A reader that has left is no failure.
pub fn print(content: &[u8]) -> Result<(), Failure> {
    show(None);
    match std::io::stdout().write_all(content).and_then(|()| std::io::stdout().flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(format!("standard output: {error}").into())
        }
        _ => Ok(()),
    }
}

/// Writes to the file that -o names, or else to standard output.
pub fn write(content: &[u8], common: &Common) -> Result<(), Failure> {
    common
        .output
        .as_ref()
        .map_or_else(|| print(content), |path| Ok(io::write_atomically(path, content)?))
}

/// A number with no more digits than an `f32` has.
pub fn short(value: f32) -> Value {
    value.to_string().parse::<f64>().unwrap_or_default().into()
}

/// Writes rows as CSV, or as a JSON list of objects.
pub fn table(
    header: &[&str],
    rows: impl Iterator<Item = Vec<Value>>,
    common: &Common,
) -> Result<(), Failure> {
    if common.json {
        let objects: Value =
            rows.map(|row| header.iter().copied().zip(row).collect::<Value>()).collect();
        return write(format!("{objects:#}\n").as_bytes(), common);
    }
    let text = |cell: Value| {
        cell.as_str()
            .map(String::from)
            .or(cell.as_f64().map(|number| number.to_string()))
            .unwrap_or_default()
    };
    let mut guarded = 0;
    let rows = rows.map(|row| {
        row.into_iter()
            .map(text)
            .inspect(|cell| guarded += usize::from(io::is_formula(cell)))
            .collect()
    });
    write(&io::table_csv(header, rows)?, common)?;
    if guarded > 0 {
        drop(writeln!(
            std::io::stderr(),
            "{guarded} names got a leading apostrophe, so that no spreadsheet runs them"
        ));
    }
    Ok(())
}

/// Writes the result and returns the summary.
pub fn deliver(answer: &Answer, common: &Common) -> Result<String, Failure> {
    let Answer { matching, names, .. } = answer;
    let pairs: Vec<[&str; 2]> =
        matching.pairs.iter().map(|&[i, j]| [names[0].get(i), names[1].get(j)]).collect();
    let confidence = matching.confidence.as_deref();
    let accuracy =
        answer.truth.as_ref().map(|truth| truth.found_in(matching) as f64 / truth.total() as f64);
    let (transform, points, model) = match &answer.positions {
        Positions::None => (None, None, None),
        Positions::Moved(transform) => (Some(transform), None, None),
        Positions::Pixels(points, model) => (None, Some(points), *model),
    };
    let (content, guarded) = if common.json {
        let pair = |(k, [left, right]): (usize, [_; 2])| JsonPair {
            left,
            right,
            confidence: confidence.map(|values: &[f64]| values[k]),
            left_point: points.map(|points| points[0][k].map(|at| at as f32)),
            right_point: points.map(|points| points[1][k].map(|at| at as f32)),
        };
        let (pairs, model) =
            (pairs.iter().copied().enumerate().map(pair).collect(), model.into_iter().collect());
        let json = Json {
            pairs,
            report: matching.report,
            transform,
            model,
            accuracy,
            inputs: &answer.inputs,
        };
        ((serde_json::to_string_pretty(&json)? + "\n").into_bytes(), 0)
    } else {
        io::pairs_csv(&pairs, confidence, points)?
    };
    write(&content, common)?;

    let sure = confidence.map(|values| values.iter().filter(|&&value| value >= CONFIDENT).count());
    let sure =
        sure.map_or(String::new(), |count| format!(", {count} with confidence ≥ {CONFIDENT}"));
    let Report { method, status, .. } = matching.report;
    let mut parts = answer.inputs.clone();
    parts.push(format!(
        "{} pairs{sure}, {} ({method}, {})",
        pairs.len(),
        answer.outcome,
        status.as_str()
    ));
    if let Some((truth, accuracy)) = answer.truth.as_ref().zip(accuracy) {
        let absent = if truth.absent > 0 {
            format!(", {} not in the inputs", truth.absent)
        } else {
            String::new()
        };
        parts.push(format!(
            "accuracy {:.1}% ({} of {}{absent})",
            100.0 * accuracy,
            truth.found_in(matching),
            truth.total()
        ));
    }
    parts.extend((guarded > 0).then(|| {
        format!("{guarded} names got a leading apostrophe, so that no spreadsheet runs them")
    }));
    Ok(parts.join("; "))
}
