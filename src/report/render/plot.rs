//! What a page's scripts need to draw a chart.

use serde::Serialize;

use super::Tone;

/// Series over equal intervals from the start of a run.
#[derive(Serialize)]
pub struct Chart {
    pub title: String,
    /// In seconds.
    pub interval: f64,
    /// Whether the series are counts, drawn as stacked bars, rather than levels.
    pub is_stacked: bool,
    pub is_bytes: bool,
    pub series: Vec<(&'static str, Tone, Vec<f64>)>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Plot {
    Time(Chart),
    /// Means with their intervals, one to a row.
    Intervals {
        title: String,
        axis: String,
        is_difference: bool,
        rows: Vec<Interval>,
    },
    /// Cumulative distributions of times.
    Distribution {
        title: String,
        curves: Vec<Curve>,
    },
    /// One of these at a time.
    Choice {
        plots: Vec<Plot>,
    },
}

#[derive(Serialize)]
pub struct Interval {
    pub label: String,
    /// Rows and curves with one number have one colour.
    pub series: usize,
    pub mean: f64,
    pub low: Option<f64>,
    pub high: Option<f64>,
}

#[derive(Serialize)]
pub struct Curve {
    pub label: String,
    pub series: usize,
    /// At equal steps of the share, from none to `reach`.
    pub percentiles: Vec<f64>,
    pub reach: f64,
}
