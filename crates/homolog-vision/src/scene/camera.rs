//! What a photograph's file says about its camera, and how its stored pixels lie.

use std::path::Path;

use exif::{In, Tag, Value};
use serde::{Deserialize, Serialize};

use crate::projective::Matrix3;

/// The diagonal of a 35 mm frame.
const FULL_FRAME_MILLIMETRES: f64 = 43.27;
/// COLMAP's guess for an unknown focal length, in longer sides.
const USUAL_FOCAL: f64 = 1.2;

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct Camera {
    /// Width and height as stored, before the EXIF orientation, which COLMAP ignores.
    pub size: [u32; 2],
    pub orientation: u8,
    /// In pixels.
    pub focal: Option<f64>,
    /// Equal for photographs from one model of camera at one focal length.
    pub device: Option<String>,
}

impl Camera {
    /// Damaged EXIF data counts as none.
    pub fn of(path: &Path, [width, height]: [u32; 2], orientation: u8) -> Self {
        let size = if orientation > 4 { [height, width] } else { [width, height] };
        let read = |file| {
            exif::Reader::new()
                .continue_on_error(true)
                .read_from_container(&mut std::io::BufReader::new(file))
        };
        let data = std::fs::File::open(path)
            .ok()
            .and_then(|file| read(file).or_else(|error| error.distill_partial_result(drop)).ok());
        let field = |tag: Tag| data.as_ref()?.get_field(tag, In::PRIMARY);
        let number = |tag: Tag| {
            let value = match &field(tag)?.value {
                Value::Rational(values) => values.first()?.to_f64(),
                Value::SRational(values) => values.first()?.to_f64(),
                Value::Double(values) => *values.first()?,
                value => value.get_uint(0)?.into(),
            };
            value.is_normal().then_some(value)
        };
        let (longer, diagonal) =
            (f64::from(width.max(height)), f64::from(width).hypot(height.into()));
        let by_sensor = || {
            let millimetres = [25.4, 10.0, 1.0, 1e-3].get(
                (number(Tag::FocalPlaneResolutionUnit).unwrap_or(2.0) as usize).checked_sub(2)?,
            )?;
            // The resolution is that of the image as it was taken.
            let taken = [Tag::PixelXDimension, Tag::PixelYDimension]
                .into_iter()
                .filter_map(number)
                .reduce(f64::max)
                .unwrap_or(longer);
            Some(
                number(Tag::FocalLength)? * number(Tag::FocalPlaneXResolution)? / millimetres
                    * longer
                    / taken,
            )
        };
        let by_equivalent = number(Tag::FocalLengthIn35mmFilm)
            .map(|focal| focal / FULL_FRAME_MILLIMETRES * diagonal);
        let focal = by_equivalent
            .or_else(by_sensor)
            .filter(|focal| (0.1..100.0).contains(&(focal / longer)));
        let text = |tag: Tag| Some(field(tag)?.display_value().to_string());
        let lens = focal.or(number(Tag::FocalLength));
        let device = text(Tag::Model).zip(lens).map(|(model, lens)| {
            format!("{} {model} {lens} {size:?}", text(Tag::Make).unwrap_or_default())
        });
        Self { size, orientation, focal, device }
    }

    /// Those of COLMAP's SIMPLE_RADIAL: focal length, centre and distortion.
    pub fn parameters(&self) -> [f64; 4] {
        let [width, height] = self.size.map(f64::from);
        [self.focal.unwrap_or(USUAL_FOCAL * width.max(height)), width / 2.0, height / 2.0, 0.0]
    }

    /// From our positions in the displayed image to COLMAP's in the stored one, whose first corner is (0, 0).
    pub fn placement(&self) -> Matrix3 {
        let flips = [[2, 3, 7, 8], [3, 4, 6, 7]].map(|flipped| flipped.contains(&self.orientation));
        let [x, y] = [0, 1].map(|axis| {
            let (sign, shift) =
                if flips[axis] { (-1.0, f64::from(self.size[axis]) - 0.5) } else { (1.0, 0.5) };
            if (axis == 0) == (self.orientation <= 4) {
                [sign, 0.0, shift]
            } else {
                [0.0, sign, shift]
            }
        });
        [x, y, [0.0, 0.0, 1.0]]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::projective::project;

    #[test]
    fn placement_undoes_each_orientation() {
        for orientation in 1..=8 {
            let mut shown = image::DynamicImage::from(image::GrayImage::from_fn(5, 3, |x, y| {
                [(10 * x + y) as u8].into()
            }));
            shown.apply_orientation(image::metadata::Orientation::from_exif(orientation).unwrap());
            let camera = Camera::of(Path::new(""), [shown.width(), shown.height()], orientation);
            for (x, y, pixel) in shown.to_luma8().enumerate_pixels() {
                let wanted = [pixel[0] / 10, pixel[0] % 10].map(|at| f64::from(at) + 0.5);
                assert_eq!(project(&camera.placement(), [x.into(), y.into()]), wanted);
            }
        }
    }
}
