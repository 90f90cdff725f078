//! JSON fields whose type varies between records and versions, read without buffering.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// A string, a list, or anything else. It dereferences to the string, or to an empty one.
#[derive(Default)]
pub enum Loose<'a, T> {
    Text(Cow<'a, str>),
    List(Vec<T>),
    #[default]
    Other,
}

/// A field that should be a string.
pub type Str<'a> = Loose<'a, IgnoredAny>;

/// A message's content: a string, or parts of which some have text.
pub type Parts<'a> = Loose<'a, Part<'a>>;

#[derive(Deserialize)]
pub struct Part<'a> {
    #[serde(borrow, default)]
    pub text: Str<'a>,
}

/// A field that should be a whole number. Gateways also send `5.0`, `"5"` and null, and an odd count
/// must not cost the calls in its record.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(from = "Value")]
pub struct Whole(pub Option<i64>);

impl From<Value> for Whole {
    fn from(value: Value) -> Self {
        Self(value.as_f64().or_else(|| value.as_str()?.parse().ok()).map(|number| number as i64))
    }
}

impl Whole {
    /// Zero unless it is positive.
    pub fn count(self) -> u64 {
        self.0.and_then(|number| number.try_into().ok()).unwrap_or(0)
    }
}

impl<T> Loose<'_, T> {
    pub fn into_string(self) -> String {
        if let Self::Text(text) = self { text.into_owned() } else { String::new() }
    }

    /// `None` unless it is a string with something in it.
    pub fn given(&self) -> Option<String> {
        (!self.is_empty()).then(|| self.to_string())
    }
}

impl Parts<'_> {
    pub fn into_texts(self) -> Vec<String> {
        match self {
            Self::List(parts) => parts.into_iter().map(|part| part.text.into_string()).collect(),
            other => vec![other.into_string()],
        }
    }

    pub fn joined(self) -> String {
        self.into_texts().into_iter().reduce(|all, text| all + "\n" + &text).unwrap_or_default()
    }
}

impl<T> Deref for Loose<'_, T> {
    type Target = str;

    fn deref(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

/// A field that was left unparsed until it was known to matter; the default if it has another shape.
pub fn parsed<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

/// The `type` of a record, whatever shape its other fields have.
pub fn type_of(record: &str) -> serde_json::Result<String> {
    #[derive(Deserialize)]
    struct Typed {
        #[serde(default)]
        r#type: String,
    }
    serde_json::from_str(record).map(|typed: Typed| typed.r#type)
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for Loose<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyShape(PhantomData))
    }
}

struct AnyShape<'a, T>(PhantomData<Loose<'a, T>>);

macro_rules! ignore {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E: Error>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(Loose::Other)
        }
    )*};
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for AnyShape<'a, T> {
    type Value = Loose<'a, T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(Loose::Text(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(Loose::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Loose::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Loose::Other)
    }

    ignore!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
}
