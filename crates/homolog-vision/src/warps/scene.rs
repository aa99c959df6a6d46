//! A scene of photographs on several planes, with relief, and two cameras that look at it.

use std::f64::consts::{PI, TAU};

use homolog_kernels::plane::Plane;
use image::codecs::jpeg::JpegEncoder;
use image::{ExtendedColorType, ImageFormat};
use rand::RngExt;
use rand_pcg::Pcg64Mcg as Rng;

use crate::Image;
use crate::projective::{Matrix3, adjugate, lifted, product, project, scaling};

/// Each photograph becomes a square tile of this side.
const TILE: usize = 512;
const LEVELS: usize = 3;

/// A grey tile, at its full size and halved again and again.
pub(super) struct Texture([Vec<u8>; LEVELS]);

fn bytes(plane: &Plane) -> Vec<u8> {
    (0..plane.height).flat_map(|y| plane.row(y)).map(|shade| (255.0 * shade + 0.5) as u8).collect()
}

impl Texture {
    pub const BYTES: f64 = 1.4 * (TILE * TILE) as f64;

    pub fn new(photo: &Image) -> Self {
        Self(std::array::from_fn(|level| bytes(&photo.resized([TILE as u32 >> level; 2]).grey())))
    }
}

/// A plane that is tiled with photographs.
struct Layer {
    /// Chooses the tiles that each view sees. If they differ, nothing on this layer matches.
    tilings: [u64; 2],
    /// From each view's pixels to the plane.
    to_plane: [Matrix3; 2],
    /// Takes the part of the plane that is filled to the square from −1 to 1. The background has no end.
    outline: Option<Matrix3>,
}

pub(super) struct Scene<'a> {
    textures: &'a [Texture],
    size: [usize; 2],
    /// From the front to the background.
    layers: Vec<Layer>,
    /// For each view, the level of the textures that suits its zoom.
    levels: [usize; 2],
    /// Ridges, by their wave vector, phase and height. They shift the left view along `parallax`.
    relief: Vec<[f64; 4]>,
    parallax: [f64; 2],
}

fn rotation(angle: f64) -> Matrix3 {
    let (sin, cos) = angle.sin_cos();
    [[cos, -sin, 0.0], [sin, cos, 0.0], [0.0, 0.0, 1.0]]
}

fn spread(rng: &mut Rng, extent: f64) -> [f64; 2] {
    [(); 2].map(|()| rng.random_range(-extent..extent))
}

/// From the plane to pixels, for a camera at any roll that looks at it from `tilt` off its normal.
fn camera(rng: &mut Rng, size: [usize; 2], zoom: f64, tilt: f64) -> Matrix3 {
    let (longest, shift) = (size[0].max(size[1]) as f64, spread(rng, 0.2));
    let slanted = [
        [zoom * tilt.cos(), 0.0, 0.0],
        [0.0, zoom, 0.0],
        [zoom * tilt.sin() / (longest * rng.random_range(1.6..4.0)), 0.0, 1.0],
    ];
    let centred = scaling([1.0; 2], [0, 1].map(|axis| size[axis] as f64 * (0.5 + shift[axis])));
    [rotation(rng.random_range(0.0..TAU)), slanted, rotation(rng.random_range(0.0..TAU))]
        .into_iter()
        .fold(centred, product)
}

