//! The endpoints, each a call of `ops` with its answer as JSON. `docs/dashboard.md` lists them.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::{Deserialize, Serialize};

use super::guard::{Token, guard};
use super::search::{Searches, Standing};
use crate::app::backfill::{Selection, backfill};
use crate::app::browse::{Browser, Pulse, Rewind};
use crate::app::find::Request;
use crate::diagnose::find::FindOptions;
use crate::model::{Hinted, RelPath, SessionId, hinted};
use crate::report::diff::Extent;
use crate::report::page::{self, BASE, COVERAGE, DASHBOARD, Reach, SESSION};

#[derive(Clone)]
struct App {
    browser: Arc<Browser>,
    searches: Arc<Searches>,
}

pub(super) fn routes(browser: Browser, searches: Arc<Searches>, token: Token) -> Result<Router> {
    let mut html = Vec::new();
    page::write(&mut html, "agentcov", &[BASE, COVERAGE, SESSION, DASHBOARD], Reach::Server, |_| Ok(()))?;
    let html = Html(Bytes::from(html));
    Ok(Router::new()
        .route("/", get(async move || html))
        .route("/api/pulse", get(pulse))
        .route("/api/overview", get(overview))
        .route("/api/outline", get(outline))
        .route("/api/steps", get(steps))
        .route("/api/step", get(step))
        .route("/api/coverage", get(coverage))
        .route("/api/source", get(source))
        .route("/api/search", get(search).post(begin_search))
        .route("/api/stop", post(stop_search))
        .route("/api/rewind", post(rewind))
        .route("/api/backfill", post(take_in_transcripts))
        .with_state(App { browser: Arc::new(browser), searches })
        .layer(middleware::from_fn_with_state(token, guard)))
}

/// An error, as the command line would print it.
#[derive(Clone, Serialize)]
pub(super) struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    hint: Option<String>,
}

impl Refusal {
    pub fn new(status: StatusCode, error: &str, hint: &str) -> Self {
        Self { status, error: error.into(), hint: Some(hint.into()) }
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let hint = error.chain().find_map(|cause| Some(cause.downcast_ref::<Hinted>()?.hint.clone()));
        let status = if hint.is_some() { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
        Self { status, error: format!("{error:#}"), hint }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.status, Json(self)).into_response()
    }
}

type Reply = Result<Response, Refusal>;

/// Every answer and every error passes through the secret filter here.
///
/// The work has a thread of its own, since it may wait for a lock.
async fn reply_with_json(app: App, work: impl FnOnce(&App) -> Result<String> + Send + 'static) -> Reply {
    let answer = tokio::task::spawn_blocking(move || {
        let (status, json) = match work(&app).map_err(Refusal::from) {
            Ok(json) => (StatusCode::OK, json),
            Err(refusal) => (refusal.status, serde_json::to_string(&refusal)?),
        };
        anyhow::Ok((status, [(header::CONTENT_TYPE, "application/json")], app.browser.filter().json(&json)?))
    });
    Ok(answer.await.map_err(anyhow::Error::from)??.into_response())
}

async fn reply<T: Serialize>(app: App, work: impl FnOnce(&App) -> Result<T> + Send + 'static) -> Reply {
    reply_with_json(app, |app| Ok(serde_json::to_string(&work(app)?)?)).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct KnownRuns {
    search: u32,
    runs: usize,
}

async fn pulse(State(app): State<App>, Query(known): Query<KnownRuns>) -> Reply {
    #[derive(Serialize)]
    struct Both {
        search: Option<Standing>,
        #[serde(flatten)]
        pulse: Pulse,
    }
    // In this order, so that a search that is said to have ended is in that version of the store.
    reply(app, move |app| {
        Ok(Both { search: app.searches.standing(known.search, known.runs), pulse: app.browser.pulse()? })
    })
    .await
}

async fn overview(State(app): State<App>) -> Reply {
    reply(app, move |app| app.browser.overview()).await
}

#[derive(Deserialize)]
struct InSession {
    session: SessionId,
}

async fn outline(State(app): State<App>, Query(InSession { session }): Query<InSession>) -> Reply {
    reply(app, move |app| app.browser.outline(&session)).await
}

#[derive(Deserialize)]
struct Page {
    session: SessionId,
    from: u32,
    count: u32,
}

async fn steps(State(app): State<App>, Query(page): Query<Page>) -> Reply {
    reply(app, move |app| app.browser.rows(&page.session, page.from, page.count)).await
}

#[derive(Deserialize)]
struct AtStep {
    session: SessionId,
    step: u32,
}

async fn step(State(app): State<App>, Query(at): Query<AtStep>, Query(extent): Query<Extent>) -> Reply {
    reply(app, move |app| app.browser.step(&at.session, at.step, &extent)).await
}

async fn coverage(State(app): State<App>, Query(at): Query<AtStep>) -> Reply {
    reply_with_json(app, move |app| {
        Ok(app.browser.coverage(&at.session, at.step, |view| serde_json::to_string(view))??)
    })
    .await
}

#[derive(Deserialize)]
struct File {
    path: RelPath,
}

async fn source(State(app): State<App>, Query(at): Query<AtStep>, Query(file): Query<File>) -> Reply {
    reply(app, move |app| app.browser.source(&at.session, at.step, &file.path)).await
}

#[derive(Deserialize)]
struct Search {
    id: i64,
}

async fn search(State(app): State<App>, Query(Search { id }): Query<Search>) -> Reply {
    reply(app, move |app| app.browser.search(id)).await
}

/// The options of `find` that have the same names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSearch {
    session: SessionId,
    command: String,
    good: Option<u32>,
    bad: Option<u32>,
    /// In seconds.
    timeout: Option<f64>,
    jobs: Option<NonZeroUsize>,
    #[serde(default)]
    pins: Vec<PathBuf>,
    #[serde(default)]
    deterministic: bool,
    #[serde(default)]
    any_failure: bool,
}

async fn begin_search(State(app): State<App>, Json(asked): Json<NewSearch>) -> Reply {
    let NewSearch { session, command, good, bad, timeout, jobs, pins, deterministic, any_failure } = asked;
    reply(app, move |app| {
        let timeout = timeout.map(|seconds| {
            let limit = Duration::try_from_secs_f64(seconds).ok().filter(|limit| !limit.is_zero());
            limit
                .ok_or_else(|| hinted(format!("{seconds} is no time limit"), "give seconds, or leave it out"))
        });
        let request = Request {
            command,
            session: Some(session.0.clone()),
            good,
            bad,
            pins,
            timeout: timeout.transpose()?,
            jobs: jobs.map_or(1, NonZeroUsize::get),
            options: FindOptions { deterministic, any_failure, ..FindOptions::default() },
            ..Request::default()
        };
        app.searches.clone().begin(app.browser.start().into(), session, request)
    })
    .await
}

async fn stop_search(State(app): State<App>) -> Json<()> {
    app.searches.stop();
    Json(())
}

#[derive(Deserialize)]
struct NewRewind {
    #[serde(flatten)]
    rewind: Rewind,
    #[serde(default)]
    force: bool,
    plan: Option<String>,
}

async fn rewind(State(app): State<App>, Query(extent): Query<Extent>, Json(asked): Json<NewRewind>) -> Reply {
    reply(app, move |app| app.browser.rewind(&asked.rewind, asked.force, asked.plan, &extent)).await
}

async fn take_in_transcripts(State(app): State<App>) -> Reply {
    reply(app, move |app| Ok(backfill(app.browser.start(), &Selection::default(), |_, _| {})?.1)).await
}
