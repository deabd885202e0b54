//! Points in time.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Refusal;
use crate::refusal::refusal;
use crate::schema::plain_fields;

/// Nanoseconds since 1970 in UTC, written in JSON as RFC 3339. Time never orders events.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(pub i64);

plain_fields!(Timestamp: "time");

impl Timestamp {
    pub(crate) fn millis_since(self, earlier: Self) -> u64 {
        self.since(earlier).as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(if self > earlier { self.0.abs_diff(earlier.0) } else { 0 })
    }

    /// A later time, stopping at the last one that can be stored (in the year 2262).
    #[must_use]
    pub fn saturating_add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Timestamp {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let time: jiff::Timestamp = text
            .parse()
            .map_err(|_| refusal!(Invalid, "{text:?} is not a time such as 2026-01-31T09:30:00Z"))?;
        let nanos = time.as_nanosecond().try_into();
        nanos.map(Self).map_err(|_| refusal!(Invalid, "{text} is outside the years 1678 to 2261"))
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return i64::deserialize(deserializer).map(Self);
        }
        String::deserialize(deserializer)?.parse().map_err(|e: Refusal| de::Error::custom(e.message))
    }
}
