//! Result tables, and writing a file whole or not at all.

use std::borrow::Cow;
use std::path::Path;

use crate::{Error, Result};

/// Whether a spreadsheet would run a cell as a formula, once its leading apostrophes are gone.
pub fn is_formula(name: &str) -> bool {
    let bare = name.trim_start_matches('\'');
    bare.starts_with(['=', '+', '-', '@', '\t', '\r'])
        && bare.parse::<f64>().ok().is_none_or(|value| !value.is_finite())
}

fn guarded(name: &str) -> Cow<'_, str> {
    if is_formula(name) { format!("'{name}").into() } else { name.into() }
}

/// Undoes the apostrophe that keeps a name from running as a formula.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|name| is_formula(name)).unwrap_or(cell)
}

/// A CSV table of named pairs, with their `confidence` and `points` if they have any. Also counts the
/// names that got a leading apostrophe, so that no spreadsheet runs them.
pub fn pairs_csv(
    pairs: &[[&str; 2]],
    confidence: Option<&[f64]>,
    points: Option<&[Vec<[f64; 2]>; 2]>,
) -> std::io::Result<(Vec<u8>, usize)> {
    let coordinates = points.into_iter().flat_map(|_| ["left_x", "left_y", "right_x", "right_y"]);
    let header: Vec<_> = ["left", "right"]
        .into_iter()
        .chain(confidence.map(|_| "confidence"))
        .chain(coordinates)
        .collect();
    let row = |(k, pair): (usize, &[&str; 2])| {
        let places =
            points.into_iter().flatten().flat_map(|side| side[k]).map(|at| format!("{at:.3}"));
        pair.map(String::from)
            .into_iter()
            .chain(confidence.map(|values| format!("{:.4}", values[k])))
            .chain(places)
            .collect()
    };
    let count = pairs.iter().flatten().filter(|name| is_formula(name)).count();
    Ok((table_csv(&header, pairs.iter().enumerate().map(row))?, count))
}

/// Any table as CSV, with an apostrophe before each cell that a spreadsheet would run.
pub fn table_csv(
    header: &[&str],
    rows: impl Iterator<Item = Vec<String>>,
) -> std::io::Result<Vec<u8>> {
    // With a comment mark set, the writer quotes the names that hold it.
    let mut writer = csv::WriterBuilder::new().comment(Some(b'#')).from_writer(Vec::new());
    writer.write_record(header)?;
    for row in rows {
        writer.write_record(row.iter().map(|cell| guarded(cell).into_owned()))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

/// Waits until no other process is changing a file in the same folder, where the system can tell. The turn
/// ends when the result is dropped. The file itself cannot hold the lock, because it is replaced.
pub fn take_turn(path: &Path) -> Option<std::fs::File> {
    let folder = std::fs::File::open(std::fs::canonicalize(path).ok()?.parent()?).ok()?;
    folder.lock().ok().map(|()| folder)
}

/// Fails before the work, and not after it, if its result would have nowhere to go.
pub fn check_destination(path: &Path) -> Result<()> {
    if path.is_dir()
        || !std::path::absolute(path).map_err(Error::io(path))?.parent().is_some_and(Path::is_dir)
    {
        return Err(Error::content(
            path,
            None,
            "no file can be written there",
            "name a file in a folder that exists",
        ));
    }
    Ok(())
}

/// Replaces the file only once all of `content` is on disk. Devices and pipes are written directly.
pub fn write_atomically(path: &Path, content: &[u8]) -> Result<()> {
    match std::fs::metadata(path) {
        Ok(metadata) if !metadata.is_file() => {
            std::fs::write(path, content).map_err(Error::io(path))
        }
        _ => replace_atomically(path, |draft| std::fs::write(draft, content)),
    }
}

/// Has `write` make a draft beside the file, and moves it into place once it is on disk.
pub fn replace_atomically(
    path: &Path,
    write: impl FnOnce(&Path) -> std::io::Result<()>,
) -> Result<()> {
    let replace = || {
        let existing = std::fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Err(std::io::Error::other("it is not a plain file"));
        }
        let target = std::fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let create = |path: &Path| std::fs::File::create_new(path);
        let draft = tempfile::Builder::new()
            .make_in(target.parent().unwrap_or(&target), create)?
            .into_temp_path();
        let permissions = existing.map_or_else(|| std::fs::metadata(&draft), Ok)?.permissions();
        write(&draft)?;
        std::fs::File::options().write(true).open(&draft)?.sync_all()?;
        std::fs::set_permissions(&draft, permissions)?;
        draft.persist(&target).map_err(|error| error.error)
    };
    replace().map_err(Error::io(path))
}