impl<'a> Scene<'a> {
    pub fn random(textures: &'a [Texture], rng: &mut Rng) -> Self {
        let size = [rng.random_range(320..640), rng.random_range(288..512)];
        let size = if rng.random_bool(0.1) { size.map(|side| side * 7 / 4) } else { size };
        let near = rng.random_range(0.7..1.3);
        let far = near
            * if rng.random_bool(0.3) {
                rng.random_range(-2.1..-0.4f64).exp2()
            } else {
                rng.random_range(0.75..1.1)
            };
        let steep = if rng.random_bool(0.45) {
            rng.random_range(0.6..1.12)
        } else {
            rng.random_range(0.0..0.6)
        };
        let mut poses = [(near, rng.random_range(0.0..0.35)), (far, steep)];
        poses.rotate_left(usize::from(rng.random_bool(0.35)));
        let cameras = poses.map(|(zoom, tilt)| camera(rng, size, zoom, tilt));
        let levels = poses.map(|(zoom, tilt)| {
            ((0.3 - (zoom * tilt.cos().sqrt()).log2()) as usize).min(LEVELS - 1)
        });
        let parallax: [f64; 2] = rng.random_range(0.0..TAU).sin_cos().into();

        let (flat, unrelated) = (rng.random_bool(0.45), rng.random_bool(0.08));
        let objects = if flat { 0 } else { rng.random_range(0..5) };
        let layer = |number: usize| {
            let (tiling, depth) = (
                rng.random::<u64>(),
                if number < objects { rng.random_range(-45.0..45.0) } else { 0.0 },
            );
            // Nearer planes move further, and slanted ones by an amount that grows across them.
            let slant = spread(rng, 0.004).map(|slope| slope * depth);
            let moved = [0, 1].map(|axis| {
                [
                    f64::from(axis == 0) + parallax[axis] * slant[0],
                    f64::from(axis == 1) + parallax[axis] * slant[1],
                    parallax[axis] * depth,
                ]
            });
            let origin =
                scaling([1.0; 2], spread(rng, 0.2 * TILE as f64).map(|at| at + TILE as f64 / 2.0));
            let to_plane = [cameras[0], product(cameras[1], [moved[0], moved[1], [0.0, 0.0, 1.0]])]
                .map(|camera| product(origin, adjugate(camera)));
            let extents = [(); 2].map(|()| 1.0 / rng.random_range(20.0..170.0));
            let place = scaling([1.0; 2], spread(rng, 250.0).map(|at| at - TILE as f64 / 2.0));
            let outline = product(
                scaling(extents, [0.0; 2]),
                product(rotation(rng.random_range(0.0..PI)), place),
            );
            let changed = unrelated || objects > 0 && rng.random_bool(0.15);
            Layer {
                tilings: [tiling, tiling.wrapping_add(changed.into())],
                to_plane,
                outline: (number < objects).then_some(outline),
            }
        };
        let layers = (0..=objects).map(layer).collect();
        let ridge = |_| {
            let (length, (sin, cos)) =
                (rng.random_range(70.0..500.0), rng.random_range(0.0..TAU).sin_cos());
            [cos / length, sin / length, rng.random(), length * rng.random_range(0.0..0.14)]
        };
        Self {
            textures,
            size,
            layers,
            levels,
            relief: (0..if flat { 0 } else { 3 }).map(ridge).collect(),
            parallax,
        }
    }

    /// Where a pixel of a view lies on a layer.
    fn on_layer(&self, layer: &Layer, side: usize, pixel: [f64; 2], height: f64) -> [f64; 2] {
        let [x, y] = project(&layer.to_plane[side], pixel);
        [x + height * self.parallax[0], y + height * self.parallax[1]]
    }

    fn height(&self, side: usize, [x, y]: [f64; 2]) -> f64 {
        let ridge = |&[u, v, phase, height]: &[f64; 4]| {
            let cycles = u * x + v * y + phase + 100.0;
            height * (cycles - f64::from(cycles as i32) - 0.5).abs()
        };
        if side == 0 { self.relief.iter().map(ridge).sum() } else { 0.0 }
    }

    /// The layer that a pixel sees, and the place on it.
    fn hit(&self, side: usize, pixel: [f64; 2]) -> (usize, [f64; 2]) {
        let height = self.height(side, pixel);
        let filled = |(number, layer): (usize, &Layer)| {
            let place = self.on_layer(layer, side, pixel, height);
            layer
                .outline
                .is_none_or(|outline| lifted(&outline, place)[..2].iter().all(|at| at.abs() < 1.0))
                .then_some((number, place))
        };
        self.layers.iter().enumerate().find_map(filled).expect("the background has no end")
    }

