//! Runs as a picture: lines over the sizes, or bars for a benchmark without sizes.

use std::error::Error;

use plotters::coord::Shift;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use serde_json::Value;

use crate::report::{Column, RESULTS};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const INKS: [RGBColor; 4] = [
    RGBColor(0xb7, 0x41, 0x0e),
    RGBColor(0, 0x72, 0xb2),
    RGBColor(0, 0x9e, 0x73),
    RGBColor(0x55, 0x55, 0x55),
];
const FONT: (&str, u32) = ("sans-serif", 15);

/// One run's main result.
pub struct Series {
    label: String,
    title: String,
    column: Column,
    /// Each size, if there are sizes, and its figure.
    points: Vec<(Option<u64>, f64)>,
}

impl Series {
    /// `None` unless `run` is what `--json` prints.
    pub fn new(label: String, run: &Value) -> Option<Self> {
        let (results, ranks) = (run["results"].as_array()?, run["ranks"].as_u64()?);
        let column = RESULTS.into_iter().find(|it| run["results"][0][it.1].is_number())?;
        let point = |result: &Value| Some((result["size"].as_u64(), result[column.1].as_f64()?));
        let title = format!(
            "{}, {ranks} rank{}",
            run["benchmark"].as_str()?,
            if ranks == 1 { "" } else { "s" }
        );
        Some(Self { label, title, column, points: results.iter().filter_map(point).collect() })
    }

    fn has_sizes(&self) -> bool {
        self.points[0].0.is_some()
    }
}

/// Where a size lies on its axis. Empty messages go one step left of 1 byte.
fn position(size: u64) -> f64 {
    (size as f64).log2().max(-1.0)
}

fn size_label(&position: &f64) -> String {
    match position as i32 {
        _ if position.fract() != 0.0 || position < -1.0 => String::new(),
        -1 => "0".into(),
        power => format!(
            "{}{}",
            1 << (power % 10),
            ["", "K", "M", "G", "T", "P", "E"][power as usize / 10]
        ),
    }
}

fn figure_label(&figure: &f64) -> String {
    if figure >= 1.0 { format!("{figure:.0}") } else { format!("{}", figure as f32) }
}

fn bounds(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    (values.clone().reduce(f64::min).unwrap_or(0.0), values.reduce(f64::max).unwrap_or(0.0))
}

/// There is at least one run.
pub fn svg(runs: &[Series]) -> Result<String> {
    let first = &runs[0];
    if let Some(other) =
        runs.iter().find(|it| it.column != first.column || it.has_sizes() != first.has_sizes())
    {
        return Err(format!(
            "{} and {} measure different things: plot them apart",
            first.label, other.label
        )
        .into());
    }
    let (mut svg, figures) =
        (String::new(), runs.iter().flat_map(|run| run.points.iter().map(|it| it.1)));
    let height = if first.has_sizes() { 440 } else { 130 + 50 * runs.len() as u32 };
    let canvas = SVGBackend::with_string(&mut svg, (720, height)).into_drawing_area();
    canvas.fill(&WHITE)?;
    let is_one_kind = runs.iter().all(|run| run.title == first.title);
    let area = canvas
        .titled(if is_one_kind { &first.title } else { "oxmpi-bench" }, ("sans-serif", 22))?;
    if !first.has_sizes() {
        bars(&area, runs, bounds(figures).1)?;
    } else if first.column.1.ends_with("percent") {
        lines(&area, runs, 0.0..100.0, 0.0)?;
    } else {
        let (low, high) = bounds(figures.filter(|&it| it > 0.0).map(f64::log10));
        let [low, high] =
            [low.floor(), high.floor() + 1.0].map(|it| 10_f64.powf(it.clamp(-30.0, 30.0)));
        lines(&area, runs, (low..high).log_scale(), f64::MIN_POSITIVE)?;
    }
    canvas.present()?;
    drop((area, canvas));
    Ok(svg)
}

/// Figures below `least` have no place on the `axis`.
fn lines<A: AsRangedCoord<Value = f64>>(
    canvas: &Canvas<'_>,
    runs: &[Series],
    axis: A,
    least: f64,
) -> Result<()>
where
    A::CoordDescType: ValueFormatter<f64>,
{
    let (left, right) =
        bounds(runs.iter().flat_map(|run| run.points.iter().filter_map(|it| it.0.map(position))));
    let mut chart = ChartBuilder::on(canvas)
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(90)
        .build_cartesian_2d(left.floor() - 0.5..right.ceil() + 0.5, axis)?;
    chart
        .configure_mesh()
        .label_style(FONT)
        .max_light_lines(0)
        .x_labels(13)
        .x_label_formatter(&size_label)
        .y_label_formatter(&figure_label)
        .x_desc("Message size (bytes)")
        .y_desc(runs[0].column.0)
        .draw()?;
    for (run, ink) in runs.iter().zip(INKS.iter().cycle()) {
        let points = run
            .points
            .iter()
            .filter(|it| it.1 >= least)
            .filter_map(|&(size, figure)| Some((position(size?), figure)));
        chart
            .draw_series(LineSeries::new(points, ink.filled().stroke_width(2)).point_size(3))?
            .label(&run.label)
            .legend(|(x, y)| PathElement::new([(x, y), (x + 20, y)], ink.stroke_width(2)));
    }
    if runs.len() > 1 {
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperLeft)
            .label_font(FONT)
            .background_style(WHITE)
            .draw()?;
    }
    Ok(())
}

fn bars(canvas: &Canvas<'_>, runs: &[Series], most: f64) -> Result<()> {
    let mut chart = ChartBuilder::on(canvas)
        .margin(24)
        .x_label_area_size(44)
        .build_cartesian_2d(0.0..most.clamp(1e-6, 1e30) * 1.1, 0.0..runs.len() as f64)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style(FONT)
        .x_labels(6)
        .x_desc(runs[0].column.0)
        .draw()?;
    for ((row, run), ink) in runs.iter().rev().enumerate().zip(INKS.iter().cycle()) {
        let (row, figure) = (row as f64, run.points[0].1);
        chart.draw_series([Rectangle::new(
            [(0.0, row + 0.15), (figure, row + 0.6)],
            ink.filled(),
        )])?;
        chart.draw_series([Text::new(
            format!("{}: {figure:.2}", run.label),
            (0.0, row + 0.95),
            FONT,
        )])?;
    }
    Ok(())
}
