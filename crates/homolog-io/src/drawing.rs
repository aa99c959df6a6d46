//! A list of shapes, saved as SVG or PNG.

use std::fmt::Write;
use std::path::Path;

use ab_glyph::{Font, FontRef, ScaleFont};
use base64::Engine;
use tiny_skia::{
    Color, FillRule, IntSize, Paint, PathBuilder, Pixmap, PixmapPaint, Rect, Stroke, Transform,
};

use crate::table::extension;
use crate::{Error, Result, write_atomically};

pub(crate) type Colour = [u8; 3];
const TEXT_SIZE: f32 = 13.0;
/// Of one character of the fixed-width text.
pub(crate) const TEXT_WIDTH: f32 = 0.6 * TEXT_SIZE;

pub(crate) enum Shape {
    Line {
        points: Vec<[f32; 2]>,
        width: f32,
        colour: Colour,
    },
    Dot {
        centre: [f32; 2],
        radius: f32,
        colour: Colour,
    },
    /// `at` is the start of the baseline.
    Text {
        at: [f32; 2],
        text: String,
        colour: Colour,
    },
    Photo {
        at: [f32; 2],
        pixels: Pixmap,
    },
}

/// A picture on a white ground.
pub struct Drawing {
    pub(crate) size: [u32; 2],
    pub(crate) shapes: Vec<Shape>,
}

pub(crate) fn pixmap([width, height]: [u32; 2], rgb: &[u8]) -> Option<Pixmap> {
    Pixmap::from_vec(
        rgb.chunks(3).flat_map(|pixel| [pixel[0], pixel[1], pixel[2], 255]).collect(),
        IntSize::from_wh(width, height)?,
    )
}

impl Drawing {
    /// Refuses a path that names no format for pictures.
    pub fn check_path(path: &Path) -> Result<()> {
        match extension(path).as_str() {
            "svg" | "png" => Ok(()),
            _ => Err(Error::content(
                path,
                None,
                "its ending names no picture format",
                "end it in .png or .svg",
            )),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        Self::check_path(path)?;
        let content =
            if extension(path) == "svg" { self.svg().map(String::into_bytes) } else { self.png() };
        write_atomically(
            path,
            &content.ok_or_else(|| {
                Error::content(path, None, "the picture cannot be drawn", "use smaller images")
            })?,
        )
    }

    /// `None` if a photograph in it cannot be encoded.
    pub fn svg(&self) -> Option<String> {
        let [width, height] = self.size;
        let mut svg = format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="monospace" font-size="{TEXT_SIZE}">"#
        );
        svg += "\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n";
        let hex = |[r, g, b]: &Colour| format!("#{r:02x}{g:02x}{b:02x}");
        for shape in &self.shapes {
            let written = match shape {
                Shape::Line { points, width, colour } => {
                    let points: String =
                        points.iter().map(|[x, y]| format!("{x:.1},{y:.1} ")).collect();
                    writeln!(
                        svg,
                        r#"<polyline points="{points}" fill="none" stroke="{}" stroke-width="{width}"/>"#,
                        hex(colour)
                    )
                }
                Shape::Dot { centre: [x, y], radius, colour } => writeln!(
                    svg,
                    r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" fill="{}"/>"#,
                    hex(colour)
                ),
                Shape::Text { at: [x, y], text, colour } => {
                    // XML cannot hold control characters.
                    let text = text.replace(
                        |own: char| own.is_control() || matches!(own, '\u{fffe}' | '\u{ffff}'),
                        "\u{fffd}",
                    );
                    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                    writeln!(
                        svg,
                        r#"<text x="{x:.1}" y="{y:.1}" fill="{}">{text}</text>"#,
                        hex(colour)
                    )
                }
                Shape::Photo { at: [x, y], pixels } => {
                    let data =
                        base64::engine::general_purpose::STANDARD.encode(pixels.encode_png().ok()?);
                    writeln!(
                        svg,
                        r#"<image x="{x}" y="{y}" width="{}" height="{}" href="data:image/png;base64,{data}"/>"#,
                        pixels.width(),
                        pixels.height()
                    )
                }
            };
            written.ok()?;
        }
        Some(svg + "</svg>\n")
    }

    fn png(&self) -> Option<Vec<u8>> {
        let mut canvas = Pixmap::new(self.size[0], self.size[1])?;
        canvas.fill(Color::WHITE);
        // A shape without extent has no path, and nothing to draw.
        self.shapes.iter().for_each(|shape| _ = paint_shape(&mut canvas, shape));
        canvas.encode_png().ok()
    }
}

fn paint_shape(canvas: &mut Pixmap, shape: &Shape) -> Option<()> {
    let paint = |[r, g, b]: Colour, alpha: u8| {
        let mut paint = Paint::default();
        paint.set_color_rgba8(r, g, b, alpha);
        paint
    };
    let still = Transform::identity();
    match *shape {
        Shape::Line { ref points, width, colour } => {
            let mut path = PathBuilder::new();
            path.move_to(points.first()?[0], points[0][1]);
            points[1..].iter().for_each(|&[x, y]| path.line_to(x, y));
            canvas.stroke_path(
                &path.finish()?,
                &paint(colour, 255),
                &Stroke { width, miter_limit: 1.0, ..Stroke::default() },
                still,
                None,
            );
        }
        Shape::Dot { centre: [x, y], radius, colour } => {
            canvas.fill_path(
                &PathBuilder::from_circle(x, y, radius)?,
                &paint(colour, 255),
                FillRule::Winding,
                still,
                None,
            );
        }
        Shape::Text { at: [x, y], ref text, colour } => {
            let font = FontRef::try_from_slice(epaint_default_fonts::HACK_REGULAR).ok()?;
            let font = font.as_scaled(TEXT_SIZE * font.height_unscaled() / font.units_per_em()?);
            for (k, character) in text.chars().enumerate() {
                let mut glyph = font.scaled_glyph(character);
                glyph.position = (x + k as f32 * TEXT_WIDTH, y.round()).into();
                let Some(outline) = font.outline_glyph(glyph) else { continue };
                let corner = outline.px_bounds().min;
                outline.draw(|column, row, coverage| {
                    let pixel =
                        Rect::from_xywh(corner.x + column as f32, corner.y + row as f32, 1.0, 1.0);
                    pixel.into_iter().for_each(|pixel| {
                        canvas.fill_rect(
                            pixel,
                            &paint(colour, (255.0 * coverage) as u8),
                            still,
                            None,
                        )
                    });
                });
            }
        }
        Shape::Photo { at: [x, y], ref pixels } => canvas.draw_pixmap(
            x as i32,
            y as i32,
            pixels.as_ref(),
            &PixmapPaint::default(),
            still,
            None,
        ),
    }
    Some(())
}