    /// Where a left pixel is in the right view, if it is seen there, and where steps along x and y go.
    pub fn follow(&self, [x, y]: [f64; 2]) -> Option<([f64; 2], [[f64; 2]; 2])> {
        let number = self.hit(0, [x, y]).0;
        let (layer, to_right) = (&self.layers[number], adjugate(self.layers[number].to_plane[1]));
        let [own, across, down] = [[x, y], [x + 1.0, y], [x, y + 1.0]]
            .map(|pixel| project(&to_right, self.on_layer(layer, 0, pixel, self.height(0, pixel))));
        (layer.tilings[0] == layer.tilings[1] && self.hit(1, own).0 == number)
            .then(|| (own, [across, down].map(|to| [to[0] - own[0], to[1] - own[1]])))
    }

    fn shade(&self, side: usize, pixel: [f64; 2]) -> f32 {
        let ((number, place), level) = (self.hit(side, pixel), self.levels[side]);
        // The offset makes truncation round down.
        let [x, y] = place.map(|at| {
            ((at + 0.5) / f64::from(1 << level) - 0.5 + f64::from(1 << 20)).clamp(0.0, 1e9)
        });
        let (length, [column, row]) = (TILE >> level, [x as usize, y as usize]);
        let tile = [column, row].map(|at| (at / length).wrapping_sub((1 << 20) / length) as u64);
        let mixed = self.layers[number].tilings[side]
            .wrapping_add(tile[0] << 16)
            .wrapping_add(tile[1] << 40)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let texture =
            &self.textures[((mixed * self.textures.len() as u64) >> 32) as usize].0[level];
        let texel = |down: usize, across: usize| {
            f32::from(
                texture[(row % length + down).min(length - 1) * length
                    + (column % length + across).min(length - 1)],
            )
        };
        let mix = |a: f32, b: f32, share: f64| a + (b - a) * share as f32;
        let [upper, lower] =
            [0, 1].map(|down| mix(texel(down, 0), texel(down, 1), x - column as f64));
        mix(upper, lower, y - row as f64) / 255.0
    }

    /// One view, as a camera with its own light, focus, noise and compression would record it.
    pub fn view(&self, side: usize, rng: &mut Rng) -> Image {
        let mut plane = Plane::from_rows(self.size, |y, row| {
            row.iter_mut()
                .zip(0..)
                .for_each(|(out, x)| *out = self.shade(side, [x.into(), y as f64]))
        });
        if rng.random_bool(0.25) {
            plane = plane.blurred(rng.random_range(-1.0..1.7f32).exp2(), Plane::default());
        }
        let (bend, gain, noise) = (
            rng.random_range(-0.7..0.7),
            rng.random_range(0.4..1.3),
            0.07 * rng.random::<f32>().powi(2),
        );
        let [across, down] = spread(rng, 1e-3).map(|slope| slope as f32);
        let mut pixels = Vec::with_capacity(self.size[0] * self.size[1]);
        for (x, y, shade) in (0..plane.height)
            .flat_map(|y| plane.row(y).iter().enumerate().map(move |(x, shade)| (x, y, shade)))
        {
            let light = gain * (1.0 + across * (x as f32 - 250.0) + down * (y as f32 - 200.0));
            pixels.push(
                (255.0
                    * (light * (shade + bend * shade * (1.0 - shade))
                        + noise * (rng.random::<f32>() - 0.5))) as u8,
            );
        }
        if rng.random_bool(0.12) {
            let (mut file, [width, height]) = (Vec::new(), self.size.map(|side| side as u32));
            let encoded = JpegEncoder::new_with_quality(&mut file, rng.random_range(4..40)).encode(
                &pixels,
                width,
                height,
                ExtendedColorType::L8,
            );
            pixels = encoded
                .and_then(|()| image::load_from_memory_with_format(&file, ImageFormat::Jpeg))
                .expect("the JPEG was just made")
                .into_luma8()
                .into_raw();
        }
        Image::new(self.size, 1, &pixels).expect("a byte for each pixel")
    }
}
