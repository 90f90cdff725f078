//! The MCP clients that `setup` knows, and where each keeps its servers and skills.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Scope;
use crate::agents::shared::folders::from_environment;
use crate::agents::{AgentName, claude, cline, codex, copilot, gemini, opencode};

pub struct Client {
    /// As given to `--agent`.
    pub name: &'static str,
    pub title: &'static str,
    /// The agent whose hooks it runs.
    pub agent: Option<AgentName>,
    /// The places of its versions for this home folder, the current one first.
    user: fn(&Path) -> Vec<Place>,
    /// A project's settings file and skills folder.
    repo: Option<[&'static str; 2]>,
    /// What a new entry needs besides its command.
    pub extras: fn() -> Value,
    pub entries: Entries,
}

/// How a client's JSON settings list servers.
#[derive(Clone, Copy, PartialEq)]
pub enum Entries {
    /// Under `mcpServers`, with `command` and `args`.
    CommandAndArguments,
    /// Under `mcp`, with all the words in `command`.
    Words,
}

pub struct Place {
    /// The file that lists the servers.
    pub settings: PathBuf,
    pub skills: Option<PathBuf>,
    /// It exists once that version of the client has run.
    sign: PathBuf,
}

impl Place {
    fn new(folder: PathBuf, settings: &str) -> Self {
        Self { settings: folder.join(settings), skills: Some(folder.join("skills")), sign: folder }
    }

    fn without_skills(self) -> Self {
        Self { skills: None, ..self }
    }
}

/// Codex, Cline and Gemini end a call after a few minutes at most, and a search can take longer.
const CALL_SECONDS: u32 = 3600;

pub static CLIENTS: [Client; 10] = [
    Client {
        name: "codex",
        title: "Codex",
        agent: Some(AgentName::Codex),
        user: |home| {
            let skills = Some(home.join(".agents/skills"));
            vec![Place { skills, ..Place::new(codex::folder(home), "config.toml") }]
        },
        repo: Some([".codex/config.toml", ".agents/skills"]),
        // Codex passes a server few variables, and these say where transcripts and sandboxes are.
        extras: || json!({"tool_timeout_sec": CALL_SECONDS, "env_vars": ["CODEX_HOME", "XDG_CACHE_HOME"]}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "claude-code",
        title: "Claude Code",
        agent: Some(AgentName::Claude),
        user: |home| {
            let folder = from_environment("CLAUDE_CONFIG_DIR", home).unwrap_or_else(|| home.to_owned());
            vec![Place { settings: folder.join(".claude.json"), ..Place::new(claude::folder(home), "") }]
        },
        repo: Some([".mcp.json", ".claude/skills"]),
        extras: || json!({"type": "stdio"}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "claude",
        title: "Claude Desktop",
        agent: None,
        user: |home| {
            vec![Place::new(applications(home).join("Claude"), "claude_desktop_config.json").without_skills()]
        },
        repo: None,
        extras: || json!({}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "cursor",
        title: "Cursor",
        agent: Some(AgentName::Cursor),
        user: |home| vec![Place::new(home.join(".cursor"), "mcp.json")],
        repo: Some([".cursor/mcp.json", ".cursor/skills"]),
        extras: || json!({}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "antigravity",
        title: "Antigravity",
        agent: None,
        user: |home| {
            let mut places = ["config", "antigravity"]
                .map(|folder| Place::new(home.join(".gemini").join(folder), "mcp_config.json"));
            // Later versions keep their transcripts in the folder of 1.x, and read no settings there.
            if places[0].sign.exists() {
                places[1].sign = places[1].settings.clone();
            }
            places.into()
        },
        repo: Some([".agents/mcp_config.json", ".agents/skills"]),
        extras: || json!({}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "cline",
        title: "Cline",
        agent: Some(AgentName::Cline),
        user: |home| {
            const FILE: &str = "settings/cline_mcp_settings.json";
            let settings = from_environment("CLINE_MCP_SETTINGS_PATH", home)
                .unwrap_or_else(|| cline::data_folder(home).join(FILE));
            let current = Place { settings, ..Place::new(cline::folder(home), "") };
            let extension = applications(home).join("Code/User/globalStorage/saoudrizwan.claude-dev");
            let older = Place::new(extension, FILE).without_skills();
            // Only its file shows that the extension still reads it.
            vec![current, Place { sign: older.settings.clone(), ..older }]
        },
        repo: None,
        extras: || json!({"timeout": CALL_SECONDS}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "windsurf",
        title: "Windsurf",
        agent: None,
        user: |home| {
            [".config/devin", ".codeium/windsurf"]
                .map(|folder| Place::new(home.join(folder), "mcp_config.json"))
                .into()
        },
        repo: Some([".devin/mcp_config.json", ".devin/skills"]),
        extras: || json!({}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "gemini",
        title: "Gemini CLI",
        agent: Some(AgentName::Gemini),
        user: |home| {
            // Antigravity makes the folder too.
            let place = Place::new(gemini::folder(home), "settings.json");
            vec![Place { sign: place.settings.clone(), ..place }]
        },
        repo: Some([".gemini/settings.json", ".gemini/skills"]),
        extras: || json!({"timeout": CALL_SECONDS * 1000}),
        entries: Entries::CommandAndArguments,
    },
    Client {
        name: "opencode",
        title: "OpenCode",
        agent: Some(AgentName::OpenCode),
        user: |home| {
            let folder = opencode::config_folder(home);
            let name =
                if folder.join("opencode.jsonc").exists() { "opencode.jsonc" } else { "opencode.json" };
            vec![Place::new(folder, name)]
        },
        repo: Some(["opencode.json", ".opencode/skills"]),
        extras: || json!({"type": "local", "timeout": CALL_SECONDS * 1000}),
        entries: Entries::Words,
    },
    Client {
        name: "copilot",
        title: "GitHub Copilot CLI",
        agent: Some(AgentName::Copilot),
        user: |home| vec![Place::new(copilot::folder(home), "mcp-config.json")],
        repo: Some([".github/mcp.json", ".github/skills"]),
        extras: || json!({"type": "local", "tools": ["*"], "timeout": CALL_SECONDS * 1000}),
        entries: Entries::CommandAndArguments,
    },
];

impl Client {
    pub fn is_installed(&self, home: &Path) -> bool {
        (self.user)(home).iter().any(Place::is_used)
    }

    /// For the user, those of every version that has run here, or else the current version's. None if
    /// the client has no settings in that scope.
    pub fn places(&self, home: &Path, scope: Scope<'_>) -> Vec<Place> {
        match scope {
            Scope::Repo(root) => Vec::from_iter(self.repo.map(|[settings, skills]| Place {
                skills: Some(root.join(skills)),
                ..Place::new(root.to_owned(), settings)
            })),
            Scope::User if self.is_installed(home) => {
                (self.user)(home).into_iter().filter(Place::is_used).collect()
            }
            Scope::User => (self.user)(home).into_iter().take(1).collect(),
        }
    }
}

impl Place {
    fn is_used(&self) -> bool {
        self.sign.exists() || self.settings.exists()
    }
}

/// Where desktop programs keep their settings.
fn applications(home: &Path) -> PathBuf {
    let usual = || from_environment("XDG_CONFIG_HOME", home).unwrap_or_else(|| home.join(".config"));
    crate::sys::APPLICATION_SETTINGS.map_or_else(usual, |folder| home.join(folder))
}
