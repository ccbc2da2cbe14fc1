//! Results as a picture, with both axes logarithmic.

use std::error::Error;

use plotters::prelude::*;

use crate::report::{Report, Row};

const INK: RGBColor = RGBColor(0xb7, 0x41, 0x0e);

/// Where a size lies on its axis. Empty messages go one step left of 1 byte.
fn position(size: usize) -> f64 {
    (size as f64).log2().max(-1.0)
}

fn size_label(&position: &f64) -> String {
    match position as i32 {
        _ if position.fract() != 0.0 || position < -1.0 => String::new(),
        -1 => "0".into(),
        power => format!("{}{}", 1 << (power % 10), ["", "K", "M", "G", "T"][power as usize / 10]),
    }
}

fn figure_label(&figure: &f64) -> String {
    if figure >= 1.0 { format!("{figure:.0}") } else { format!("{}", figure as f32) }
}

pub fn svg(report: &Report<'_>) -> Result<String, Box<dyn Error>> {
    let column = *report.columns().last().expect("every benchmark has a figure");
    let point = |row: &Row| (position(row.size), report.figure(column, row));
    let points: Vec<_> = report.rows.iter().map(point).filter(|(_, y)| y.is_normal()).collect();
    let bounds = |of: fn(&(f64, f64)) -> f64| {
        let values = || points.iter().map(of);
        (values().reduce(f64::min).unwrap_or(0.0), values().reduce(f64::max).unwrap_or(0.0))
    };
    let ((left, right), (low, high)) = (bounds(|point| point.0), bounds(|point| point.1.log10()));
    let decades = 10_f64.powf(low.floor())..10_f64.powf(high.floor() + 1.0);
    let has_sizes = report.options.benchmark.has_sizes();

    let mut svg = String::new();
    {
        let canvas = SVGBackend::with_string(&mut svg, (720, 440)).into_drawing_area();
        canvas.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&canvas)
            .caption(report.title(), ("sans-serif", 22))
            .margin(16)
            .x_label_area_size(44)
            .y_label_area_size(90)
            .build_cartesian_2d(left.floor() - 0.5..right.ceil() + 0.5, decades.log_scale())?;
        chart
            .configure_mesh()
            .label_style(("sans-serif", 15))
            .x_max_light_lines(0)
            .x_labels(if has_sizes { 13 } else { 0 })
            .x_label_formatter(&size_label)
            .y_label_formatter(&figure_label)
            .x_desc(if has_sizes { "Message size (bytes)" } else { "" })
            .y_desc(column.title())
            .draw()?;
        chart.draw_series(LineSeries::new(points, INK.filled().stroke_width(2)).point_size(3))?;
        canvas.present()?;
    }
    Ok(svg)
}
