//! The agents that we can read, by name.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AgentName {
    Codex,
    Claude,
    Pi,
    Aider,
    OpenHands,
    Cline,
    Antigravity,
    Gemini,
    Cursor,
    OpenCode,
    Copilot,
    /// Any program that saves its steps in a common format.
    Trajectory,
}

impl AgentName {
    const ALL: [Self; 12] = [
        Self::Codex,
        Self::Claude,
        Self::Pi,
        Self::Aider,
        Self::OpenHands,
        Self::Cline,
        Self::Antigravity,
        Self::Gemini,
        Self::Cursor,
        Self::OpenCode,
        Self::Copilot,
        Self::Trajectory,
    ];

    /// Those that can be recorded live.
    pub const HOOKED: [Self; 8] = [
        Self::Claude,
        Self::Cline,
        Self::Codex,
        Self::Copilot,
        Self::Cursor,
        Self::Gemini,
        Self::OpenCode,
        Self::Pi,
    ];

    /// As it is given to `--agent`, stored and printed.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::Pi => "pi",
            Self::Aider => "aider",
            Self::OpenHands => "openhands",
            Self::Cline => "cline",
            Self::Antigravity => "antigravity",
            Self::Gemini => "gemini",
            Self::Cursor => "cursor",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
            Self::Trajectory => "trajectory",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|name| name.as_str() == text)
    }
}

impl AsRef<str> for AgentName {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
