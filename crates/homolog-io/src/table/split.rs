//! From a file's bytes to rows of cells.

use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use crate::{Error, Result};

/// Lines that the separator is judged by.
const SAMPLE: usize = 200;

const MOST_UNZIPPED: u64 = 2_000_000_000;

/// Standard input can be read only once, and some jobs read a file twice.
fn standard_input() -> Result<Vec<u8>> {
    static BYTES: OnceLock<Vec<u8>> = OnceLock::new();
    if BYTES.get().is_none() {
        _ = BYTES.set(limited(Path::new("-"), std::io::stdin().lock(), Error::io(Path::new("-")))?);
    }
    Ok(BYTES.get().cloned().unwrap_or_default())
}

/// Reads a stream of unknown length, and stops as soon as it is too long to work with.
fn limited(
    path: &Path,
    mut source: impl Read,
    failure: impl Fn(std::io::Error) -> Error,
) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while source.by_ref().take(1 << 24).read_to_end(&mut bytes).map_err(&failure)? > 0 {
        homolog_core::memory::reserve(24.0 * bytes.len() as f64, || "reading it".into())
            .map_err(Error::rule(path))?;
        if bytes.len() as u64 > MOST_UNZIPPED {
            return Err(Error::content(
                path,
                None,
                "it unpacks to more than 2 GB",
                "unpack or split it",
            ));
        }
    }
    Ok(bytes)
}

/// The bytes of a file, or for `-` of standard input, unpacked if they are gzipped.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let bytes = if path == Path::new("-") {
        standard_input()?
    } else {
        let file = std::fs::File::open(path).map_err(Error::io(path))?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        homolog_core::memory::reserve(24.0 * length as f64, || "reading it".into())
            .map_err(Error::rule(path))?;
        limited(path, file, Error::io(path))?
    };
    if !bytes.starts_with(&[0x1f, 0x8b]) && super::extension(path) != "gz" {
        return Ok(bytes);
    }
    let damaged = |error| {
        Error::content(
            path,
            None,
            format!("it is cut short or not gzip ({error})"),
            "copy it again",
        )
    };
    limited(path, flate2::read::MultiGzDecoder::new(&bytes[..]), damaged)
}

/// UTF-8, or what a byte order mark says.
pub(crate) fn decoded(path: &Path, bytes: Vec<u8>) -> Result<String> {
    let mut text = String::with_capacity(bytes.len());
    match encoding_rs_io::DecodeReaderBytes::new(&bytes[..]).read_to_string(&mut text) {
        Ok(_) if !text.contains('\0') => Ok(text),
        _ => Err(Error::content(
            path,
            None,
            "its encoding is not UTF-8 text",
            "save it as plain UTF-8 (in a spreadsheet: CSV UTF-8)",
        )),
    }
}

pub(crate) fn read_text(path: &Path) -> Result<String> {
    decoded(path, read_bytes(path)?)
}

/// The lines that are neither blank nor plainly comments, with their numbers.
pub(crate) fn content_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_comment = |line: &str| {
        let rest = line.strip_prefix(['#', '%']);
        rest.is_some_and(|rest| {
            rest.chars().next().is_none_or(|next| next.is_whitespace() || "#%".contains(next))
        })
    };
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    lines.filter(move |(_, line)| !line.trim().is_empty() && !is_comment(line.trim_start()))
}

/// A line that holds something, and where its cells are.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub line: usize,
    first: usize,
    /// Without the empty cells at its end.
    pub width: usize,
    /// It starts with an unquoted `#` or `%`.
    pub marked: bool,
}

/// Trimmed cells, all in one string.
pub(super) struct Cells {
    text: String,
    bounds: Vec<usize>,
    pub rows: Vec<Row>,
}

