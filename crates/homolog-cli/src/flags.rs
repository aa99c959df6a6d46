//! The flags that several verbs share.

use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use homolog::io::{self, COLUMN_ROLES, Collection, CollectionOptions, Drawing, TableOptions};
use homolog::{Device, MatchOptions, Method};
use serde::de::{DeserializeOwned, IntoDeserializer};

#[derive(Args)]
pub struct Search {
    /// The solver
    #[arg(long, default_value = Method::default().name(), value_parser = PossibleValuesParser::new(Method::NAMES).try_map(|name| name.parse::<Method>()))]
    pub method: Method,
    /// Return the best answer so far after this many seconds
    #[arg(long, value_name = "SECONDS")]
    pub time_limit: Option<f64>,
    /// The seed of the random numbers
    #[arg(long, default_value_t)]
    pub seed: u64,
    #[command(flatten)]
    pub plot: Plot,
}

pub fn match_options(search: &Search, partial: bool) -> MatchOptions {
    MatchOptions {
        method: search.method,
        partial,
        complete: false,
        time_limit: search.time_limit,
        seed: search.seed,
    }
}

#[derive(Args)]
pub struct Plot {
    /// Draw the result, as .png or .svg
    #[arg(long = "plot", value_name = "FILE", value_parser = picture)]
    path: Option<PathBuf>,
}

/// A picture that could not be written is refused before the work.
fn picture(text: &str) -> io::Result<PathBuf> {
    let path = PathBuf::from(text);
    Drawing::check_path(&path).and(io::check_destination(&path)).map(|()| path)
}

impl Plot {
    pub fn save(&self, draw: impl FnOnce() -> homolog::Result<Drawing>) -> io::Result<()> {
        self.path.as_ref().map_or(Ok(()), |path| draw()?.save(path))
    }
}

fn column(text: &str) -> Result<(String, String), String> {
    let choice = assignment(text).ok().filter(|choice| COLUMN_ROLES.contains(&choice.0.as_str()));
    choice.ok_or_else(|| {
        format!("write one of {}, then = and the column's name", COLUMN_ROLES.join(", "))
    })
}

#[derive(Args)]
#[command(next_help_heading = "Input and output")]
pub struct Common {
    /// Write the result to this file instead of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the whole result as JSON instead of the pairs as CSV
    #[arg(long, global = true)]
    pub json: bool,
    /// Score the result against a table of the true left,right pairs
    #[arg(long, global = true, value_name = "FILE")]
    pub truth: Option<PathBuf>,
    /// The number of threads [default: all cores]
    #[arg(long, global = true, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
    /// Where the learned models and softassign run
    #[arg(long, global = true, default_value = "cpu", value_name = "cpu|gpu", value_parser = choice::<Device>)]
    pub device: Device,
    /// What separates cells: one character, "tab" or "space" [default: found from each file]
    #[arg(long, global = true, value_parser = delimiter)]
    delimiter: Option<u8>,
    /// The first row of each table names its columns [default: found from each file]
    #[arg(long, global = true, conflicts_with = "no_header")]
    header: bool,
    /// The first row of each table is data
    #[arg(long, global = true)]
    no_header: bool,
    /// Leave out the column of this name; may be repeated
    #[arg(long, global = true, value_name = "COLUMN")]
    ignore: Vec<String>,
    /// Choose a column by name, as in source=pre_id. The roles are source, target, weight, id, left, right, value, x, y and z; may be repeated
    #[arg(long, global = true, value_name = "ROLE=NAME", value_parser = column)]
    column: Vec<(String, String)>,
}

impl Common {
    pub fn table_options(&self) -> TableOptions {
        TableOptions {
            delimiter: self.delimiter,
            header: either(self.header, self.no_header),
            ignore: self.ignore.clone(),
            columns: self.column.clone(),
        }
    }
}

/// Parses one of the library's choices by its name.
pub fn choice<T: DeserializeOwned>(name: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(name.replace('-', "_").into_deserializer())
}

/// What a flag and its opposite say, if either is given.
pub fn either(yes: bool, no: bool) -> Option<bool> {
    (yes || no).then_some(yes)
}

fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("use one ASCII character, \"tab\" or \"space\""),
    }
}

/// How to read collections: JSON Lines, SDF, TU folders, folders of graph files, or one graph's file.
#[derive(Args)]
pub struct Reading {
    /// Read edges as directed where the file does not say
    #[arg(long)]
    pub directed: bool,
    /// Use only the graphs or rows with this value in a field, and of two collections only the last's; may be repeated
    #[arg(long = "where", value_name = "FIELD=VALUE", value_parser = assignment)]
    pub select: Vec<(String, String)>,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("write a name, = and a value")
}

impl Reading {
    pub fn read(&self, path: &Path, directed: bool, common: &Common) -> io::Result<Collection> {
        io::read_collection(
            path,
            &CollectionOptions {
                directed: directed || self.directed,
                select: self.select.clone(),
                table: common.table_options(),
            },
        )
    }

    /// Without the selection.
    pub fn read_whole(
        &self,
        path: &Path,
        directed: bool,
        common: &Common,
    ) -> io::Result<Collection> {
        Self { select: Vec::new(), ..*self }.read(path, directed, common)
    }
}
