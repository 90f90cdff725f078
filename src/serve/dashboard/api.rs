//! The endpoints, each a call of `app` with its answer as JSON. They serve the page, and may change
//! with it. A request sends `Authorization: Bearer TOKEN`. An error is `{error, hint}`.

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
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::ApiError;
use super::guard::{Token, guard};
use super::search::{SearchFailure, Searches};
use crate::app::Workspace;
use crate::app::backfill::{Backfilled, Selection, backfill};
use crate::app::browse::{self, CulpritState, Pulse, RewindRequest, RewindView, Viewer};
use crate::app::find::Request;
use crate::diagnose::find::FindOptions;
use crate::history::Attribution;
use crate::model::{RelPath, SessionId, hinted};
use crate::report::diff::DiffScope;
use crate::report::html::CoveragePage;
use crate::report::search_page::SearchPage;
use crate::web::{self, Page};

/// Reaches every type that the front end reads or sends. `web/api.d.ts` is generated from its schema.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct PageTypes<'a>(
    CoveragePage,
    SearchPage<'a>,
    PulseReply,
    RewindRequest,
    RewindView,
    CulpritState,
    Attribution,
    browse::ReviewView,
    Backfilled,
);

#[derive(Clone)]
struct App {
    viewer: Arc<Viewer>,
    searches: Arc<Searches>,
}

pub(super) fn routes(viewer: Viewer, searches: Arc<Searches>, token: Token) -> Result<Router> {
    let mut html = Vec::new();
    web::write(&mut html, Page::Dashboard, |_| Ok(()))?;
    let html = Html(Bytes::from(html));
    Ok(Router::new()
        .route("/", get(async move || html))
        .route("/api/pulse", get(pulse))
        .route("/api/overview", get(overview))
        .route("/api/outline", get(outline))
        .route("/api/steps", get(steps))
        .route("/api/step-texts", get(step_texts))
        .route("/api/prompts", get(long_prompts))
        .route("/api/step", get(step))
        .route("/api/coverage", get(coverage))
        .route("/api/source", get(source))
        .route("/api/origins", get(origins))
        .route("/api/search", get(search).post(begin_search))
        .route("/api/culprit", get(culprit_state))
        .route("/api/review", get(review))
        .route("/api/stop", post(stop_search))
        .route("/api/rewind", post(rewind))
        .route("/api/backfill", post(import_transcripts))
        .with_state(App { viewer: Arc::new(viewer), searches })
        .layer(middleware::from_fn_with_state(token, guard)))
}

type Reply = Result<Response, ApiError>;

/// Every answer and every error passes through the secret filter here.
///
/// The work has a thread of its own, since it may wait for a lock.
async fn reply_with_json(app: App, work: impl FnOnce(&App) -> Result<String> + Send + 'static) -> Reply {
    let answer = tokio::task::spawn_blocking(move || {
        let (status, json) = match work(&app).map_err(ApiError::from) {
            Ok(json) => (StatusCode::OK, json),
            Err(error) => (error.status, serde_json::to_string(&error)?),
        };
        anyhow::Ok((status, [(header::CONTENT_TYPE, "application/json")], app.viewer.filter()?.json(&json)?))
    });
    Ok(answer.await.map_err(anyhow::Error::from)??.into_response())
}

async fn reply<T: Serialize>(app: App, work: impl FnOnce(&App) -> Result<T> + Send + 'static) -> Reply {
    reply_with_json(app, |app| Ok(serde_json::to_string(&work(app)?)?)).await
}

/// The running search whose runs are wanted, and how many of them the page has.
#[derive(Default, Deserialize)]
#[serde(default)]
struct KnownRuns {
    search: String,
    runs: usize,
}

#[derive(Serialize, JsonSchema)]
struct PulseReply {
    #[serde(flatten)]
    pulse: Pulse,
    failure: Option<SearchFailure>,
}

async fn pulse(State(app): State<App>, Query(known): Query<KnownRuns>) -> Reply {
    reply(app, move |app| {
        let mut pulse = app.viewer.pulse()?;
        for search in &mut pulse.running {
            search.skip_runs(if search.id == known.search { known.runs } else { usize::MAX });
        }
        Ok(PulseReply { pulse, failure: app.searches.failure() })
    })
    .await
}

async fn overview(State(app): State<App>) -> Reply {
    reply(app, move |app| app.viewer.overview()).await
}

