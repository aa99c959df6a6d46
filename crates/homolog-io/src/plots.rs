//! The pictures that jobs draw, from plain data.

use crate::drawing::{Colour, Drawing, Shape, TEXT_WIDTH, pixmap};

pub(crate) const INK: Colour = [40, 40, 40];
const GRID: Colour = [225, 225, 225];
pub(crate) const BLUE: Colour = [31, 104, 180];

/// Okabe and Ito's colours, which most eyes tell apart.
pub(crate) const PALETTE: [Colour; 8] = [
    BLUE,
    [230, 159, 0],
    [0, 158, 115],
    [213, 94, 0],
    [86, 180, 233],
    [204, 121, 167],
    [200, 190, 40],
    INK,
];

/// More lines than this would hide the photographs.
const MOST_LINES: usize = 100;

/// One side of a picture of matches.
pub struct Panel {
    pub size: [u32; 2],
    pub rgb: Vec<u8>,
    /// In the pixels of `rgb`.
    pub points: Vec<[f32; 2]>,
}

/// From orange for no confidence to blue for full, which most eyes tell apart.
pub(crate) fn confidence_colour(confidence: f64) -> Colour {
    let (low, high) = ([255.0, 110.0, 0.0], [0.0, 190.0, 255.0]);
    [0, 1, 2].map(|k| (low[k] + (high[k] - low[k]) * confidence.clamp(0.0, 1.0)) as u8)
}

pub(crate) fn text(x: f32, y: f32, text: String) -> Shape {
    Shape::Text { at: [x, y], text, colour: INK }
}

/// Round values that span `low..=high`, a few of them.
fn ticks(low: f64, high: f64) -> impl Iterator<Item = f64> {
    let power = 10f64.powf(((high - low) / 4.0).log10().floor());
    let gap = power
        * [1.0, 2.0, 5.0]
            .into_iter()
            .find(|factor| (high - low) / (factor * power) <= 6.0)
            .unwrap_or(10.0);
    ((low / gap).ceil() as i64..=(high / gap).floor() as i64).map(move |k| k as f64 * gap)
}

impl Drawing {
    /// Two photographs side by side, with the pairs coloured by their `confidence`.
    pub fn matches(panels: [Panel; 2], pairs: &[[usize; 2]], confidence: &[f64]) -> Self {
        let offsets = [0.0, panels[0].size[0] as f32 + 12.0];
        let height = panels[0].size[1].max(panels[1].size[1]);
        let place = |side: usize, index: usize| {
            [
                panels[side].points[index][0] + offsets[side] + 0.5,
                panels[side].points[index][1] + 0.5,
            ]
        };
        let photo = |side: usize| {
            Some(Shape::Photo {
                at: [offsets[side], 0.0],
                pixels: pixmap(panels[side].size, &panels[side].rgb)?,
            })
        };
        let mut shapes: Vec<Shape> = (0..2).filter_map(photo).collect();
        let (lines, crowded) = (pairs.len().min(MOST_LINES), pairs.len() > MOST_LINES);
        for k in (0..lines).map(|line| line * pairs.len() / lines) {
            let points = [0, 1].map(|side| place(side, pairs[k][side])).into();
            shapes.push(Shape::Line {
                points,
                width: if crowded { 0.9 } else { 1.5 },
                colour: confidence_colour(confidence[k]),
            });
        }
        for (side, panel) in panels.iter().enumerate() {
            let mut fills = vec![[255; 3]; panel.points.len()];
            pairs
                .iter()
                .zip(confidence)
                .for_each(|(pair, &confidence)| fills[pair[side]] = confidence_colour(confidence));
            for (index, fill) in fills.into_iter().enumerate() {
                let radii = if crowded { [2.6, 1.9] } else { [4.0, 2.8] };
                shapes.extend(radii.into_iter().zip([INK, fill]).map(|(radius, colour)| {
                    Shape::Dot { centre: place(side, index), radius, colour }
                }));
            }
        }
        let sample = if crowded { format!(" (lines for {lines})") } else { String::new() };
        let (label, y) =
            (format!("{} pairs{sample}, confidence 0", pairs.len()), height as f32 + 19.0);
        let left = 14.0 + label.len() as f32 * TEXT_WIDTH;
        let swatch = |k: u8| {
            let x = left + 5.0 * f32::from(k);
            Shape::Line {
                points: vec![[x, y - 5.0], [x + 6.0, y - 5.0]],
                width: 10.0,
                colour: confidence_colour(f64::from(k) / 19.0),
            }
        };
        shapes.extend(
            (0..20).map(swatch).chain([text(8.0, y, label), text(left + 107.0, y, "1".into())]),
        );
        Self {
            size: [(offsets[1] as u32 + panels[1].size[0]).max(left as u32 + 125), height + 28],
            shapes,
        }
    }

