//! Tells a header, and the titles above it, from data.

use super::split::{Cells, Row};

/// A header is looked for among this many first rows.
const HIGHEST_TITLE: usize = 12;

pub(crate) const SOURCES: &[&str] =
    &["source", "src", "from", "pre", "presynaptic", "origin", "bait", "fromnode"];
pub(crate) const TARGETS: &[&str] = &[
    "target",
    "dst",
    "dest",
    "destination",
    "tgt",
    "to",
    "post",
    "postsynaptic",
    "prey",
    "tonode",
];
pub(crate) const WEIGHTS: &[&str] = &["weight", "w", "count", "synapses", "strength"];
pub(crate) const NAMES: &[&str] = &["id", "name", "node", "vertex", "point"];
/// Other words that head a column of names.
const ITEMS: &[&str] = &[
    "left",
    "right",
    "protein",
    "gene",
    "neuron",
    "interactor",
    "user",
    "image",
    "row",
    "column",
    "col",
    "first",
    "second",
    "start",
    "end",
    "head",
    "tail",
    "parent",
    "child",
    "label",
    "type",
    "class",
];

/// What the rows of a table hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    /// Two names, and perhaps values.
    Pairs,
    /// One name, and perhaps values.
    Nodes,
    /// Numbers, perhaps after a name.
    Numbers,
}

/// A column's name in lower case, without marks and without a last part that only tells sides apart.
pub(crate) fn stem(name: &str) -> String {
    let name = name.trim_start_matches(['#', '%']).trim_end_matches(|c: char| c.is_ascii_digit());
    let side = name.strip_suffix(['A', 'B']).filter(|rest| rest.ends_with(char::is_lowercase));
    let name = side.unwrap_or(name).to_lowercase();
    let mut words: Vec<&str> =
        name.split(['_', ' ', '-', '.']).filter(|word| !word.is_empty()).collect();
    if words.len() > 1 && ["a", "b", "name", "node"].contains(&words[words.len() - 1]) {
        words.pop();
    }
    let name = words.concat();
    name.strip_suffix("id").filter(|rest| rest.len() > 1).unwrap_or(&name).to_owned()
}

pub(super) fn is_known(cell: &str) -> bool {
    [SOURCES, TARGETS, NAMES, ITEMS].iter().any(|words| words.contains(&stem(cell).as_str()))
}

/// Whether a cell is a number in any spelling, or stands for a missing one.
pub(crate) fn looks_numeric(cell: &str) -> bool {
    let digits = || cell.chars().any(|c| c.is_ascii_digit());
    cell.parse::<f64>().is_ok()
        || digits()
            && cell
                .replace([',', '.', '−', '\'', ' ', '\u{a0}', '\u{202f}'], "")
                .parse::<f64>()
                .is_ok()
}

/// The row that has a column name which the options choose.
pub(super) fn by_names(cells: &Cells, options: &super::TableOptions) -> Option<usize> {
    let is_chosen = |cell: &str| {
        options.columns.iter().any(|column| column.1.to_lowercase() == cell.to_lowercase())
    };
    cells
        .rows
        .iter()
        .take(HIGHEST_TITLE)
        .position(|row| (0..row.width).any(|column| is_chosen(cells.get(row, column))))
}

/// Whether the first row has the other rows' names and no cell above them, as R writes a square matrix.
pub(super) fn lacks_corner(cells: &Cells) -> bool {
    let [first, rest @ ..] = &cells.rows[..] else { return false };
    first.width > 1
        && rest.len() == first.width
        && rest.iter().enumerate().all(|(k, row)| {
            row.width == first.width + 1 && cells.get(row, 0) == cells.get(first, k)
        })
}

/// The index of the header row, if there is one.
pub(super) fn find(cells: &Cells, layout: Layout) -> Option<usize> {
    let width = cells.usual_width(1).0;
    let keys = match layout {
        Layout::Pairs => 2,
        Layout::Nodes => 1,
        Layout::Numbers => 0,
    };
    let heads = |at: usize| {
        let (row, below) = (&cells.rows[at], &cells.rows[at + 1..]);
        let sample = &below[..below.len().min(200)];
        let cell = |column: usize| cells.get(row, column);
        let mostly = |column: usize, holds: &dyn Fn(&str) -> bool| {
            2 * sample.iter().filter(|row| holds(cells.get(row, column))).count() > sample.len()
        };
        let recurs = |name: &str| {
            below.iter().any(|row| (0..keys).any(|column| cells.get(row, column) == name))
        };
        let any_name_recurs =
            || (0..keys).any(|column| !cell(column).is_empty() && recurs(cell(column)));
        let over_numbers = |column: usize| {
            !cell(column).is_empty()
                && !looks_numeric(cell(column))
                && mostly(column, &looks_numeric)
        };
        let corner = cell(0).is_empty() && row.width > 1 && mostly(0, &|cell| !cell.is_empty());
        if row.width < width.max(keys) {
            return false;
        } else if layout == Layout::Numbers {
            return corner
                || (0..row.width).any(over_numbers)
                    && !(0..row.width).any(|c| looks_numeric(cell(c)))
                || is_known(cell(0)) && !mostly(0, &is_known);
        }
        let named = |words: &[&str]| {
            (0..row.width).any(|column| words.contains(&stem(cell(column)).as_str()))
        };
        let has_digit = |cell: &str| cell.contains(|c: char| c.is_ascii_digit());
        let worded = (0..keys).all(|column| is_known(cell(column)) && !mostly(column, &is_known))
            || keys == 2 && named(SOURCES) && named(TARGETS)
            || keys == 2
                && [["u", "v"], ["i", "j"]]
                    .contains(&[&*cell(0).to_lowercase(), &*cell(1).to_lowercase()]);
        let all_numbered = |column: usize| {
            !has_digit(cell(column)) && sample.iter().all(|row| has_digit(cells.get(row, column)))
        };
        let unlike =
            (0..row.width).any(over_numbers) || sample.len() > 2 && (0..keys).all(all_numbered);
        corner
            || worded && stem(cell(0)) != stem(cell(1)) && named(&["source"]) && named(&["target"])
            || (worded || unlike) && !any_name_recurs()
    };
    let mut candidates = cells.rows.iter().enumerate().take(HIGHEST_TITLE);
    // Only titles may stand above the header, and a title fills less than a row.
    let first_full = candidates
        .find(|(_, row)| {
            filled(cells, row) + usize::from(cells.get(row, 0).is_empty()) >= width.max(keys)
        })?
        .0;
    let titled = |at: &usize| (first_full..*at).all(|above| is_prose(cells, &cells.rows[above]));
    let last = cells.rows.len().min(HIGHEST_TITLE);
    // With spaces as separators, a title has many cells.
    (0..last)
        .take_while(titled)
        .filter(|&at| heads(at))
        .find(|&at| cells.rows[at].width == width || at + 1 == last || !heads(at + 1))
}

fn filled(cells: &Cells, row: &Row) -> usize {
    (0..row.width).filter(|&column| !cells.get(row, column).is_empty()).count()
}

/// Whether a row reads like a title and not like data.
pub(super) fn is_prose(cells: &Cells, row: &Row) -> bool {
    let first = cells.get(row, 0);
    row.marked
        || first.starts_with("sep=")
        || !looks_numeric(first) && (first.contains(' ') || row.width > cells.usual_width(1).0)
}
