//! Reading and resizing images.

use std::path::{Path, PathBuf};

use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use homolog_core::error::require;
use homolog_io::{Error, Result};
use homolog_kernels::plane::Plane;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, Limits};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;

/// Larger images are refused before they are decoded.
pub const MOST_PIXELS: u64 = 250_000_000;

/// Grey or colour pixels of 8 or 16 bits, perhaps with alpha.
#[derive(Clone, Debug, PartialEq)]
pub struct Image(DynamicImage);

/// The channel types that an [`Image`] can be built from.
pub trait Channel: image::Primitive + Into<f32> {
    #[doc(hidden)]
    fn image(size: [u32; 2], channels: usize, values: Vec<Self>) -> Option<DynamicImage>;
}

macro_rules! channel {
    ($type:ty: $($count:literal => $variant:ident),*) => {
        impl Channel for $type {
            fn image([width, height]: [u32; 2], channels: usize, values: Vec<Self>) -> Option<DynamicImage> {
                match channels {
                    $($count => ImageBuffer::from_raw(width, height, values).map(DynamicImage::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

channel!(u8: 1 => ImageLuma8, 2 => ImageLumaA8, 3 => ImageRgb8, 4 => ImageRgba8);
channel!(u16: 1 => ImageLuma16, 2 => ImageLumaA16, 3 => ImageRgb16, 4 => ImageRgba16);

fn check_pixels([width, height]: [u64; 2]) -> homolog_core::Result<()> {
    let rule = format!("an image of at most {} megapixels", MOST_PIXELS / 1_000_000);
    require(
        width.saturating_mul(height) <= MOST_PIXELS,
        "image",
        format!("a size of {width} × {height} pixels"),
        &rule,
    )
}

impl Image {
    /// From rows of grey, grey and alpha, RGB or RGBA pixels.
    pub fn new<T: Channel>(
        [width, height]: [usize; 2],
        channels: usize,
        values: &[T],
    ) -> homolog_core::Result<Self> {
        check_pixels([width as u64, height as u64])?;
        let fits = !values.is_empty() && values.len() == width * height * channels;
        let image = fits
            .then(|| T::image([width as u32, height as u32], channels, values.to_vec()))
            .flatten();
        let problem = format!("the shape ({height}, {width}, {channels}) is not allowed");
        image.map(Self::stretched).ok_or_else(|| {
            homolog_core::Error::invalid(
                "image",
                problem,
                "use rows of pixels with 1 to 4 channels",
            )
        })
    }

    /// Cameras store 8 to 14 bits in files of 16, which would otherwise look black.
    fn stretched(mut image: DynamicImage) -> Self {
        let values: &mut [u16] = match &mut image {
            DynamicImage::ImageLuma16(pixels) => pixels,
            DynamicImage::ImageRgb16(pixels) => pixels,
            _ => &mut [],
        };
        let top = values.iter().copied().max().unwrap_or_default();
        if let Some(white) = [255, 1023, 4095, 16383].into_iter().find(|&white| top <= white) {
            let factor = f32::from(u16::MAX) / f32::from(white);
            values.iter_mut().for_each(|value| *value = (f32::from(*value) * factor + 0.5) as u16);
        }
        Self(image)
    }

    /// Reads JPEG, PNG, WebP or TIFF, turned as its EXIF orientation says.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_turned(path).map(|read| read.0)
    }

    /// Also gives that orientation, as EXIF numbers it.
    pub(crate) fn read_turned(path: &Path) -> Result<(Self, u8)> {
        let mut reader = ImageReader::open(path)
            .and_then(ImageReader::with_guessed_format)
            .map_err(Error::io(path))?;
        let refuse = |error: &dyn std::fmt::Display| {
            let problem = format!(
                "it is damaged or cannot be read as an image ({})",
                error.to_string().trim()
            );
            Error::content(path, None, problem, "give a whole JPEG, PNG, WebP or TIFF file")
        };
        let (mut limits, is_jpeg) = (Limits::default(), reader.format() == Some(ImageFormat::Jpeg));
        limits.max_alloc = Some(u64::MAX / 2);
        reader.limits(limits);
        let mut decoder = reader.into_decoder().map_err(|error| refuse(&error))?;
        let size: [u32; 2] = decoder.dimensions().into();
        check_pixels(size.map(u64::from))
            .and_then(|()| {
                homolog_core::memory::reserve(3.0 * decoder.total_bytes() as f64, || {
                    "decoding it".into()
                })
            })
            .map_err(Error::rule(path))?;
        let orientation = decoder.orientation().map_err(|error| refuse(&error))?;
        let mut image = if is_jpeg {
            whole_jpeg(&std::fs::read(path).map_err(Error::io(path))?, size)
                .map_err(|error| refuse(&error))?
        } else {
            DynamicImage::from_decoder(decoder).map_err(|error| refuse(&error))?
        };
        if size.contains(&0) {
            return Err(refuse(&"it has no pixels"));
        } else if image.color().bytes_per_pixel() > 2 * image.color().channel_count() {
            image = image.into_rgba16().into();
        }
        image.apply_orientation(orientation);
        Ok((Self::stretched(image), orientation.to_exif()))
    }

    /// The images in a folder and the folders below it, by name. Hidden ones are left out.
    pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = homolog_io::list_files(folder)?;
        paths.retain(|path| {
            ImageFormat::from_path(path).is_ok_and(|format| format.reading_enabled())
        });
        Ok(paths)
    }

    /// Width and height.
    pub fn size(&self) -> [u32; 2] {
        [self.0.width(), self.0.height()]
    }

    /// Red, green and blue, a byte each, without alpha.
    pub fn opaque(&self) -> Self {
        Self(self.0.to_rgb8().into())
    }

    /// Red, green and blue, a byte each, row by row. What is transparent shows white.
    pub fn rgb(&self) -> Vec<u8> {
        if !self.0.color().has_alpha() {
            return self.0.to_rgb8().into_raw();
        }
        let shown = |pixel: &[u8]| {
            [0, 1, 2].map(|k| (255 - u32::from(255 - pixel[k]) * u32::from(pixel[3]) / 255) as u8)
        };
        self.0.to_rgba8().chunks(4).flat_map(shown).collect()
    }

    /// Brightness from 0 to 1. What is transparent shows white.
    pub(crate) fn grey(&self) -> Plane {
        match self.0.as_flat_samples_u16() {
            Some(words) => self.brightness(words.samples, 65535.0),
            None => self.brightness(self.0.as_bytes(), 255.0),
        }
    }

    fn brightness<T: Channel + Sync>(&self, values: &[T], white: f32) -> Plane {
        fn convert<T: Channel, const N: usize>(
            values: &[T],
            out: &mut [f32],
            shade: impl Fn([f32; N]) -> f32,
        ) {
            out.iter_mut()
                .zip(values.as_chunks::<N>().0)
                .for_each(|(out, pixel)| *out = shade(pixel.map(Into::into)));
        }
        let (size, channels) =
            (self.size().map(|count| count as usize), usize::from(self.0.color().channel_count()));
        // Written around green, so that a grey image gives the same values in any number of channels.
        let luma = |r: f32, g: f32, b: f32| (g + 0.299 * (r - g) + 0.114 * (b - g)) / white;
        let over_white = |shade: f32, alpha: f32| shade + (1.0 - shade) * (1.0 - alpha / white);
        Plane::from_rows(size, |y, out| {
            let row = &values[y * size[0] * channels..];
            match channels {
                1 => convert(row, out, |[shade]| shade / white),
                2 => convert(row, out, |[shade, alpha]| over_white(shade / white, alpha)),
                3 => convert(row, out, |[r, g, b]| luma(r, g, b)),
                _ => convert(row, out, |[r, g, b, alpha]| over_white(luma(r, g, b), alpha)),
            }
        })
    }

    /// By a bilinear filter that widens as the image shrinks, as Pillow's does.
    pub fn resized(&self, size: [u32; 2]) -> Self {
        let mut target = DynamicImage::new(size[0], size[1], self.0.color());
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear));
        Resizer::new().resize(&self.0, &mut target, &options).expect("both have one pixel type");
        Self(target)
    }

    /// A smaller copy, if a side is longer than `longest`.
    pub(crate) fn reduced(&self, longest: u32) -> Option<Self> {
        let factor = f64::from(longest) / f64::from(self.0.width().max(self.0.height()));
        (factor < 1.0).then(|| {
            self.resized(self.size().map(|side| (f64::from(side) * factor).round().max(1.0) as u32))
        })
    }

    /// Where a position lies once the image has another size.
    pub fn rescale(&self, point: [f64; 2], size: [u32; 2]) -> [f64; 2] {
        [0, 1].map(|axis| {
            (point[axis] + 0.5) * f64::from(size[axis]) / f64::from(self.size()[axis]) - 0.5
        })
    }
}

/// The image crate runs this decoder leniently, which turns the rest of a damaged file grey in silence.
fn whole_jpeg(bytes: &[u8], size: [u32; 2]) -> Result<DynamicImage, String> {
    let options = DecoderOptions::default()
        .set_strict_mode(true)
        .set_max_width(usize::MAX)
        .set_max_height(usize::MAX);
    let pixels = JpegDecoder::new_with_options(ZCursor::new(bytes), options)
        .decode()
        .map_err(|error| error.to_string())?;
    let channels = pixels.len() / (size[0] as usize * size[1] as usize).max(1);
    u8::image(size, channels, pixels).ok_or_else(|| "its colours are of an unknown kind".into())
}
