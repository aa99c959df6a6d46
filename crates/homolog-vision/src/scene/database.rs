//! COLMAP's database. Rows are only ever added, an image or a pair in one transaction.

use std::path::{Path, PathBuf};

use bytemuck::{cast_slice, pod_collect_to_vec};
use homolog_core::keypoints::matching_of;
use homolog_io::{Error, Result};
use rusqlite::{
    Connection, OpenFlags, OptionalExtension, Params, Row, TransactionBehavior, params,
};

use super::work::{About, Photo, TwoViews};
use crate::projective::{Matrix3, adjugate, product, project, transposed};
use crate::{Geometry, ImageMatching};

const FORMAT_VERSION: i64 = 1;
/// COLMAP's numbers for a camera model, and for what a pair's geometry is.
const SIMPLE_RADIAL: i64 = 2;
const DEGENERATE: i64 = 1;
const UNCALIBRATED: i64 = 3;
const PLANAR_OR_PANORAMIC: i64 = 6;

pub(super) type Id = i64;

pub(super) struct Database {
    connection: Connection,
    pub path: PathBuf,
}

/// The lower id comes first.
fn pair_id([first, second]: [Id; 2]) -> i64 {
    2_147_483_647 * first.min(second) + first.max(second)
}

fn blob<T: bytemuck::Pod>(row: &Row, column: usize) -> rusqlite::Result<Vec<T>> {
    Ok(pod_collect_to_vec(row.get_ref(column)?.as_bytes_or_null()?.unwrap_or_default()))
}

impl Database {
    fn failure(path: &Path) -> impl Fn(rusqlite::Error) -> Error {
        move |error| {
            Error::content(
                path,
                None,
                error,
                "give a new or a whole COLMAP database, on a disk with room, that no other program is writing",
            )
        }
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        // An absolute path is never taken for one of SQLite's special names.
        let path = std::path::absolute(path).map_err(Error::io(path))?;
        let connection = Connection::open_with_flags(&path, flags).map_err(Self::failure(&path))?;
        connection
            .busy_timeout(std::time::Duration::from_secs(30))
            .map_err(Self::failure(&path))?;
        let database = Self { connection, path };
        let version =
            match database.has("SELECT 1 FROM sqlite_master WHERE name = 'homolog'", [])? {
                true => database.row("SELECT format_version FROM homolog", [], |row| row.get(0))?,
                false => None,
            };
        match version.unwrap_or(FORMAT_VERSION) {
            ..=FORMAT_VERSION => Ok(database),
            version => Err(Error::content(
                &database.path,
                None,
                format!("its format version {version} is newer than {FORMAT_VERSION}"),
                "upgrade homolog",
            )),
        }
    }

    /// Opens or creates it, for features from one `extractor`.
    pub fn open(path: &Path, extractor: &str) -> Result<Self> {
        let database =
            Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
        if database.has("SELECT 1 FROM sqlite_master", [])?
            && !database
                .has("SELECT 1 FROM pragma_table_info('images') WHERE name = 'camera_id'", [])?
        {
            return Err(Error::content(
                path,
                None,
                "it is a database, but not COLMAP's",
                "name another file",
            ));
        }
        database.write(|| {
            database.connection.execute_batch(include_str!("schema.sql"))?;
            database.connection.execute(
                "INSERT INTO homolog SELECT ? WHERE NOT EXISTS (SELECT 1 FROM homolog)",
                [FORMAT_VERSION],
            )
        })?;
        let earlier = database.row(
            "SELECT extractor FROM homolog_photos JOIN keypoints USING (image_id)",
            [],
            |row| row.get::<_, String>(0),
        )?;
        match earlier.filter(|earlier| earlier != extractor) {
            Some(earlier) => Err(Error::content(
                path,
                None,
                format!("its features are from {earlier}, and not from {extractor}"),
                "use that extractor, or a new database",
            )),
            None => Ok(database),
        }
    }