    /// A chart for each named series of `[step, value]`, one above the other.
    pub fn curves(series: &[(&str, Vec<[f64; 2]>)]) -> Self {
        let chart =
            |(name, points): &(&str, Vec<_>)| (format!("{name} by step"), vec![points.clone()]);
        Self::charts(&series.iter().map(chart).collect::<Vec<_>>(), true)
    }

    /// A chart of single points.
    pub fn dots(title: String, points: Vec<[f64; 2]>) -> Self {
        Self::charts(&[(title, points.into_iter().map(|point| vec![point]).collect())], true)
    }

    /// Titled charts of some lines each, one above the other. With `counted`, x has only whole values.
    pub fn charts(charts: &[(String, Vec<Vec<[f64; 2]>>)], counted: bool) -> Self {
        const SIZE: [f32; 2] = [620.0, 200.0];
        let all = |points: &[[f64; 2]], axis: usize| {
            points.iter().fold([0.0f64; 2], |[low, high], point| {
                [low.min(point[axis]), high.max(point[axis])]
            })
        };
        let last = charts.iter().map(|(_, lines)| all(&lines.concat(), 0)[1]).fold(1.0, f64::max);
        let mut shapes = Vec::new();
        for (k, (title, lines)) in charts.iter().enumerate() {
            let ([low, high], top) = (all(&lines.concat(), 1), 34.0 + k as f32 * (SIZE[1] + 70.0));
            let high = if high > low { high } else { low + 1.0 };
            let place = |[x, y]: [f64; 2]| {
                [
                    80.0 + SIZE[0] * (x / last) as f32,
                    top + SIZE[1] * ((high - y) / (high - low)) as f32,
                ]
            };
            let mut rule = |from: [f64; 2], to: [f64; 2], value: f64, [across, down]: [f32; 2]| {
                let label = if value.abs() < 1e6 {
                    (value as f32).to_string()
                } else {
                    format!("{value:.1e}")
                };
                let [x, y] = place(from);
                shapes.push(Shape::Line {
                    points: vec![[x, y], place(to)],
                    width: 1.0,
                    colour: GRID,
                });
                shapes.push(text(
                    x - across * (label.len() + 1) as f32 * TEXT_WIDTH + TEXT_WIDTH / 4.0,
                    y + down,
                    label,
                ));
            };
            ticks(low, high).for_each(|y| rule([0.0, y], [last, y], y, [1.0, 4.0]));
            ticks(0.0, last)
                .filter(|x| !counted || x.fract() == 0.0)
                .for_each(|x| rule([x, low], [x, high], x, [0.5, 18.0]));
            shapes.push(text(80.0, top - 12.0, title.clone()));
            for (line, &colour) in lines.iter().zip(PALETTE.iter().cycle()) {
                let colour = if line.len() == 1 { BLUE } else { colour };
                let points = || line.iter().copied().map(place);
                shapes.push(Shape::Line { points: points().collect(), width: 1.5, colour });
                let marked = points().filter(|_| line.len() <= 50);
                shapes.extend(marked.map(|centre| Shape::Dot { centre, radius: 2.5, colour }));
            }
        }
        Self {
            size: [SIZE[0] as u32 + 110, charts.len().max(1) as u32 * (SIZE[1] as u32 + 70)],
            shapes,
        }
    }
}
