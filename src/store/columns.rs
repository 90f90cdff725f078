//! Converts our types to and from SQLite values.

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};
use serde::de::DeserializeOwned;
use serde::de::value::{Error, StrDeserializer};
use serde::{Deserialize, Serialize};

use super::{CallKey, Freedom, JobKind, PromptKey, SessionKey};
use crate::model::{
    AccessKind, BlobId, Cause, Confidence, LineSet, RelPath, SessionId, StateQuality, StepId, StepKind,
    Timestamp, TreeId, WorktreeId,
};

macro_rules! as_inner_value {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
                self.0.to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}

/// As the same text that stands for them in JSON.
macro_rules! as_text {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
                match serde_json::to_value(self) {
                    Ok(serde_json::Value::String(text)) => text.to_sql(column),
                    _ => Err(rusqlite::Error::ToSqlConversionFailure("not text".into())),
                }
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Self::deserialize(StrDeserializer::<Error>::new(value.as_str()?)).map_err(FromSqlError::other)
            }
        }
    )*};
}

as_inner_value!(Timestamp, StepId, SessionId, SessionKey, CallKey, PromptKey);
as_text!(TreeId, BlobId, RelPath, StepKind, StateQuality, AccessKind, Confidence);
as_text!(Cause, Freedom, JobKind, WorktreeId);

impl ToSql for LineSet {
    fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
        self.to_string().to_sql(column)
    }
}

impl FromSql for LineSet {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str()?.parse().map_err(FromSqlError::other)
    }
}

pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign<'_>) -> rusqlite::Result<()> {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