    fn row<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.find(query, values, read).map_err(Self::failure(&self.path))
    }

    fn find<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> rusqlite::Result<Option<T>> {
        self.connection.prepare_cached(query)?.query_row(values, read).optional()
    }

    fn has(&self, query: &str, values: impl Params) -> Result<bool> {
        Ok(self.row(query, values, |_| Ok(()))?.is_some())
    }

    fn insert(&self, statement: &str, values: impl Params) -> rusqlite::Result<Id> {
        self.connection.prepare_cached(statement)?.insert(values)
    }

    fn write<T>(&self, work: impl FnOnce() -> rusqlite::Result<T>) -> Result<T> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate);
        transaction
            .and_then(|transaction| work().and_then(|result| transaction.commit().map(|()| result)))
            .map_err(Self::failure(&self.path))
    }

    /// The image of this name, if it has our features and still has their keypoints.
    pub fn known(&self, name: &str) -> Result<Option<(Id, About)>> {
        let query = "SELECT image_id, about FROM images JOIN homolog_photos USING (image_id) JOIN keypoints USING (image_id) WHERE name = ?";
        let found = self.row(query, [name], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
        Ok(found.and_then(|(id, about)| Some((id, serde_json::from_str(&about).ok()?))))
    }

    /// As [`Photo::decode`] takes it.
    pub fn photo(&self, id: Id) -> Result<(String, Vec<u8>)> {
        Ok(self
            .row("SELECT about, features FROM homolog_photos WHERE image_id = ?", [id], |row| {
                row.try_into()
            })?
            .unwrap_or_default())
    }

    fn keypoints(&self, id: Id) -> rusqlite::Result<Option<Vec<[f32; 2]>>> {
        self.find("SELECT cols, data FROM keypoints WHERE image_id = ?", [id], |row| {
            Ok(blob::<f32>(row, 1)?
                .chunks_exact(row.get::<_, u32>(0)?.max(2) as usize)
                .map(|row| [row[0], row[1]])
                .collect())
        })
    }

    /// A new image, with the camera of an earlier one from the same `device`.
    fn add_image(&self, name: &str, about: &About, device: Option<&str>) -> rusqlite::Result<Id> {
        let number = |query: &str, value: &dyn rusqlite::ToSql| {
            self.find(query, [value], |row| row.get::<_, Id>(0))
        };
        let (camera, [width, height]) = (&about.camera, about.camera.size);
        // Before COLMAP 3.12 images had no frames, and the mapper wants all or none to have one.
        let has_frames = number(
            "SELECT EXISTS (SELECT 1 FROM frames) OR NOT EXISTS (SELECT ? FROM images)",
            &1,
        )? == Some(1);
        let camera_id = match number("SELECT camera_id FROM homolog_photos JOIN images USING (image_id) WHERE device = ?", &device)? {
            Some(id) => id,
            None => self.insert(
                "INSERT INTO cameras (model, width, height, params, prior_focal_length) VALUES (?, ?, ?, ?, ?)",
                params![SIMPLE_RADIAL, width, height, cast_slice::<_, u8>(&camera.parameters()), camera.focal.is_some()],
            )?,
        };
        let id = self.insert(
            "INSERT INTO images (name, camera_id) VALUES (?, ?)",
            params![name, camera_id],
        )?;
        if has_frames {
            let rig = number(
                "SELECT rig_id FROM rigs WHERE ref_sensor_id = ? AND ref_sensor_type = 0",
                &camera_id,
            )?
            .map_or_else(
                || {
                    self.insert(
                        "INSERT INTO rigs (ref_sensor_id, ref_sensor_type) VALUES (?, 0)",
                        [camera_id],
                    )
                },
                Ok,
            )?;
            let frame = self.insert("INSERT INTO frames (rig_id) VALUES (?)", [rig])?;
            self.insert("INSERT INTO frame_data (frame_id, data_id, sensor_id, sensor_type) VALUES (?, ?, ?, 0)", [frame, id, camera_id])?;
        }
        Ok(id)
    }

    /// Gives its id, or why it does not fit the image of that name which is already there.
    pub fn add_photo(
        &self,
        name: &str,
        mut photo: Photo,
        single_camera: bool,
    ) -> Result<Result<Id, String>> {
        let size = photo.about.camera.size;
        let mut device = if single_camera {
            Some(format!("{size:?}"))
        } else {
            photo.about.camera.device.clone()
        };
        self.write(|| {
            let query = "SELECT image_id, width, height FROM images JOIN cameras USING (camera_id) WHERE name = ?";
            let id = match self.find(query, [name], |row| <(Id, u32, u32)>::try_from(row))? {
                Some((_, width, height)) if [width, height] != size => {
                    return Ok(Err(format!("the database has an image of {width} × {height} pixels under this name; rename it, or use a new database")));
                }
                Some((id, ..)) => {
                    device = None;
                    id
                }
                None => self.add_image(name, &photo.about, device.as_deref())?,
            };
            let own = photo.positions();
            match self.keypoints(id)? {
                Some(keypoints) if keypoints == own => {}
                Some(keypoints) => photo = photo.snapped(&keypoints),
                None => _ = self.insert("INSERT INTO keypoints (image_id, rows, cols, data) VALUES (?, ?, 2, ?)", params![id, own.len() as i64, cast_slice::<_, u8>(&own)])?,
            }
            let (about, features) = photo.encode();
            self.insert("INSERT OR REPLACE INTO homolog_photos VALUES (?, ?, ?, ?, ?)", params![id, photo.features.extractor, device, about, features]).map(Ok)
        })
    }

    /// The numbers of matches and of inliers, if any program has matched this pair.
    pub fn counts(&self, ids: [Id; 2]) -> Result<Option<[usize; 2]>> {
        let query = "SELECT (SELECT rows FROM matches WHERE pair_id = ?1), (SELECT rows FROM two_view_geometries WHERE pair_id = ?1)";
        let found =
            self.row(query, [pair_id(ids)], |row| <(Option<u32>, Option<u32>)>::try_from(row))?;
        Ok(found.and_then(|(matches, inliers)| {
            Some([matches.or(inliers)?, inliers.unwrap_or(0)].map(|count| count as usize))
        }))
    }

    /// Each pair's first image has the lower id. One that another run added meanwhile stays as it is.
    pub fn add_pairs(&self, pairs: &[([Id; 2], TwoViews)]) -> Result<()> {
        let add = |statement: &str, values: &[&dyn rusqlite::ToSql]| {
            self.connection.prepare_cached(statement)?.execute(values)
        };
        self.write(|| {
            for (ids, views) in pairs {
                let id = pair_id(*ids);
                if add("INSERT OR IGNORE INTO matches (pair_id, rows, cols, data) VALUES (?, ?, 2, ?)", params![id, views.matches.len() as i64, cast_slice::<_, u8>(&views.matches)])? == 0 {
                    continue;
                }
                let config = views.homography.map(|_| PLANAR_OR_PANORAMIC).or(views.fundamental.map(|_| UNCALIBRATED)).unwrap_or(DEGENERATE);
                let [f, h] = [&views.fundamental, &views.homography].map(|matrix| matrix.as_ref().map(bytemuck::bytes_of));
                add(
                    "INSERT OR IGNORE INTO two_view_geometries (pair_id, rows, cols, data, config, F, H) VALUES (?, ?, 2, ?, ?, ?, ?)",
                    params![id, views.inliers.len() as i64, cast_slice::<_, u8>(&views.inliers), config, f, h],
                )?;
                add("INSERT OR REPLACE INTO homolog_pairs VALUES (?, ?)", params![id, cast_slice::<_, u8>(&views.confidence)])?;
            }
            Ok(())
        })
    }
}

