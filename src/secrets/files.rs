//! Recognises secret files by their names, and picks out what in them is secret.

use std::borrow::Cow;

use super::shapes::{looks_random, secrets_in};

/// A larger file is data, and is not read for the secrets in it.
pub const MAX_SECRET_FILE_BYTES: usize = 1 << 20;

/// Shorter text is too likely to turn up elsewhere by chance.
const MIN_BYTES: usize = 6;
/// From this length, ordinary words are as unlikely to turn up by chance as random text is.
const MIN_PHRASE_BYTES: usize = 20;

/// Values that many projects share. Hiding them would garble other text, and protect nothing.
const COMMON_VALUES: &[&str] = &[
    "0.0.0.0",
    "127.0.0.1",
    "changeme",
    "default",
    "development",
    "example",
    "localhost",
    "password",
    "postgres",
    "production",
    "secret",
    "staging",
    "testing",
];

/// Whether a file at this path is meant to hold secrets, so that its text must not be shown or sent.
pub fn is_secret_file(path: &str) -> bool {
    const NAMES: &[&str] = &[
        ".dev.vars",
        ".dockercfg",
        ".envrc",
        ".git-credentials",
        ".htpasswd",
        ".my.cnf",
        ".netrc",
        ".npmrc",
        ".pgpass",
        ".pypirc",
        ".s3cfg",
        ".secrets",
        ".vault-token",
        "credentials",
        "id_dsa",
        "id_ecdsa",
        "id_ed25519",
        "id_rsa",
        "kubeconfig",
    ];
    const ENDINGS: &[&str] = &[
        ".env",
        ".jks",
        ".kdbx",
        ".key",
        ".keystore",
        ".keytab",
        ".p12",
        ".p8",
        ".pem",
        ".pfx",
        ".ppk",
        ".secret",
        ".tfstate",
        ".tfvars",
    ];
    const FOLDERS: &[&str] = &[".aws", ".docker", ".gnupg", ".kube", ".secrets", ".ssh"];
    const DATA_STEMS: &[&str] =
        &["client_secret", "credentials", "secret", "secrets", "service-account", "service_account"];
    const DATA: &[&str] = &["", "csv", "ini", "json", "properties", "toml", "txt", "yaml", "yml"];
    const SAMPLES: &[&str] = &[".example", ".sample", ".template", ".dist", ".pub"];
    const BACKUPS: &[&str] = &["~", ".backup", ".bak", ".old", ".orig"];

    let path = path.to_ascii_lowercase();
    let path = BACKUPS.iter().find_map(|ending| path.strip_suffix(ending)).unwrap_or(&path);
    let mut names = path.rsplit('/');
    let (name, folder) = (names.next().unwrap_or_default(), names.next().unwrap_or_default());
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_data = DATA.contains(&extension);
    let is_named = NAMES.contains(&name)
        || ENDINGS.iter().any(|ending| name.ends_with(ending))
        || [".env.", ".env-", ".env_"].iter().any(|start| name.starts_with(start))
        || is_data && (FOLDERS.contains(&folder) || folder == "secrets" || DATA_STEMS.contains(&stem));
    is_named && !SAMPLES.iter().any(|ending| name.ends_with(ending))
}

/// The text of a secret file. PowerShell saves UTF-16, while commands quote the same values in UTF-8.
pub fn secret_file_text(content: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(content).0
}

/// The secret values in a secret file, which also holds host names and switches.
pub(super) fn values(text: &str) -> impl Iterator<Item = &str> {
    let is_one_token = |line: &&str| {
        line.trim_end_matches('=').bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/-_".contains(&byte))
    };
    // Here, unlike elsewhere, a long run of letters and digits is more likely a key than a hash.
    let is_key = |run: &&str| run.len() >= 16 || run.len() >= 10 && has_both_cases(run);
    let runs = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(is_key);
    let unnamed =
        text.lines().map(str::trim).filter(is_one_token).chain(runs).filter(|value| looks_random(value));
    let named = secrets_in(text).flat_map(str::lines).chain(text.lines().filter_map(password_field));
    named.map(str::trim).chain(unnamed).filter(|value| is_distinctive(value))
}

/// The values that no other file can hold by chance, as it can a password such as `letmein`.
pub fn unmistakable_values(text: &str) -> impl Iterator<Item = &str> {
    values(text).filter(|value| is_unmistakable(value))
}

pub(super) fn is_unmistakable(value: &str) -> bool {
    looks_random(value) || value.len() >= MIN_PHRASE_BYTES
}

/// What else in a secret file may be secret: each line that has a value of its own, and that value if it
/// has a random part.
pub(super) fn possible_secrets(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| {
        let line = line.trim();
        let value = match line.split_once('=').or_else(|| line.split_once(": ")) {
            Some((_, value)) => value.trim_end_matches(',').trim().trim_matches(['"', '\'']),
            None if line.starts_with(['#', '['])
                || line.starts_with("-----")
                || line.ends_with([':', '{']) =>
            {
                ""
            }
            None => line,
        };
        let has_random_part = value.split(|c: char| !c.is_ascii_alphanumeric()).any(looks_random);
        [is_distinctive(value).then_some(line), has_random_part.then_some(value)].into_iter().flatten()
    })
}

/// The password on a line of `.pgpass` or `.netrc`, which only its position marks.
fn password_field(line: &str) -> Option<&str> {
    let is_port = |field: &str| field == "*" || field.parse::<u16>().is_ok();
    match line.splitn(5, ':').collect::<Vec<_>>()[..] {
        [_, port, _, _, password] if is_port(port) => Some(password),
        _ if line.starts_with('#') => None,
        _ => line.split_whitespace().skip_while(|word| *word != "password").nth(1),
    }
}

pub(super) fn has_both_cases(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_uppercase()) && text.contains(|c: char| c.is_ascii_lowercase())
}

fn is_distinctive(value: &str) -> bool {
    value.len() >= MIN_BYTES && !COMMON_VALUES.iter().any(|common| common.eq_ignore_ascii_case(value))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_file_of_secrets_is_known_by_its_name() {
        for path in
            [".env", "a/.env.local", ".env~", "Server.PEM", "id_rsa", ".kube/config", "secrets/db.txt"]
        {
            assert!(is_secret_file(path), "{path}");
        }
        for path in
            [".env.example", "env.py", ".ssh/id_rsa.pub", "secrets.py", "src/secrets/mod.rs", "config"]
        {
            assert!(!is_secret_file(path), "{path}");
        }
    }

    #[test]
    fn the_secret_values_of_a_file_are_told_from_its_settings() {
        let text = "HOST=localhost\nMODEL=gpt-4o-mini\nDB_PASSWORD=letmein\nMAIL=aB3aB3aB3aB3\n9f8e7d6c5b4a\n\
                    db:5432:shop:app:in:pgpass\nmachine git.test login me password in-netrc\nPG_PASSWORD=postgres\n";
        assert_eq!(
            BTreeSet::from_iter(values(text)),
            BTreeSet::from(["letmein", "aB3aB3aB3aB3", "9f8e7d6c5b4a", "in:pgpass", "in-netrc"])
        );
    }
}
