//! Keeps other sites and other users of the machine out.
//!
//! The token travels in a header and never in a cookie, since cookies go to every port of a host.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::error::ApiError;

/// The page's own policy is in the page. What only a header can say is here.
const HEADERS: [(&str, &str); 6] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

#[derive(Clone)]
pub(super) struct Token(Arc<str>);

impl Token {
    pub fn new() -> Result<Self> {
        let mut secret = [0; 24];
        getrandom::fill(&mut secret).map_err(|error| anyhow::anyhow!("cannot make a token: {error}"))?;
        Ok(Self(BASE64_URL_SAFE_NO_PAD.encode(secret).into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes as long wherever the first difference is.
    fn is(&self, given: &[u8]) -> bool {
        let differences = self.0.bytes().zip(given).fold(0, |all, (ours, theirs)| all | (ours ^ theirs));
        given.len() == self.0.len() && std::hint::black_box(differences) == 0
    }
}

pub(super) async fn guard(State(token): State<Token>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let given =
        headers.get(header::AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // The page itself is the same for every project, and must load to read the token from its address.
    let is_let_in = request.uri().path() == "/" || given.is_some_and(|given| token.is(given));
    let hint = "open the address that `agentcov ui` printed";
    let mut response = if !is_from_our_page(headers) {
        ApiError::new(StatusCode::FORBIDDEN, "the request is from or for another site", hint).into_response()
    } else if !is_let_in {
        ApiError::new(StatusCode::UNAUTHORIZED, "the token is missing or out of date", hint).into_response()
    } else {
        next.run(request).await
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Any other name may be one that a site has pointed at this machine. The port is free, as a tunnel
/// changes it.
fn is_from_our_page(headers: &HeaderMap) -> bool {
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()) else { return false };
    let is_loopback = host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host();
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    });
    is_loopback
        && !host.contains('@')
        && headers.get_all(header::ORIGIN).iter().all(|origin| *origin == format!("http://{host}"))
}
