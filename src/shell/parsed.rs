//! A command that is parsed once, for a caller with several questions about it.

use super::claim::Claims;
use super::effects::Effects;
use super::prints::claims_of;
use super::script::Script;
use super::split::{SimpleCommand, commands_of};
use super::writes::effects_of;

/// Each method gives what the function of its name does. Nothing is cached, so memory does not grow with
/// the number of commands.
pub struct Parsed<'a> {
    text: &'a str,
    cwd: &'a str,
    script: Script,
}

impl<'a> Parsed<'a> {
    pub fn new(text: &'a str, cwd: &'a str) -> Self {
        Self { text, cwd, script: Script::walk(text, cwd).0 }
    }

    pub fn claims(&self) -> Claims {
        claims_of(&self.script, self.text, self.cwd)
    }

    pub fn effects(&self) -> Effects {
        effects_of(&self.script)
    }

    pub fn commands(&self) -> Vec<SimpleCommand> {
        commands_of(&self.script)
    }
}
