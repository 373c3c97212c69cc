//! The arguments of the `Load` step, as they are written.

use std::{collections::BTreeMap, fmt, num::NonZeroU32};

use ron::value::RawValue;
use serde::{Deserialize, Deserializer, de};

use super::format::dialect;

/// Jobs that have one template. What is left out stays as the template has it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Class {
    pub name: Option<String>,
    /// A manifest, or the path of one.
    pub template: String,
    /// A LocalQueue of an earlier step, or `prefix*` for several.
    pub queues: Option<String>,
    pub count: Option<u64>,
    /// As `count`, for each queue, which then has arrivals of its own.
    pub per_queue: Option<u64>,
    pub arrivals: Option<Arrivals>,
    pub trace: Option<Trace>,
    pub pods: Option<Draw>,
    #[serde(default)]
    pub requests: BTreeMap<String, Draw>,
    pub runtime: Option<Draw>,
    pub priority: Option<Draw>,
}

/// The rate limit of one client that submits every job of a step.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Client {
    pub qps: NonZeroU32,
    #[serde(default)]
    pub burst: u32,
}

/// The pause before each job.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Arrivals {
    AtOnce,
    Every(Scalar),
    /// With this mean.
    Poisson(Scalar),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub enum Draw {
    Fixed(Scalar),
    /// Values with their weights.
    OneOf(Vec<(Scalar, f64)>),
    Uniform(Scalar, Scalar),
    LogUniform(Scalar, Scalar),
    /// With this mean.
    Exponential(Scalar),
    /// With this median, and this standard deviation of the logarithm.
    LogNormal(Scalar, f64),
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trace {
    pub file: String,
    /// The column for a field, where its name does not say so. The empty name leaves the field out.
    #[serde(default)]
    pub columns: BTreeMap<String, String>,
    /// Divides the times between submissions.
    pub speedup: Option<f64>,
    /// The decimal mark, where the numbers leave it open.
    pub decimal: Option<String>,
    /// A `strftime` pattern, or what numbers count, such as `days`, where the dates leave it open.
    pub dates: Option<String>,
}

/// The text of each class of a `Load` step, for the lines that errors point to.
pub fn class_texts(step: &str) -> Vec<&str> {
    #[derive(Deserialize)]
    enum Outline<'a> {
        Load {
            #[serde(borrow)]
            classes: Vec<&'a RawValue>,
        },
    }
    let Ok(Outline::Load { classes }) = dialect().from_str(step) else { return Vec::new() };
    classes.iter().map(|class| class.trim().get_ron()).collect()
}

/// A number or a string, as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Text).map(Self)
    }
}

struct Text;

impl de::Visitor<'_> for Text {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number or a string")
    }

    fn visit_str<E>(self, text: &str) -> Result<String, E> {
        Ok(text.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_u64<E>(self, number: u64) -> Result<String, E> {
        Ok(number.to_string())
    }

    fn visit_f64<E>(self, number: f64) -> Result<String, E> {
        Ok(number.to_string())
    }
}
