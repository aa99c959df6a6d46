//! The one reader of text tables.

pub(crate) mod header;
pub(crate) mod split;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use homolog_core::Attribute;

use crate::{Error, Result, write};
pub(crate) use header::Layout;
use split::Cells;
pub(crate) use split::Row;

const CATEGORIES: &[&str] = &[
    "label", "type", "class", "category", "group", "kind", "celltype", "element", "color", "colour",
];
/// Formats that would otherwise be misread as tables.
const OTHER_FORMATS: &[&str] = &["zip", "xlsx", "xls", "ods", "net", "dot", "sif"];
/// What a column can be chosen for by its name.
pub const COLUMN_ROLES: &[&str] =
    &["source", "target", "weight", "id", "left", "right", "value", "x", "y", "z"];

/// Settles what a file leaves open.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// Whether the first row names the columns.
    pub header: Option<bool>,
    /// Columns to leave out, by name.
    pub ignore: Vec<String>,
    /// Some of the [`COLUMN_ROLES`], each with the name of its column.
    pub columns: Vec<(String, String)>,
}

impl TableOptions {
    pub(crate) fn column_for(&self, role: &str) -> Option<&str> {
        self.columns.iter().rev().find(|column| column.0 == role).map(|column| column.1.as_str())
    }
}

/// Among these column names: the source, the target and the weight, where they are named so.
pub fn edge_columns(names: &[String]) -> [Option<usize>; 3] {
    let place = |word: &&str| names.iter().position(|name| header::stem(name) == *word);
    [header::SOURCES, header::TARGETS, header::WEIGHTS].map(|words| words.iter().find_map(place))
}

pub(crate) fn other_format(path: &Path) -> Option<Error> {
    let ending = extension(&unzipped(path));
    let cure = match ending.as_str() {
        "smi" | "smiles" | "inchi" | "mol2" | "pdb" => "convert the molecules to SDF",
        "ply" | "pcd" | "obj" | "stl" | "las" | "laz" => "export the points as a table of x,y,z",
        other => OTHER_FORMATS.contains(&other).then_some("export the data as a CSV table")?,
    };
    Some(Error::content(path, None, format!(".{ending} files cannot be read"), cure))
}

pub(crate) struct Table {
    pub path: PathBuf,
    cells: Cells,
    pub header: Option<Vec<String>>,
    /// The columns that hold something and are not ignored.
    pub columns: Vec<usize>,
    pub delimiter: u8,
    width: usize,
    decimal_comma: bool,
}

