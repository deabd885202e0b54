//! Money, without floats.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::refusal::refusal;
use crate::schema::plain_fields;
use crate::{Json, Refusal};

const DECIMALS: usize = 9;
const NANOS_PER_DOLLAR: u64 = 1_000_000_000;

/// A cost in nano-dollars, written in JSON as decimal dollars.
///
/// ```
/// # use sessionlog_projections::Cost;
/// assert_eq!("0.02".parse(), Ok(Cost(20_000_000)));
/// assert_eq!("1.5e-9".parse(), Ok(Cost(2)));
/// assert_eq!(Cost(1_250_000_000).to_string(), "1.25");
/// ```
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cost(pub u64);

plain_fields!(Cost: "dollars");

impl Cost {
    /// The sum, stopping at the largest cost.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl FromStr for Cost {
    type Err = Refusal;

    /// Reads decimal dollars, rounding half a nano-dollar up.
    fn from_str(text: &str) -> Result<Self, Refusal> {
        nanos(text)
            .map(Self)
            .ok_or_else(|| refusal!(Invalid, "{text} is not a cost from 0 to 18 billion dollars"))
    }
}

fn nanos(text: &str) -> Option<u64> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.chars().chain(fraction.chars()).map(|c| c.to_digit(10)).collect::<Option<Vec<_>>>()?;
    digits.first()?;
    // The digits before this position are whole nano-dollars.
    let point = i64::try_from(whole.len() + DECIMALS).ok()? + i64::from(exponent.parse::<i16>().ok()?);
    let Ok(point) = usize::try_from(point) else { return Some(0) };
    let digit = |index| u64::from(digits.get(index).copied().unwrap_or(0));
    let floor = (0..point).try_fold(0_u64, |sum, index| sum.checked_mul(10)?.checked_add(digit(index)))?;
    floor.checked_add(u64::from(digit(point) >= 5))
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:0DECIMALS$}", self.0 / NANOS_PER_DOLLAR, self.0 % NANOS_PER_DOLLAR);
        f.pad(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Serialize for Cost {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !serializer.is_human_readable() {
            return self.0.serialize(serializer);
        }
        self.to_string().parse::<Json>().map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cost {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return u64::deserialize(deserializer).map(Self);
        }
        Json::deserialize(deserializer)?.as_str().parse().map_err(|e: Refusal| de::Error::custom(e.message))
    }
}
