//! The features file: a NumPy `.npz` archive with one array for each field of [`Features`].

use std::io::Read;
use std::path::Path;

use homolog_core::Features;
use ndarray::Array2;
use npyz::{AutoSerialize, WriterBuilder};

use crate::{Archive, Error, Result, npy};

const FEATURES_VERSION: u64 = 1;
const CURE: &str =
    "save keypoints (n × 2), descriptors (n × d) and size (width, height) with numpy.savez";
const KIND: [&str; 2] = ["a .npz file", CURE];

fn array<T: AutoSerialize + Copy>(
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> std::io::Result<Vec<u8>> {
    let (mut bytes, shape) =
        (Vec::new(), shape.iter().map(|&count| count as u64).collect::<Vec<_>>());
    let mut writer =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(values)?;
    writer.finish()?;
    Ok(bytes)
}

fn entries(features: &Features) -> std::io::Result<Vec<(String, Vec<u8>)>> {
    let count = features.len();
    let mut arrays = vec![
        ("format_version", array(&[], [FEATURES_VERSION])),
        ("keypoints", array(&[count, 2], features.keypoints.as_flattened().iter().copied())),
        ("descriptors", array(features.descriptors.shape(), features.descriptors.iter().copied())),
        ("size", array(&[2], features.size)),
    ];
    arrays.extend(
        columns(features).map(|(name, values)| (name, array(&[count], values.iter().copied()))),
    );
    arrays.extend(
        features.extractor.as_ref().map(|name| ("extractor", array(&[name.len()], name.bytes()))),
    );
    arrays.into_iter().map(|(name, bytes)| Ok((format!("{name}.npy"), bytes?))).collect()
}

/// Whether the file starts as an archive does, and so is no image.
pub fn holds_features(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"PK\x03\x04"
}

/// The optional values of each keypoint, by name.
fn columns(features: &Features) -> impl Iterator<Item = (&'static str, &Vec<f32>)> + Clone {
    let all = [
        ("scores", &features.scores),
        ("scales", &features.scales),
        ("orientations", &features.orientations),
    ];
    all.into_iter().filter_map(|(name, values)| Some((name, values.as_ref()?)))
}

/// A row for each keypoint, without its descriptor.
pub fn keypoints_csv(features: &Features) -> String {
    let header = columns(features)
        .fold("x,y".to_owned(), |line, (name, _)| line + "," + name.trim_end_matches('s'));
    let row = |(k, [x, y]): (usize, &[f32; 2])| {
        columns(features)
            .fold(format!("{x},{y}"), |line, (_, values)| format!("{line},{}", values[k]))
    };
    [header]
        .into_iter()
        .chain(features.keypoints.iter().enumerate().map(row))
        .map(|line| line + "\n")
        .collect()
}

/// All the fields, as one object.
pub fn features_json(features: &Features) -> String {
    let descriptors: Vec<_> =
        features.descriptors.rows().into_iter().map(|row| row.to_vec()).collect();
    let mut object = serde_json::json!({"keypoints": features.keypoints, "descriptors": descriptors, "size": features.size, "extractor": features.extractor});
    columns(features).for_each(|(name, values)| object[name] = values.as_slice().into());
    object.to_string() + "\n"
}

/// Writes the file whole or not at all.
pub fn write_features(path: &Path, features: &Features) -> Result<()> {
    features.validate()?;
    Archive::write(path, &entries(features).map_err(Error::io(path))?)
}

/// The content of that file.
pub fn features_bytes(features: &Features) -> Vec<u8> {
    let mut bytes = Vec::new();
    entries(features)
        .and_then(|entries| Archive::pack(std::io::Cursor::new(&mut bytes), &entries))
        .expect("memory takes any write");
    bytes
}

/// The reverse. Errors name the `path`.
pub fn features_of_bytes(path: &Path, bytes: Vec<u8>) -> Result<Features> {
    unpack(path, Archive::from_bytes(path, bytes, KIND)?)
}

/// Reads what [`write_features`] wrote, or what `numpy.savez` wrote under the same names.
pub fn read_features(path: &Path) -> Result<Features> {
    unpack(path, Archive::open(path, KIND)?)
}

fn unpack(path: &Path, mut archive: Archive) -> Result<Features> {
    let refuse = |problem: String| Error::content(path, None, problem, CURE);
    let mut read = |name: &str| -> Result<Option<Array2<f64>>> {
        let Some(bytes) = archive.read(&format!("{name}.npy"))? else { return Ok(None) };
        npy::reals(path, &bytes, &|problem| refuse(format!("{name}: {problem}"))).map(Some)
    };
    if let Some(version) =
        read("format_version")?.iter().flatten().find(|&&version| version > FEATURES_VERSION as f64)
    {
        return Err(Error::content(
            path,
            None,
            format!("its format version {version} is newer than {FEATURES_VERSION}"),
            "upgrade homolog",
        ));
    }
    let [keypoints, descriptors, size] = ["keypoints", "descriptors", "size"]
        .map(|name| read(name)?.ok_or_else(|| refuse(format!("it has no array {name:?}"))));
    let (keypoints, descriptors, size) =
        (keypoints?, descriptors?, size?.into_iter().collect::<Vec<_>>());
    if keypoints.ncols() != 2 && !keypoints.is_empty() {
        return Err(refuse(format!("its keypoints have the shape {:?}", keypoints.shape())));
    } else if size.len() != 2 || size.iter().any(|&side| f64::from(side as u32) != side) {
        return Err(refuse("its size is not two whole numbers".into()));
    }
    let mut column = |name| {
        Ok::<_, Error>(
            read(name)?.map(|values| values.iter().map(|&value| value as f32).collect::<Vec<_>>()),
        )
    };
    let features = Features {
        keypoints: keypoints.iter().map(|&at| at as f32).collect::<Vec<_>>().as_chunks().0.to_vec(),
        descriptors: descriptors.mapv(|value| value as f32),
        size: [size[0] as u32, size[1] as u32],
        scores: column("scores")?,
        scales: column("scales")?,
        orientations: column("orientations")?,
        extractor: column("extractor")?.map(|bytes| {
            String::from_utf8_lossy(&bytes.iter().map(|&byte| byte as u8).collect::<Vec<_>>())
                .into()
        }),
    };
    features.validate().map_err(Error::rule(path))?;
    Ok(features)
}
