//! Takes secrets out of commands, prompts and test output before they are stored.
//!
//! Only shapes that say "secret" are matched. Guessing by entropy would mangle hashes and ids.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const MARK: &str = "[REDACTED]";

/// In each rule the one group that takes part is the secret.
const RULES: &[&str] = &[
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----((?s:.*?))(?:-----END [A-Z ]*-----|\z)",
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|sk-|[sr]k_live_|[sr]k_test_|npm_|hf_|pypi-|AIza|ya29\.)[\w-]{20,})",
    r"\b((?:AKIA|ASIA)[0-9A-Z]{16})\b",
    r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)",
    r#"://[^\s/:@'"]*:([^\s/'"]+)@"#,
    r#"(?i:authorization)["']?\s*[:=]\s*["']?(?i:bearer |basic |token )?([^\s'"]{6,})"#,
    r"\bBearer ([\w.~+/=-]{16,})",
    r#"\bcurl\b[^\n|;]* (?:-u|--user) ?["']?[^\s:]+:([^\s'"]+)"#,
    r#"--(?:[a-z]+-)*(?:password|passwd|token|secret|api-key) +(?:"([^"\n]+)"|'([^'\n]+)'|([^\s'"$-][^\s'"]*))"#,
    concat!(
        r#"(?i:secret|token|passw(?:or)?d|passphrase|_pwd|_pass|credentials?|(?:api|access|private|secret|signing)[_-]?key)["']?"#,
        r#"(?:[ \t]*[:=][ \t]*(?:"([^"$\n][^"\n]*)"|'([^'\n]+)')|=([^\s'"$=;&|][^\s'";&|]*)|: +([\w+/=.-]*\d[\w+/=.-]{5,}))"#,
    ),
];

static SECRET: LazyLock<Regex> = LazyLock::new(|| {
    // ASCII classes keep the automaton small, and so quick to build.
    let ascii =
        RULES.join("|").replace(r"\b", r"(?-u:\b)").replace(r"\w", "0-9A-Za-z_").replace(r"\d", "[0-9]");
    Regex::new(&ascii).expect("the rules are valid")
});

pub fn redact(text: &str) -> Cow<'_, str> {
    SECRET.replace_all(text, |found: &Captures<'_>| {
        let whole = found.get_match();
        let secret = found.iter().skip(1).flatten().next().unwrap_or(whole);
        [&text[whole.start()..secret.start()], MARK, &text[secret.end()..whole.end()]].concat()
    })
}

/// Whether a file of this name is kept to hold secrets, so that its text must not be handed on.
pub fn is_secret_file(name: &str) -> bool {
    const NAMES: &[&str] = &[
        ".envrc",
        ".git-credentials",
        ".htpasswd",
        ".netrc",
        ".npmrc",
        ".pgpass",
        ".pypirc",
        "credentials",
        "credentials.json",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
        "id_rsa",
        "secrets.json",
        "secrets.toml",
        "secrets.yaml",
        "secrets.yml",
    ];
    const ENDINGS: &[&str] =
        &[".env", ".jks", ".key", ".keystore", ".p12", ".pem", ".pfx", ".tfstate", ".tfvars"];
    const SAMPLES: &[&str] = &[".example", ".sample", ".template", ".dist"];
    let name = name.to_ascii_lowercase();
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    NAMES.contains(&name.as_str()) || ends_with(ENDINGS) || name.starts_with(".env.") && !ends_with(SAMPLES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_taken_out() {
        let token = ["ghp_", &"aB3".repeat(12)].concat();
        for (text, kept) in [
            (format!("echo {token} | gh auth"), "echo # | gh auth"),
            ("API_TOKEN=FAKE-SECRET-123 ./deploy.sh".into(), "API_TOKEN=# ./deploy.sh"),
            ("PGPASSWORD='two words' psql".into(), "PGPASSWORD='#' psql"),
            ("psql postgres://app:p@ss@db/shop".into(), "psql postgres://app:#@db/shop"),
            ("curl -H 'Authorization: Bearer abc.def123' x".into(), "curl -H 'Authorization: Bearer #' x"),
            ("curl -s -u me:hunter2 x".into(), "curl -s -u me:# x"),
            (r#"{"api_key": "abc"}"#.into(), r##"{"api_key": "#"}"##),
            ("login --password hunter2 -v".into(), "login --password # -v"),
            ("the password: hunter2-hunter2".into(), "the password: #"),
            ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\ncut".into(), "-----BEGIN RSA PRIVATE KEY-----#"),
        ] {
            assert_eq!(redact(&text), kept.replace('#', MARK));
        }
    }

    #[test]
    fn a_file_of_secrets_is_known_by_its_name() {
        assert_eq!([".env", ".env.local", "Server.PEM", "id_rsa"].map(is_secret_file), [true; 4]);
        assert_eq!([".env.example", "env.py", "id_rsa.pub", "secrets.py"].map(is_secret_file), [false; 4]);
    }

    #[test]
    fn hashes_ids_and_talk_of_secrets_survive() {
        for text in [
            "git show 5279a4bb4fd701baa51845b8a3065f542aacf8f7",
            "rg 'token == expected' src/task-runner-with-a-very-long-name.py",
            "TOKEN=$CI_TOKEN MAX_TOKENS=400 make",
            "fix the password: it is too short",
            "https://example.com:8080/a@b",
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
