//! What the module of each trajectory format provides.

use serde_json::Value;

use crate::agents::Transcript;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::string;
use crate::model::Timestamp;

/// What a trajectory says of its session.
#[derive(Default)]
pub struct About {
    pub id: Option<String>,
    pub cwd: Option<String>,
    pub commit: Option<String>,
    pub started: Option<Timestamp>,
}

pub struct Format {
    pub fits: fn(&Value) -> bool,
    pub about: fn(&Value) -> About,
    pub read: fn(&Value, &Transcript, &mut Sink),
}

pub fn owned(object: &Value, keys: &[&str]) -> Option<String> {
    string(object, keys).filter(|found| !found.is_empty()).map(str::to_owned)
}

/// Whether a step is past the instructions and the task.
pub fn is_reply(step: &Value) -> bool {
    step["role"] != "system" && step["role"] != "user"
}
