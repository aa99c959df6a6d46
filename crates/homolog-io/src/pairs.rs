//! Tables that pair left names with right names: seeds, the truth and similarities.

use std::path::Path;

use foldhash::HashMap;
use homolog_core::{Matching, Scores};

use crate::formats::{Content, read_content};
use crate::names::Names;
use crate::table::{Layout, Row, Table, TableOptions};
use crate::{Error, Result};

pub(crate) const SIDES: [&[&str]; 2] = [&["left", "row"], &["right", "column", "col"]];

fn open(path: &Path, options: &TableOptions) -> Result<(Table, [usize; 2])> {
    with_ends(Table::read(path, Layout::Pairs, options)?, options)
}

fn with_ends(mut table: Table, options: &TableOptions) -> Result<(Table, [usize; 2])> {
    table.name_columns(&["left", "right"], options)?;
    let ends = table.take_ends(SIDES)?;
    Ok((table, ends))
}

fn known_pair(
    table: &Table,
    row: &Row,
    ends: [usize; 2],
    names: &[Names; 2],
) -> Result<[usize; 2]> {
    let index = |side: usize| {
        let name = table.name(row, ends[side])?;
        let problem = || format!("the {} input has nothing named {name:?}", SIDES[side][0]);
        names[side].find(name).ok_or_else(|| {
            table.error(row, problem(), "check its spelling and the order of the columns")
        })
    };
    Ok([index(0)?, index(1)?])
}

/// Any pairs of known names.
pub fn read_pairs(
    path: &Path,
    names: &[Names; 2],
    options: &TableOptions,
) -> Result<Vec<[usize; 2]>> {
    let (table, ends) = open(path, options)?;
    table.rows().iter().map(|row| known_pair(&table, row, ends, names)).collect()
}

/// Pairs that must be kept.
pub fn read_seeds(
    path: &Path,
    names: &[Names; 2],
    options: &TableOptions,
) -> Result<Vec<[usize; 2]>> {
    let seeds = read_pairs(path, names, options)?;
    let name = |side: usize, index: usize| format!("{:?}", names[side].get(index));
    homolog_core::seed_partners(&seeds, names.each_ref().map(Names::len), name)
        .map_err(Error::rule(path))?;
    Ok(seeds)
}

/// The values of the third column of a table of pairs.
pub(crate) fn valued_pairs(
    table: &Table,
    pairs: Vec<[usize; 2]>,
    value: impl Fn(&Row, usize) -> Result<f64>,
) -> Result<Vec<(usize, usize, f64)>> {
    let [column] = table.columns[..] else {
        return Err(table.refusal(
            "it does not have three columns",
            "give two names and one value in each row",
        ));
    };
    let mut lines = HashMap::default();
    let entry = |(row, pair): (&Row, [usize; 2])| match lines.insert(pair, row.line) {
        Some(line) => {
            Err(table.error(row, format!("this pair is already on line {line}"), "keep one value"))
        }
        None => Ok((pair[0], pair[1], value(row, column)?)),
    };
    table.rows().iter().zip(pairs).map(entry).collect()
}

/// A matrix, or a table of two names and a value in each row.
pub fn read_similarity(
    path: &Path,
    names: &[Names; 2],
    options: &TableOptions,
) -> Result<Scores<f64>> {
    let mut table = match read_content(path, options)? {
        Content::Matrix(matrix) => return Ok(matrix),
        Content::Text(text) => Table::parse(path, text, Layout::Pairs, options)?,
        Content::Graph(_) => {
            return Err(Error::content(path, None, "it is a graph", "give a matrix or a table"));
        }
    };
    table.name_columns(&["left", "right", "value"], options)?;
    let (table, ends) = with_ends(table, &TableOptions::default())?;
    let pairs = table
        .rows()
        .iter()
        .map(|row| known_pair(&table, row, ends, names))
        .collect::<Result<_>>()?;
    let entries = valued_pairs(&table, pairs, |row, column| table.finite(row, column))?;
    Scores::sparse(names.each_ref().map(Names::len), entries).map_err(Error::rule(path))
}

/// The right answer, to score a matching against.
#[derive(Clone, Debug)]
pub struct Truth {
    pub pairs: Vec<[usize; 2]>,
    /// Pairs with a name that the inputs lack, such as a node without edges. They count as missed.
    pub absent: usize,
}

impl Truth {
    pub fn total(&self) -> usize {
        self.pairs.len() + self.absent
    }

    /// How many of the true pairs a matching has.
    pub fn found_in(&self, matching: &Matching) -> usize {
        self.pairs.iter().filter(|pair| matching.partner(pair[0]) == Some(pair[1])).count()
    }
}

pub fn read_truth(path: &Path, names: &[Names; 2], options: &TableOptions) -> Result<Truth> {
    let (table, ends) = open(path, options)?;
    let (mut pairs, mut unknown) = (Vec::new(), Vec::new());
    for row in table.rows() {
        ends.iter().try_for_each(|&column| table.name(row, column).map(drop))?;
        match known_pair(&table, row, ends, names) {
            Ok(pair) => pairs.push(pair),
            Err(error) => unknown.push(error),
        }
    }
    pairs.sort_unstable();
    pairs.dedup();
    match (pairs.is_empty(), unknown.len()) {
        (true, 0) => {
            Err(table.refusal("it holds no pairs", "give a left and a right name in each row"))
        }
        (true, _) => Err(unknown.swap_remove(0)),
        (false, absent) => Ok(Truth { pairs, absent }),
    }
}