/// The verified matches of two images of a database that [`super::match_collection`] wrote, by their names. Pairs index the
/// database's keypoints; positions and the matrix are in the images as displayed.
pub fn read_matches(path: &Path, names: [&str; 2]) -> Result<ImageMatching> {
    let database = Database::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let [left, right] = names.map(|name| {
        database.known(name)?.ok_or_else(|| {
            Error::content(path, None, format!("it has no features of {name:?}"), "check the name")
        })
    });
    let (left, right) = (left?, right?);
    let (ids, placements) =
        ([left.0, right.0], [left.1, right.1].map(|about| about.camera.placement()));
    let query = "SELECT data, F, confidence FROM two_view_geometries LEFT JOIN homolog_pairs USING (pair_id) WHERE pair_id = ?";
    let found = database.row(query, [pair_id(ids)], |row| {
        Ok((blob::<[u32; 2]>(row, 0)?, blob::<Matrix3>(row, 1)?, blob::<f32>(row, 2)?))
    })?;
    let ((pairs, matrix, confidence), is_turned) = (found.unwrap_or_default(), ids[0] > ids[1]);
    let entry = |(k, &[i, j]): (usize, &[u32; 2])| {
        (
            if is_turned { [j, i] } else { [i, j] }.map(|row| row as usize),
            confidence.get(k).copied().unwrap_or(0.0),
        )
    };
    let mut entries: Vec<_> = pairs.iter().enumerate().map(entry).collect();
    entries.sort_by_key(|entry| entry.0);
    let mut matching = matching_of(entries, "stored", 0);
    matching.confidence.take_if(|_| confidence.len() != pairs.len());
    let [left, right] = [0, 1].map(|side| {
        let (keypoints, back) = (
            database.keypoints(ids[side]).map_err(Database::failure(path))?.unwrap_or_default(),
            adjugate(placements[side]),
        );
        let points = matching
            .pairs
            .iter()
            .map(|pair| Some(project(&back, keypoints.get(pair[side])?.map(f64::from))));
        points.collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::content(
                path,
                None,
                "its matches name keypoints that it lacks",
                "start a new database",
            )
        })
    });
    let shown = |&matrix: &Matrix3| {
        product(
            transposed(placements[1]),
            product(if is_turned { transposed(matrix) } else { matrix }, placements[0]),
        )
    };
    let outliers =
        database.counts(ids)?.map_or(0, |[matches, inliers]| matches.saturating_sub(inliers));
    Ok(ImageMatching {
        matching,
        points: [left?, right?],
        model: matrix.first().map(|matrix| (Geometry::Fundamental, shown(matrix))),
        outliers,
    })
}
