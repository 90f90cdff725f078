//! Parses only the wanted parts of a JSON text. Skipping the rest costs far less than building it.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::loose::Str;

#[derive(Clone, Copy)]
pub enum Keep {
    All,
    /// These fields of an object, or of each object in a list. A value of another kind is kept as it is.
    Fields(&'static [(&'static str, Keep)]),
    /// All of a list's items up to the first that passes the test, and this much of the later ones.
    After(fn(&Value) -> bool, &'static Keep),
}

impl Keep {
    pub fn of(self, text: &str) -> serde_json::Result<Value> {
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = self.deserialize(&mut reader)?;
        reader.end().map(|()| value)
    }
}

impl<'de> DeserializeSeed<'de> for Keep {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Self::All => serde::Deserialize::deserialize(deserializer),
            _ => deserializer.deserialize_any(self),
        }
    }
}

macro_rules! as_it_is {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E: Error>(self, value: $kind) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Keep {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Value, A::Error> {
        let mut kept = Vec::new();
        while let Some(item) =
            items.next_element_seed(if let Self::After(..) = self { Self::All } else { self })?
        {
            if let Self::After(is_last, later) = self
                && is_last(&item)
            {
                self = *later;
            }
            kept.push(item);
        }
        Ok(kept.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut kept = Map::new();
        while let Some(key) = entries.next_key::<Str<'de>>()? {
            let wanted = match self {
                Self::Fields(fields) => fields.iter().find(|(name, _)| *name == &*key).map(|(_, keep)| *keep),
                _ => Some(Self::All),
            };
            match wanted {
                Some(keep) => drop(kept.insert(key.into_string(), entries.next_value_seed(keep)?)),
                None => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(kept.into())
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    as_it_is!(visit_str(&str), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Keep::{After, All, Fields};
    use super::*;

    #[test]
    fn only_the_named_fields_are_kept() {
        const ITEM: Keep = Fields(&[("n", All)]);
        const FILE: Keep = Fields(&[("text", ITEM), ("list", After(|item| item["n"] == 2, &ITEM))]);
        let item = |n: u8| json!({"n": n, "more": [null]});
        let file = json!({"text": "a\n", "other": {"n": 1}, "list": [item(1), item(2), item(3), null]});
        let kept = json!({"text": "a\n", "list": [item(1), item(2), {"n": 3}, null]});
        assert_eq!(FILE.of(&file.to_string()).unwrap(), kept);
        assert!(FILE.of(r#"{"other": [1,}"#).is_err() && FILE.of("{} {}").is_err());
    }
}