#[derive(Deserialize)]
struct InSession {
    session: SessionId,
}

async fn outline(State(app): State<App>, Query(InSession { session }): Query<InSession>) -> Reply {
    reply(app, move |app| app.viewer.outline(&session)).await
}

#[derive(Deserialize)]
struct StepPage {
    session: SessionId,
    from: u32,
    count: u32,
}

async fn steps(State(app): State<App>, Query(page): Query<StepPage>) -> Reply {
    reply(app, move |app| app.viewer.rows(&page.session, page.from, page.count)).await
}

async fn long_prompts(State(app): State<App>, Query(InSession { session }): Query<InSession>) -> Reply {
    reply(app, move |app| app.viewer.long_prompts(&session)).await
}

#[derive(Deserialize)]
struct FromStep {
    session: SessionId,
    from: u32,
}

async fn step_texts(State(app): State<App>, Query(FromStep { session, from }): Query<FromStep>) -> Reply {
    reply(app, move |app| app.viewer.step_texts(&session, from)).await
}

#[derive(Deserialize)]
struct AtStep {
    session: SessionId,
    step: u32,
}

async fn step(State(app): State<App>, Query(at): Query<AtStep>, Query(scope): Query<DiffScope>) -> Reply {
    reply(app, move |app| app.viewer.step(&at.session, at.step, &scope)).await
}

async fn coverage(State(app): State<App>, Query(at): Query<AtStep>) -> Reply {
    reply_with_json(app, move |app| {
        Ok(app.viewer.coverage(&at.session, at.step, |view| serde_json::to_string(view))??)
    })
    .await
}

#[derive(Deserialize)]
struct File {
    path: RelPath,
}

async fn source(State(app): State<App>, Query(at): Query<AtStep>, Query(file): Query<File>) -> Reply {
    reply(app, move |app| app.viewer.source(&at.session, at.step, &file.path)).await
}

async fn origins(State(app): State<App>, Query(at): Query<AtStep>, Query(file): Query<File>) -> Reply {
    reply(app, move |app| app.viewer.origins(&at.session, at.step, &file.path)).await
}

#[derive(Deserialize)]
struct Search {
    id: i64,
}

async fn search(State(app): State<App>, Query(Search { id }): Query<Search>) -> Reply {
    reply(app, move |app| app.viewer.search(id)).await
}

async fn culprit_state(State(app): State<App>, Query(Search { id }): Query<Search>) -> Reply {
    reply(app, move |app| app.viewer.culprit_state(id)).await
}

#[derive(Deserialize)]
struct Since {
    base: String,
}

async fn review(State(app): State<App>, Query(Since { base }): Query<Since>) -> Reply {
    reply(app, move |app| browse::review(&Workspace::open(app.viewer.start())?, &base)).await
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
            limit.ok_or_else(|| {
                hinted(format!("{seconds} is not a time limit"), "give seconds, or leave it out")
            })
        });
        let request = Request {
            command,
            session: Some(session.0),
            good,
            bad,
            pins,
            timeout: timeout.transpose()?,
            jobs: jobs.map_or(1, NonZeroUsize::get),
            options: FindOptions { deterministic, any_failure, ..FindOptions::default() },
            ..Request::default()
        };
        app.searches.begin(app.viewer.start().into(), request)
    })
    .await
}

#[derive(Deserialize)]
struct Stop {
    id: String,
}

async fn stop_search(State(app): State<App>, Json(Stop { id }): Json<Stop>) -> Reply {
    reply(app, move |app| app.viewer.stop_search(&id)).await
}

#[derive(Deserialize)]
struct NewRewind {
    #[serde(flatten)]
    rewind: RewindRequest,
    #[serde(default)]
    force: bool,
    plan: Option<String>,
}

async fn rewind(
    State(app): State<App>,
    Query(scope): Query<DiffScope>,
    Json(asked): Json<NewRewind>,
) -> Reply {
    reply(app, move |app| {
        browse::rewind(
            &mut Workspace::open(app.viewer.start())?,
            &asked.rewind,
            asked.force,
            asked.plan,
            &scope,
        )
    })
    .await
}

async fn import_transcripts(State(app): State<App>) -> Reply {
    reply(app, move |app| Ok(backfill(app.viewer.start(), &Selection::default(), |_, _| {})?.1)).await
}