/// Whether numbers under this name are codes and not amounts.
pub fn is_category_name(name: &str) -> bool {
    CATEGORIES.contains(&header::stem(name).as_str())
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The path without a last `.gz`.
pub(crate) fn unzipped(path: &Path) -> PathBuf {
    if extension(path) == "gz" { path.with_extension("") } else { path.into() }
}

impl Table {
    pub fn read(path: &Path, layout: Layout, options: &TableOptions) -> Result<Self> {
        other_format(path).map_or(Ok(()), Err)?;
        if ["graphml", "gml", "gexf", "xml", "mtx", "json", "npz"]
            .contains(&extension(&unzipped(path)).as_str())
        {
            return Err(Error::content(path, None, "it is not a table", "give a CSV table here"));
        }
        Self::parse(path, split::read_text(path)?, layout, options)
    }

    pub fn parse(
        path: &Path,
        text: String,
        layout: Layout,
        options: &TableOptions,
    ) -> Result<Self> {
        let lines: Vec<_> = split::content_lines(&text).collect();
        let delimiter =
            options.delimiter.map_or_else(|| split::find_delimiter(path, &lines), Ok)?;
        let mut cells = Cells::split(path, &lines, delimiter)?;
        let cornerless = header::lacks_corner(&cells);
        let at = match options.header {
            None => header::by_names(&cells, options)
                .or(cornerless.then_some(0))
                .or_else(|| header::find(&cells, layout)),
            Some(given) => (given && !cells.rows.is_empty()).then_some(0),
        };
        let header = at.map(|at| {
            let names = (0..cells.rows[at].width).map(|column| {
                cells.get(&cells.rows[at], column).trim_start_matches('#').to_owned()
            });
            (cornerless && at == 0).then(String::new).into_iter().chain(names).collect::<Vec<_>>()
        });
        let width = header
            .as_ref()
            .map_or(cells.usual_width(if layout == Layout::Pairs { 2 } else { 1 }).0, Vec::len);
        let is_title = |row: &&Row| row.width == 1 && width > 1 && header::is_prose(&cells, row);
        let skipped =
            at.map_or_else(|| cells.rows.iter().take_while(is_title).count(), |at| at + 1);
        cells.rows.drain(..skipped);
        cells.rows.retain(|row| !row.marked || row.width == width);

        let mut table = Self {
            path: path.into(),
            cells,
            header,
            columns: Vec::new(),
            delimiter,
            width,
            decimal_comma: false,
        };
        table.check_rows(width)?;
        let ignored = |column: usize| {
            options.ignore.iter().any(|name| name.eq_ignore_ascii_case(&table.column_name(column)))
        };
        let used = |column: usize| {
            table.rows().is_empty()
                || table.rows().iter().any(|row| !table.cell(row, column).is_empty())
        };
        table.columns = (0..width).filter(|&column| used(column) && !ignored(column)).collect();
        let has_comma = |row: &Row| {
            (0..row.width)
                .map(|column| table.cell(row, column))
                .any(|cell| cell.contains(',') && header::looks_numeric(cell))
        };
        table.decimal_comma = table.rows().iter().any(has_comma);
        Ok(table)
    }

    fn check_rows(&self, width: usize) -> Result<()> {
        let marks_names =
            || self.rows().iter().any(|row| self.cell(row, 1).starts_with(['#', '%']));
        if let Some(row) = self.rows().iter().find(|row| row.marked).filter(|_| !marks_names()) {
            let problem = format!("{:?} could start a comment or a name", self.cell(row, 0));
            return Err(self.error(
                row,
                problem,
                "put a space after the mark of a comment, or quotes around a name",
            ));
        }
        let repeats_header = |row: &&Row| {
            self.header.as_ref().is_some_and(|names| {
                width > 1 && (0..width).all(|column| names[column] == self.cell(row, column))
            })
        };
        if let Some(row) = self.rows().iter().find(repeats_header) {
            return Err(self.error(row, "the header is repeated", "remove this line"));
        }
        self.rows().iter().find(|row| row.width > width).map_or(Ok(()), |row| {
            let problem = format!(
                "{} cells, where the table has {width} columns separated by {:?}",
                row.width, self.delimiter as char
            );
            Err(self.error(
                row,
                problem,
                "correct the line, quote cells that hold the separator, or set --delimiter",
            ))
        })
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn has_decimal_commas(&self) -> bool {
        self.decimal_comma
    }

    /// Gives each of the `roles` to the column that the options choose for it, by renaming that.
    pub fn name_columns(&mut self, roles: &[&str], options: &TableOptions) -> Result<()> {
        let (given, mut chosen) = (self.header.clone().unwrap_or_default(), Vec::new());
        for (&role, name) in roles.iter().filter_map(|role| Some((role, options.column_for(role)?)))
        {
            let missing = || {
                self.refusal(
                    format!("it has no column {name:?} for the {role}"),
                    format!("choose among {given:?}"),
                )
            };
            chosen.push((
                role,
                given
                    .iter()
                    .position(|own| own.to_lowercase() == name.to_lowercase())
                    .ok_or_else(missing)?,
            ));
        }
        for (column, name) in self.header.iter_mut().flatten().enumerate() {
            match chosen.iter().find(|choice| choice.1 == column) {
                Some(choice) => *name = choice.0.into(),
                None if chosen.iter().any(|choice| choice.0 == header::stem(name)) => {
                    *name = format!("other {name}")
                }
                None => {}
            }
        }
        if let Some(&(_, column)) = chosen.iter().find(|choice| choice.0 == "value") {
            self.columns.retain(|&own| {
                own == column
                    || header::is_known(&given[own])
                    || chosen.iter().any(|choice| choice.1 == own)
            });
        }
        Ok(())
    }

    pub fn rows(&self) -> &[Row] {
        &self.cells.rows
    }

    pub fn cell(&self, row: &Row, column: usize) -> &str {
        self.cells.get(row, column)
    }

    pub fn error(&self, row: &Row, problem: impl Display, cure: impl Display) -> Error {
        Error::content(&self.path, Some(row.line), problem, cure)
    }

    pub fn refusal(&self, problem: impl Display, cure: impl Display) -> Error {
        Error::content(&self.path, None, problem, cure)
    }

    pub fn column_name(&self, column: usize) -> String {
        let given = self
            .header
            .as_ref()
            .and_then(|names| names.get(column))
            .filter(|name| !name.is_empty());
        given.map_or_else(|| format!("column {}", column + 1), String::clone)
    }

    /// Removes the first column whose name is among `words` from `columns`.
    pub fn take_named(&mut self, words: &[&str]) -> Option<usize> {
        let names = self.header.as_ref()?;
        let at = words.iter().find_map(|word| {
            self.columns.iter().position(|&column| header::stem(&names[column]) == *word)
        })?;
        Some(self.columns.remove(at))
    }

    pub fn take_first(&mut self) -> Option<usize> {
        (!self.columns.is_empty()).then(|| self.columns.remove(0))
    }

    /// Removes a first column without a name, in which data frames save their row labels.
    pub fn take_index(&mut self) -> Option<usize> {
        let unnamed = self.header.as_ref()?.get(*self.columns.first()?)?.is_empty();
        unnamed.then(|| self.columns.remove(0))
    }

    /// The two columns of names in a table of pairs.
    pub fn take_ends(&mut self, [first, second]: [&[&str]; 2]) -> Result<[usize; 2]> {
        self.take_index();
        let columns = self.columns.clone();
        if let (Some(first), Some(second)) = (self.take_named(first), self.take_named(second)) {
            return Ok([first, second]);
        }
        self.columns = columns;
        // One end may be named, and the other is then the first of the rest.
        let named = [first, second].map(|words| self.take_named(&words[..1]));
        match (
            named[0].or_else(|| self.take_first()),
            named[1].or_else(|| self.take_first()),
            self.rows().first(),
        ) {
            (Some(first), Some(second), Some(_))
                if let Some(name) = [first, second]
                    .map(|end| self.column_name(end))
                    .into_iter()
                    .find(|name| name.eq_ignore_ascii_case("weight")) =>
            {
                Err(self.refusal(
                    format!("only one column besides {name:?} holds names"),
                    "give two names in each row",
                ))
            }
            (Some(first), Some(second), _) => Ok([first, second]),
            (_, _, None) => Ok([0, 1]),
            (_, _, Some(row)) => Err(self.error(
                row,
                "there is only one column",
                "give two names in each row, or set --delimiter",
            )),
        }
    }

    /// A cell that must not be empty.
    pub fn name(&self, row: &Row, column: usize) -> Result<&str> {
        match self.cell(row, column) {
            "" => Err(self.error(
                row,
                format!("{} is missing", self.column_name(column)),
                "fill it in, or remove the line",
            )),
            cell => Ok(write::unguarded(cell)),
        }
    }

    /// The names in a column, which must all differ.
    pub fn distinct_names(&self, column: usize) -> Result<Vec<String>> {
        let mut lines = foldhash::HashMap::default();
        let name = |row: &Row| {
            let name = self.name(row, column)?;
            match lines.insert(name, row.line) {
                Some(line) => Err(self.error(
                    row,
                    format!("{name:?} is already on line {line}"),
                    "give each row a name of its own",
                )),
                None => Ok(name.to_owned()),
            }
        };
        self.rows().iter().map(name).collect()
    }

    /// A number, which may be infinite but not NaN.
    pub fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = self.name(row, column)?;
        let refuse = |problem: &str, cure: &str| {
            Err(self.error(
                row,
                format!("{} is {cell:?}, {problem}", self.column_name(column)),
                cure,
            ))
        };
        let in_thousands = |mark: char| {
            let digits = cell.trim_start_matches('-');
            digits.split_once(mark).is_some_and(|(high, low)| {
                (1..=3).contains(&high.len()) && !high.starts_with('0') && low.len() == 3
            })
        };
        if self.decimal_comma
            && (in_thousands('.')
                || in_thousands(',') && self.delimiter != b';' && !self.shows_decimal_commas())
        {
            return refuse(
                "which could be in thousands or have decimals",
                "write numbers with a decimal point and no thousands separator",
            );
        }
        match cell
            .parse::<f64>()
            .or_else(|_| cell.replace(',', ".").replace('−', "-").replace('∞', "inf").parse())
        {
            Ok(value) if !value.is_nan() => Ok(value),
            _ => refuse(
                "not a number",
                "write a plain number there, without units or thousands separators",
            ),
        }
    }

    /// Whether some comma cannot be a thousands separator.
    fn shows_decimal_commas(&self) -> bool {
        let decimal = |cell: &str| {
            header::looks_numeric(cell)
                && cell.rsplit_once(',').is_some_and(|(high, low)| low.len() != 3 || high == "0")
        };
        self.rows().iter().any(|row| (0..row.width).any(|column| decimal(self.cell(row, column))))
    }

    pub fn finite(&self, row: &Row, column: usize) -> Result<f64> {
        let infinite = || {
            self.error(
                row,
                format!("{} is infinite", self.column_name(column)),
                "use a finite number",
            )
        };
        Some(self.number(row, column)?).filter(|value| value.is_finite()).ok_or_else(infinite)
    }

    /// Whether a column is meant to hold numbers, even if a few of its cells do not.
    pub fn is_numeric(&self, column: usize) -> bool {
        let filled =
            || self.rows().iter().map(|row| self.cell(row, column)).filter(|cell| !cell.is_empty());
        2 * filled().filter(|cell| header::looks_numeric(cell)).count() >= filled().count()
    }

    pub fn has_category_name(&self, column: usize) -> bool {
        is_category_name(&self.column_name(column))
    }

    pub fn is_category(&self, column: usize) -> bool {
        // Several numbers with spaces between them are a list, unless they could be thousands.
        let is_list = |row: &&Row| {
            let cell = self.cell(row, column);
            cell.bytes().all(|byte| byte == b' ' || byte.is_ascii_digit())
                && cell.split(' ').enumerate().any(|(k, part)| k > 0 && part.len() != 3)
        };
        self.has_category_name(column)
            || !self.is_numeric(column)
            || 4 * self.rows().iter().filter(is_list).count() > self.rows().len()
    }

    /// The columns that are left, as attributes named in lower case.
    pub fn attributes(&self) -> Result<Vec<Attribute>> {
        let attribute = |(k, &column): (usize, &usize)| {
            let name = self.column_name(column).to_lowercase();
            if self.columns[..k].iter().any(|&other| self.column_name(other).to_lowercase() == name)
            {
                return Err(self.refusal(format!("two columns are named {name:?}"), "rename one"));
            } else if self.is_category(column) {
                return Ok(Attribute::categorical(
                    &name,
                    self.rows().iter().map(|row| self.cell(row, column)),
                ));
            }
            Ok(Attribute::numeric(
                &name,
                1,
                self.rows().iter().map(|row| self.finite(row, column)).collect::<Result<_>>()?,
            ))
        };
        self.columns.iter().enumerate().map(attribute).collect()
    }
}
