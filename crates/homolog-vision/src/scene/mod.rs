//! From many photographs to a COLMAP database.
//!
//! The database is the run's only state. A [`Scene`] says what is left to do and stores what was done; [`Photo`] and
//! [`TwoViews`] are the work itself. [`match_collection`] joins them on one machine.

mod camera;
mod database;
mod images;
mod retrieval;
mod work;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use homolog_core::Control;
use homolog_core::error::require;
use homolog_core::keypoints::check_threshold;
use homolog_io::{self as io, Error, Names, Result};
use homolog_kernels::blocks;
use serde::{Deserialize, Serialize};

pub use database::read_matches;
pub use work::{Photo, TwoViews};

use crate::{Extractor, MAX_KEYPOINTS, Matcher};
use database::{Database, Id};

/// Up to this many images, `auto` matches all pairs.
const MOST_EXHAUSTIVE: usize = 60;
/// An image at work may take hundreds of megabytes, and its own steps use further threads.
const MOST_AT_ONCE: usize = 4;

/// Which pairs of images to match.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// All pairs of up to 60 images, and otherwise retrieval.
    #[default]
    Auto,
    Exhaustive,
    /// Each image with the next `neighbours`.
    Sequential,
    /// Each image with the `neighbours` that look most alike.
    Retrieval,
    /// By name.
    #[serde(untagged)]
    Listed(Vec<[String; 2]>),
    /// A table with two names in each row.
    #[serde(untagged)]
    File(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct SceneOptions {
    pub pairs: Pairing,
    pub neighbours: usize,
    pub max_keypoints: usize,
    /// All images of one size share a camera. Otherwise those do whose EXIF data names the same one.
    pub single_camera: bool,
    /// The confidence that a match must exceed. By default the matcher's own.
    pub threshold: Option<f64>,
    /// How far a match may be from its epipolar line. By default 3 pixels, and more in large images.
    pub max_error: Option<f64>,
    /// Of the verification's samples.
    pub seed: u64,
}

impl Default for SceneOptions {
    fn default() -> Self {
        Self {
            pairs: Pairing::Auto,
            neighbours: 15,
            max_keypoints: MAX_KEYPOINTS,
            single_camera: false,
            threshold: None,
            max_error: None,
            seed: 0,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct SceneReport {
    /// The names of the images that were used.
    pub images: Vec<String>,
    /// The names of the others, each with the reason.
    pub skipped: Vec<(String, String)>,
    /// For each verified pair: its two places in `images`, its matches and its inliers.
    pub pairs: Vec<[usize; 4]>,
    /// How many pairs were chosen.
    pub tried: usize,
    /// How many images and pairs this run did. The rest were in the database.
    pub extracted: usize,
    pub matched: usize,
}

/// A run in progress. Its pairs may be asked for once no image is pending.
pub struct Scene {
    database: Database,
    options: SceneOptions,
    images: Vec<(String, PathBuf)>,
    /// An image's id, or why it is skipped.
    states: Vec<Option<Result<Id, String>>>,
    /// `None` stands for all pairs.
    chosen: Option<BTreeSet<[usize; 2]>>,
    /// The last pair that was handed out.
    cursor: Option<[usize; 2]>,
    report: SceneReport,
}

fn ordered([a, b]: [usize; 2]) -> [usize; 2] {
    [a.min(b), a.max(b)]
}

fn listed_pairs(
    pairing: &Pairing,
    images: &[(String, PathBuf)],
) -> Result<Option<BTreeSet<[usize; 2]>>> {
    let names = Names::new(&images.iter().map(|image| image.0.clone()).collect::<Vec<_>>());
    let find = |name: &String| {
        names.find(name).ok_or_else(|| {
            homolog_core::Error::invalid(
                "pairs",
                format!("no image is named {name:?}"),
                "give its path from the images' folder",
            )
        })
    };
    let pairs = match pairing {
        Pairing::Listed(pairs) => {
            pairs.iter().map(|[a, b]| Ok([find(a)?, find(b)?])).collect::<Result<_>>()?
        }
        Pairing::File(path) => {
            require(
                path.exists(),
                "pairs",
                format!("{path:?}"),
                "auto, exhaustive, sequential, retrieval or a file that exists",
            )?;
            io::read_pairs(path, &[names.clone(), names], &Default::default())?
        }
        _ => return Ok(None),
    };
    Ok(Some(pairs.into_iter().filter(|[a, b]| a != b).map(ordered).collect()))
}

impl Scene {
    /// `inputs` is one folder, or the images. The `database` is made if it is not there.
    pub fn open(
        inputs: &[PathBuf],
        database: &Path,
        extractor: &Extractor,
        matcher: &Matcher,
        options: &SceneOptions,
    ) -> Result<Self> {
        require(options.neighbours > 0, "neighbours", options.neighbours, "one or more")?;
        require(options.max_keypoints > 0, "max_keypoints", options.max_keypoints, "one or more")?;
        check_threshold(options.threshold)?;
        crate::verify(
            [&[], &[]],
            crate::Geometry::Fundamental,
            options.max_error,
            0,
            &Control::default(),
        )?;
        matcher.check_extractor(extractor)?;
        io::check_destination(database)?;
        let images = images::list(inputs)?;
        if images.len() < 2 {
            let place = inputs.first().map_or(Path::new("images"), PathBuf::as_path);
            return Err(Error::content(
                place,
                None,
                "there are fewer than two images",
                "give a folder of JPEG, PNG, WebP or TIFF files, or a list of them",
            ));
        }
        let (chosen, database) =
            (listed_pairs(&options.pairs, &images)?, Database::open(database, extractor.name())?);
        let state = |(name, path): &(String, PathBuf)| {
            if path.file_name().is_some_and(|name| name.to_str().is_none()) {
                return Ok(Some(Err("its name is not UTF-8; rename it".into())));
            }
            Ok(database.known(name)?.map(|(id, about)| match io::stamp(path) {
                Ok(stamp) if stamp == about.stamp => Ok(id),
                Ok(_) => Err(
                    "it has changed since the database got it; rename it, or use a new database"
                        .into(),
                ),
                Err(error) => Err(error.to_string()),
            }))
        };
        let states = images.iter().map(state).collect::<Result<_>>()?;
        Ok(Self {
            database,
            options: options.clone(),
            images,
            states,
            chosen,
            cursor: None,
            report: SceneReport::default(),
        })
    }

    /// The images that have yet to be read, each with its number.
    pub fn pending_images(&self) -> Vec<(usize, PathBuf)> {
        (0..self.images.len())
            .filter(|&k| self.states[k].is_none())
            .map(|k| (k, self.images[k].1.clone()))
            .collect()
    }

    /// Stores an image, or notes why it could not be read.
    pub fn add_image(&mut self, number: usize, photo: Result<Photo, String>) -> Result<()> {
        let (name, path) = &self.images[number];
        let state = match photo {
            Ok(photo) => self.database.add_photo(name, photo, self.options.single_camera)?,
            Err(reason) => Err(reason.trim_start_matches(&format!("{}: ", path.display())).into()),
        };
        self.report.extracted += usize::from(state.is_ok());
        self.states[number] = Some(state);
        Ok(())
    }

    fn id(&self, number: usize) -> Option<Id> {
        self.states[number].as_ref()?.as_ref().ok().copied()
    }

    fn usable(&self) -> Vec<usize> {
        (0..self.images.len()).filter(|&k| self.id(k).is_some()).collect()
    }

    /// An image as [`Photo::decode`] takes it.
    pub fn stored(&self, number: usize) -> Result<(String, Vec<u8>)> {
        self.database.photo(self.id(number).unwrap_or_default())
    }

    /// Settles which pairs to match, and says how many they are.
    pub fn choose_pairs(&mut self, control: &Control) -> Result<usize> {
        let (usable, most) = (self.usable(), self.options.neighbours);
        if let Some((k, Some(Err(reason)))) = self
            .states
            .iter()
            .enumerate()
            .find(|state| usable.len() < 2 && matches!(state.1, Some(Err(_))))
        {
            return Err(Error::content(
                &self.images[k].1,
                None,
                reason,
                "fewer than two images are left to match",
            ));
        }
        let partners = match self.options.pairs {
            Pairing::Sequential => Some(
                (0..usable.len()).map(|k| (k + 1..usable.len()).take(most).collect()).collect(),
            ),
            Pairing::Auto if usable.len() <= MOST_EXHAUSTIVE => None,
            Pairing::Auto | Pairing::Retrieval => {
                let features = |k: usize| {
                    Ok(Photo::decode(&self.database.path, self.stored(usable[k])?)?.features)
                };
                Some(retrieval::neighbours(usable.len(), features, most, control)?)
            }
            _ => None,
        };
        if let Some(partners) = partners {
            let pairs = partners
                .iter()
                .enumerate()
                .flat_map(|(k, own): (_, &Vec<_>)| own.iter().map(move |&other| [k, other]));
            self.chosen = Some(pairs.map(|pair| ordered(pair.map(|k| usable[k]))).collect());
        }
        Ok(self.chosen.as_ref().map_or(usable.len() * (usable.len() - 1) / 2, BTreeSet::len))
    }

    /// The chosen pairs of usable images after one, in order, with their ids.
    fn pairs_after(&self, last: Option<[usize; 2]>) -> impl Iterator<Item = ([usize; 2], [Id; 2])> {
        let next = |&[a, b]: &[usize; 2]| match &self.chosen {
            Some(chosen) => chosen.range([a, b + 1]..).next().copied(),
            None => {
                [[a, b + 1], [a + 1, a + 2]].into_iter().find(|pair| pair[1] < self.images.len())
            }
        };
        std::iter::successors(Some(last.unwrap_or([0, 0])), next)
            .skip(1)
            .filter_map(|[a, b]| Some(([a, b], [self.id(a)?, self.id(b)?])))
    }

    /// Up to `count` more of the pairs that the database lacks, each in the order to match it in.
    pub fn next_pairs(&mut self, count: usize) -> Result<Vec<[usize; 2]>> {
        let (mut found, mut cursor) = (Vec::new(), self.cursor);
        for (pair @ [a, b], ids) in self.pairs_after(cursor) {
            if found.len() == count {
                break;
            } else if self.database.counts(ids)?.is_none() {
                found.push(if ids[0] < ids[1] { pair } else { [b, a] });
            }
            cursor = Some(pair);
        }
        self.cursor = cursor;
        Ok(found)
    }

    pub fn add_pairs(&mut self, pairs: Vec<([usize; 2], TwoViews)>) -> Result<()> {
        self.report.matched += pairs.len();
        let with_ids =
            |(pair, views): ([usize; 2], _)| (pair.map(|k| self.id(k).unwrap_or_default()), views);
        self.database.add_pairs(&pairs.into_iter().map(with_ids).collect::<Vec<_>>())
    }

    /// Closes the database.
    pub fn finish(self) -> Result<SceneReport> {
        let (usable, mut report) = (self.usable(), self.report.clone());
        for (pair, ids) in self.pairs_after(None) {
            let ([a, b], [matches, inliers]) = (
                pair.map(|k| usable.partition_point(|&other| other < k)),
                self.database.counts(ids)?.unwrap_or_default(),
            );
            report.tried += 1;
            report.pairs.extend((inliers > 0).then_some([a, b, matches, inliers]));
        }
        for ((name, _), state) in self.images.into_iter().zip(self.states) {
            match state {
                Some(Err(reason)) => report.skipped.push((name, reason)),
                _ => report.images.push(name),
            }
        }
        Ok(report)
    }
}

/// Extracts each of the `inputs` once, matches and verifies their pairs, and adds it all to a COLMAP `database`. What
/// that already holds is kept and not done again. `inputs` is one folder, or the images.
pub fn match_collection(
    inputs: &[PathBuf],
    database: &Path,
    extractor: &Extractor,
    matcher: &Matcher,
    options: &SceneOptions,
    control: &Control,
) -> Result<SceneReport> {
    let (mut scene, threads, quiet) = (
        Scene::open(inputs, database, extractor, matcher, options)?,
        rayon::current_num_threads(),
        &control.quiet(),
    );
    let pending = scene.pending_images();
    for (batch, done) in
        pending.chunks(threads.min(MOST_AT_ONCE)).zip((0..).step_by(threads.min(MOST_AT_ONCE)))
    {
        control.report("extracting", done, pending.len());
        for (number, photo) in blocks::map(batch.iter().collect(), |(number, path)| {
            (*number, Photo::read(path, extractor, options.max_keypoints, quiet))
        }) {
            control.check()?;
            scene.add_image(number, photo.map_err(|error| error.to_string()))?;
        }
    }
    let total = scene.choose_pairs(control)?;
    while let batch @ [_, ..] = &scene.next_pairs(2 * threads)?[..] {
        control.report("matching", scene.report.matched, total);
        let numbers: BTreeSet<usize> = batch.as_flattened().iter().copied().collect();
        let stored = numbers.iter().map(|&k| scene.stored(k)).collect::<Result<_>>()?;
        let photos = blocks::map(stored, |stored| Photo::decode(database, stored))
            .into_iter()
            .collect::<Result<Vec<_>>>()?;
        let views = |(): &mut (), pair: &[usize; 2]| {
            Ok((
                *pair,
                TwoViews::of(
                    pair.map(|k| &photos[numbers.range(..k).count()]),
                    matcher,
                    options,
                    quiet,
                )?,
            ))
        };
        scene.add_pairs(
            blocks::map_in_order(batch.iter().collect(), || (), views)
                .into_iter()
                .collect::<Result<_>>()?,
        )?;
    }
    scene.finish()
}
