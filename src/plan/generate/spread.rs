//! Distributions, checked and ready to draw from.

use rand::{RngExt, distr::weighted::WeightedIndex};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal, num_traits::Float};

use super::units::{Unit, Value};
use crate::scenario::load::{Arrivals, Draw, Scalar};

#[derive(Clone, Debug)]
pub struct Spread {
    unit: Unit,
    law: Law,
    /// The parameters of a continuous law count this many of the unit.
    grain: i64,
}

#[derive(Clone, Debug)]
enum Law {
    OneOf(Vec<Value>, WeightedIndex<f64>),
    Uniform(i64, i64),
    LogUniform(i64, i64),
    Exponential(i64),
    LogNormal(i64, f64),
}

impl Spread {
    pub fn new(draw: &Draw, unit: Unit) -> Result<Self, String> {
        let number = |Scalar(text): &Scalar| {
            unit.read(text)?.number().ok_or_else(|| format!("{text:?} is a name, which only Fixed and OneOf take"))
        };
        let (low, high) = match draw {
            Draw::Fixed(value) => return Self::new(&Draw::OneOf(vec![(value.clone(), 1.0)]), unit),
            Draw::OneOf(choices) => return Self::one_of(choices, unit),
            Draw::Uniform(low, high) | Draw::LogUniform(low, high) => (number(low)?, number(high)?),
            Draw::Exponential(centre) | Draw::LogNormal(centre, _) => (number(centre)?, number(centre)?),
        };
        let grain = unit.grain(&[low, high]);
        let (low, high) = (low / grain, high / grain);
        let law = match *draw {
            _ if low > high => return Err("the lower bound comes first".into()),
            Draw::Uniform(..) => Law::Uniform(low, high),
            _ if low <= 0 => return Err("the parameters of this distribution must be above 0".into()),
            Draw::LogUniform(..) => Law::LogUniform(low, high),
            Draw::LogNormal(_, sigma) if (0.0..=100.0).contains(&sigma) => Law::LogNormal(low, sigma),
            Draw::LogNormal(_, sigma) => return Err(format!("the sigma of LogNormal is from 0 to 100, not {sigma}")),
            _ => Law::Exponential(low),
        };
        Ok(Self { unit, law, grain })
    }

    /// The pauses between arrivals.
    pub fn pauses(arrivals: &Arrivals) -> Result<Self, String> {
        let draw = match arrivals {
            Arrivals::AtOnce => Draw::Fixed(Scalar("0".into())),
            Arrivals::Every(pause) => Draw::Fixed(pause.clone()),
            Arrivals::Poisson(mean) => Draw::Exponential(mean.clone()),
        };
        Self::new(&draw, Unit::Time)
    }

    fn one_of(choices: &[(Scalar, f64)], unit: Unit) -> Result<Self, String> {
        let values = choices.iter().map(|(Scalar(text), _)| unit.read(text)).collect::<Result<_, _>>()?;
        let weights = choices.iter().map(|(_, weight)| *weight);
        let is_finite = weights.clone().sum::<f64>().is_finite();
        let weights = is_finite.then(|| WeightedIndex::new(weights).ok()).flatten();
        let weights = weights.ok_or("OneOf takes weights of 0 or more, at least one of them above 0")?;
        Ok(Self { unit, law: Law::OneOf(values, weights), grain: 1 })
    }

    /// Whether every pause is zero.
    pub fn is_zero(&self) -> bool {
        matches!(&self.law, Law::OneOf(values, _) if values.iter().all(|value| value.number() == Some(0)))
    }

    /// Divides the pauses that [`Self::pauses`] gave, as the same change to their `arrivals` would.
    pub fn shorten(&mut self, factor: f64) {
        let divided = |micros: i64| (micros as f64 / factor).round() as i64;
        match &mut self.law {
            Law::OneOf(values, _) => {
                values.iter_mut().for_each(|it| {
                    *it = Value::Number(divided(it.number().unwrap_or_default()).min(*self.unit.range().end()))
                });
            }
            Law::Exponential(mean) => *mean = divided(*mean).max(1),
            Law::Uniform(..) | Law::LogUniform(..) | Law::LogNormal(..) => unreachable!("no `arrivals` has this law"),
        }
    }

    /// Whether it can give a name rather than a number.
    pub fn has_names(&self) -> bool {
        matches!(&self.law, Law::OneOf(values, _) if values.iter().any(|value| value.number().is_none()))
    }

    /// `Float` computes without the platform's mathematics library, so a seed gives the same load everywhere.
    pub fn draw(&self, rng: &mut ChaCha8Rng) -> Value {
        let grains = match self.law {
            Law::OneOf(ref values, ref weights) => return values[rng.sample(weights)],
            Law::Uniform(low, high) => rng.random_range(low..=high),
            Law::LogUniform(low, high) => {
                let factor = Float::powf((high as f64 + 1.0) / low as f64, rng.random::<f64>());
                ((low as f64 * factor) as i64).clamp(low, high)
            }
            Law::Exponential(mean) => ((mean as f64 * rng.sample::<f64, _>(Exp1)).round() as i64).max(1),
            Law::LogNormal(median, sigma) => {
                let factor = Float::exp(sigma * rng.sample::<f64, _>(StandardNormal));
                ((median as f64 * factor).round() as i64).max(1)
            }
        };
        Value::Number(grains.saturating_mul(self.grain).min(*self.unit.range().end()))
    }
}
