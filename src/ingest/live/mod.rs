//! Turns the hooks' records into steps.
//!
//! A capture shows everything that changed since the one before, whoever changed it. `attribution`
//! decides whose change each is. One that belongs to a call that is still running stays out of the
//! timeline until that call ends, even if it is another session's call and ends in a later batch.

mod attribution;
mod batch;
mod disk;
mod jobs;
mod present;
mod record;
mod steps;

pub(super) use batch::import_batch;
pub(super) use present::{add_present, begin_wrap};
