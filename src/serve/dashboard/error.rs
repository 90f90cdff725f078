//! The JSON form of an error.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::Hinted;

/// An error, as the command line would print it.
#[derive(Clone, Serialize, JsonSchema)]
pub(super) struct ApiError {
    #[serde(skip)]
    pub status: StatusCode,
    error: String,
    hint: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, error: &str, hint: &str) -> Self {
        Self { status, error: error.into(), hint: Some(hint.into()) }
    }
}

impl From<anyhow::Error> for ApiError {
    fn from(error: anyhow::Error) -> Self {
        let hint = error.chain().find_map(|cause| Some(cause.downcast_ref::<Hinted>()?.hint.clone()));
        let status = if hint.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self { status, error: format!("{error:#}"), hint }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}
