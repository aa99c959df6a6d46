//! QAPLIB instances: the size n, then two n × n matrices, in free format.

use std::path::Path;

use homolog_core::Scores;
use homolog_core::many::ManyProblem;

use crate::matrix::grid;
use crate::table::split::{content_lines, read_text};
use crate::{Error, Result, dd};

pub struct Qaplib {
    pub a: Scores<f64>,
    pub b: Scores<f64>,
    /// Where a third matrix follows.
    pub linear: Option<Scores<f64>>,
}

pub enum Problem {
    Dense(Box<Qaplib>),
    /// From a `.dd` file, on two graphs or more.
    Sparse(ManyProblem),
}

/// A QAPLIB or a `.dd` file, told apart by what it holds.
pub fn read_problem(path: &Path) -> Result<Problem> {
    let text = read_text(path)?;
    if dd::is_dd(&text) {
        dd::parse(path, &text).map(Problem::Sparse)
    } else {
        Ok(Problem::Dense(parse(path, &text)?.into()))
    }
}

/// A `.dd` file, or `None` for any other text.
pub fn read_many_problem(path: &Path) -> Result<Option<ManyProblem>> {
    let text = read_text(path)?;
    dd::is_dd(&text).then(|| dd::parse(path, &text)).transpose()
}

pub fn read_qaplib(path: &Path) -> Result<Qaplib> {
    parse(path, &read_text(path)?)
}

/// The line to blame for a wrong count, from each line's number and the count up to its end: the one line of an odd
/// length if there is just one, else where the surplus starts or the file ends.
fn culprit(lines: &[(usize, usize)], wanted: f64) -> Option<usize> {
    let lengths: Vec<_> = lines.windows(2).map(|two| (two[1].0, two[1].1 - two[0].1)).collect();
    let odd = |usual: &(usize, usize)| match lengths
        .iter()
        .filter(|line| line.1 != usual.1)
        .collect::<Vec<_>>()[..]
    {
        [only] if lengths.len() > 2 => Some(only.0),
        _ => None,
    };
    let end = lines.iter().find(|line| line.1 as f64 > wanted).or(lines.last());
    lengths.iter().take(2).find_map(odd).or(end.map(|line| line.0))
}

fn parse(path: &Path, text: &str) -> Result<Qaplib> {
    let (mut numbers, mut lines) = (Vec::new(), Vec::new());
    let mut first_line = 0;
    for (line, content) in content_lines(text) {
        for word in content.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty()) {
            let refuse = || {
                Error::content(
                    path,
                    Some(line),
                    format!("{word:?} is not a finite number"),
                    "a QAPLIB file holds the size and then two matrices",
                )
            };
            numbers.push(
                word.parse::<f64>().ok().filter(|value| value.is_finite()).ok_or_else(refuse)?,
            );
        }
        first_line = if first_line == 0 { numbers.len() } else { first_line };
        lines.push((line, numbers.len()));
    }
    let Some(&size) = numbers.first().filter(|size| **size >= 0.0 && size.fract() == 0.0) else {
        return Err(Error::content(
            path,
            lines.first().map(|line| line.0),
            "it does not start with the size",
            "give the size and then two matrices",
        ));
    };
    // Some files add the best known value, or the like, to the line of the size.
    let fits = |skipped: usize| {
        [2.0, 3.0].iter().any(|count| (numbers.len() - skipped) as f64 == count * size * size)
    };
    let Some(skipped) = [1, first_line].into_iter().find(|&skipped| skipped <= 3 && fits(skipped))
    else {
        let problem = format!(
            "two {size} × {size} matrices have {} numbers, but {} follow the size",
            2.0 * size * size,
            numbers.len() - 1
        );
        return Err(Error::content(
            path,
            culprit(&lines, 1.0 + 2.0 * size * size),
            problem,
            "check the size, and that the file is complete",
        ));
    };
    let n = size as usize;
    let matrix = |k: usize| Scores::from(grid((n, n), &numbers[skipped + k * n * n..]));
    Ok(Qaplib {
        a: matrix(0),
        b: matrix(1),
        linear: (numbers.len() > skipped + 2 * n * n).then(|| matrix(2)),
    })
}
