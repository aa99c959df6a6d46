//! The images of a scene, and their names.

use std::path::{Path, PathBuf};

use homolog_io::{Error, Result};

/// Photographs that cannot be read are still listed, so that they are reported.
const ENDINGS: [&str; 23] = [
    "jpg", "jpeg", "jpe", "jfif", "png", "webp", "tif", "tiff", "heic", "heif", "avif", "jxl",
    "bmp", "gif", "ppm", "pgm", "dng", "cr2", "cr3", "nef", "arw", "raf", "orf",
];

/// Orders `2.jpg` before `10.jpg`.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let part = |part: &[u8]| {
        let digits = &part[part.iter().take_while(|&&byte| byte == b'0').count()..];
        if part[0].is_ascii_digit() {
            (digits.len(), digits.into())
        } else {
            (usize::MAX, part.into())
        }
    };
    name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(part).collect()
}

/// Each image's name and path. One folder stands for the images in and below it, in natural order; files keep their order. A
/// name is the path from that folder, or from the deepest one that holds all the files.
pub(super) fn list(inputs: &[PathBuf]) -> Result<Vec<(String, PathBuf)>> {
    let name = |path: &Path, root: &Path| {
        path.strip_prefix(root)
            .unwrap_or(path)
            .iter()
            .map(|part| part.to_string_lossy())
            .collect::<Vec<_>>()
            .join("/")
    };
    if let [folder] = inputs {
        let is_image = |path: &PathBuf| {
            path.extension().is_some_and(|ending| {
                ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        };
        let mut images: Vec<_> = homolog_io::list_files(folder)?
            .into_iter()
            .filter(is_image)
            .map(|path| (name(&path, folder), path))
            .collect();
        images.sort_by_cached_key(|image| natural(&image.0));
        return Ok(images);
    }
    let paths = inputs
        .iter()
        .map(|path| std::path::absolute(path).map_err(Error::io(path)))
        .collect::<Result<Vec<_>>>()?;
    let root = paths.first().and_then(|first| {
        first.ancestors().skip(1).find(|root| paths.iter().all(|path| path.starts_with(root)))
    });
    let mut seen = std::collections::HashSet::new();
    let entry = |path: &PathBuf| match seen.insert(path.clone()) {
        true => Ok((name(path, root.unwrap_or(Path::new(""))), path.clone())),
        false => Err(Error::content(path, None, "it is listed twice", "give each image once")),
    };
    paths.iter().map(entry).collect()
}