impl Cells {
    /// A space as `delimiter` stands for any run of spaces and tabs.
    pub fn split(path: &Path, lines: &[(usize, &str)], delimiter: u8) -> Result<Self> {
        let mut joined = String::new();
        for (_, line) in lines {
            match delimiter {
                b' ' => joined.extend(line.chars().map(|c| if c == '\t' { ' ' } else { c })),
                // The parser takes a quote for one only at the very start of a cell.
                _ if line.contains(" \"") => {
                    joined += &line.replace(
                        &format!("{} \"", delimiter as char),
                        &format!("{}\"", delimiter as char),
                    )
                }
                _ => joined += line,
            }
            joined.push('\n');
        }
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(delimiter)
            .from_reader(joined.as_bytes());
        let mut cells = Self {
            text: String::with_capacity(joined.len()),
            bounds: vec![0],
            rows: Vec::with_capacity(lines.len()),
        };
        let mut record = csv::StringRecord::new();
        for &(line, raw) in lines {
            if !reader.read_record(&mut record).unwrap_or(false) || record.as_slice().contains('\n')
            {
                return Err(Error::content(
                    path,
                    Some(line),
                    "a quote is not closed on this line",
                    "close it, and keep each row on one line",
                ));
            }
            let mut row = Row {
                line,
                first: cells.bounds.len() - 1,
                width: 0,
                marked: raw.trim_start().starts_with(['#', '%']),
            };
            for (column, cell) in record
                .iter()
                .map(str::trim)
                .filter(|cell| delimiter != b' ' || !cell.is_empty())
                .enumerate()
            {
                cells.text += cell;
                cells.bounds.push(cells.text.len());
                row.width = if cell.is_empty() { row.width } else { column + 1 };
            }
            cells.rows.extend((row.width > 0).then_some(row));
        }
        Ok(cells)
    }

    pub fn get(&self, row: &Row, column: usize) -> &str {
        if column >= row.width {
            return "";
        }
        &self.text[self.bounds[row.first + column]..self.bounds[row.first + column + 1]]
    }

    /// The commonest width of at least `least` cells, and how many rows have it.
    pub fn usual_width(&self, least: usize) -> (usize, usize) {
        let mut widths: Vec<usize> = self
            .rows
            .iter()
            .take(SAMPLE)
            .map(|row| row.width)
            .filter(|&width| width >= least)
            .collect();
        widths.sort_unstable();
        let runs = widths.chunk_by(|a, b| a == b).map(|run| (run[0], run.len()));
        runs.max_by_key(|&(width, count)| (count, width)).unwrap_or((1, 0))
    }
}

/// The separator that gives the most rows one width. Spaces count only where nothing else serves.
pub(super) fn find_delimiter(path: &Path, lines: &[(usize, &str)]) -> Result<u8> {
    let lines = &lines[..lines.len().min(SAMPLE)];
    let regular = |delimiter: u8| {
        // Lines with a stray quote are reported later, once the separator is known.
        let sound: Vec<_> =
            lines.iter().copied().filter(|line| line.1.matches('"').count() % 2 == 0).collect();
        Cells::split(path, &sound, delimiter).map_or(0, |cells| cells.usual_width(2).1)
    };
    let (count, delimiter) = [b'|', b',', b';', b'\t']
        .map(|d| (regular(d), d))
        .into_iter()
        .max_by_key(|entry| entry.0)
        .unwrap_or((0, b','));
    let spaced = regular(b' ');
    let in_number = |line: &str, at: usize| {
        [at.wrapping_sub(1), at + 1]
            .iter()
            .all(|&k| line.as_bytes().get(k).is_some_and(u8::is_ascii_digit))
    };
    let decimal =
        lines.iter().all(|(_, line)| line.match_indices(',').all(|(at, _)| in_number(line, at)));
    if delimiter == b',' && decimal && count > 0 && count == spaced && 2 * count > lines.len() {
        let problem = "its cells could be separated by commas, or by spaces with decimal commas";
        return Err(Error::content(
            path,
            None,
            problem,
            "say which with --delimiter, or add a header",
        ));
    }
    Ok(if 2 * count < spaced || delimiter == b',' && decimal && count < spaced {
        b' '
    } else {
        delimiter
    })
}
