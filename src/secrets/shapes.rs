//! Recognises secrets by their shape: an issuer's prefix, or a name such as `API_KEY` before the value.
//!
//! Nothing is guessed from entropy alone, since that would damage hashes and ids.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub const REDACTED: &str = "[REDACTED]";

/// Tokens that begin with their issuer's mark. In every rule, the one group that takes part is the secret.
const ISSUED: &str = concat!(
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|sk-|[sr]k_live_|[sr]k_test_|whsec_|npm_|hf_|pypi-|AIza|",
    r"GOCSPX-|ya29\.|gsk_|xai-|pplx-|r8_|shpat_|do[opr]_v1_|dckr_pat_|hvs\.|lin_api_|ntn_|sbp_|glsa_|PMAK-|ATATT|",
    r"SG\.[\w-]{16,}\.|AGE-SECRET-KEY-)[\w-]{20,}|(?:AKIA|ASIA)[0-9A-Z]{16}\b)",
    r"|(?:hooks\.slack\.com/services|discord\.com/api/webhooks|api\.telegram\.org/bot)/?([\w/:-]{20,})",
);

/// Whatever these match is a secret, unless it is plainly code.
const SURE: &[&str] = &[
    // Brackets between the two marks mean code that handles keys. A key that was cut short has no end mark.
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:([^(){}]*?)-----END [A-Z ]*-----|([\s\w+/=\\:,-]{8,}))",
    ISSUED,
    r"\b(eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]+)",
    r#"://[^\s/:@'"]*:([^\s/'"]+|[^\s/'"\d][^\s'"@]*)@"#,
    r#"(?i:authorization|x-(?:[a-z]+-)*(?:key|token))\\?["']?\s*[:=]\s*\\?["']?(?i:bearer |basic |token )?([^\s'"$\\][^\s'"\\]{5,})"#,
    r"\bBearer ([\w.~+/=-]{16,})",
    r#"(?i:\bcookie): *([\w.-]+=[^\n'"]+)"#,
    r#"\bcurl\b[^\n|;]* (?:-u|--user) ?["']?[^\s:]+:([^\s'"]+)"#,
    concat!(
        r"(?:--(?:[a-z]+-)*(?:password|passwd|passphrase|token|secret|(?:api|access|secret)-key) +|",
        r"\b(?:sshpass|(?:docker|podman|az) login[^\n|;&]*?) -p *|\bredis-cli\b[^\n|;&]*? -a +|",
        r"\b(?:mysql|mariadb)[a-z]*\b[^\n|;&]*? -p)",
        r#"(?:"([^"$\n][^"\n]*)"|'([^'\n]+)'|([^\s'"$-][^\s'"]*))"#,
    ),
    r"<(?i:password|secret|token|api_?key)>([^<$\n]+)</",
    r"(?i:identified by|with password) '([^'\n]+)'",
    concat!(
        r"(?i:secret|token|passw(?:or)?d|passphrase|[_;]pwd|_pass|credentials?|_auth|",
        r#"(?:api|access|account|private|secret|signing|encryption|master)[_-]?key)\\?["']?\]?"#,
        r#"(?:[ \t]*(?::=|=>|[:=])[ \t]*(?:"([^"$\n][^"\n]*)"|\\"([^"$\n\\][^"\n\\]*)\\"|'([^'\n]+)')"#,
        r#"|=([^\s'"$=>;&|\\][^\s'";&|]*)|: +([\w+/=.-]*\d[\w+/=.-]{5,}))"#,
    ),
];

/// Code and prose take these shapes too, so what they match must also look random.
const DOUBTFUL: &[&str] = &[
    concat!(
        r"(?:(?i:secret|token|passw(?:or)?d|passphrase|(?:api|access|secret)[ _-]?key)(?:_[A-Z_]+| is| to)?|",
        r"(?:\b|_)(?:KEY|PASS|PW|PAT|SALT)|[?&](?i:key|sig|[a-z-]*signature)|client-key-data|\bauth)",
        r#"\\?["']?(?: *[:=] *| +)\\?["'`]?([\w+/.~!@#%^*-]{8,}=*)"#,
    ),
    r"://([\w-]{20,})@",
];

/// ASCII classes keep the automaton small, and so quick to build.
fn in_ascii(rules: &[&str]) -> String {
    let rules = rules.join("|").replace(r"\b", r"(?-u:\b)").replace("(?i:", "(?i-u:");
    rules.replace(r"\w", "0-9A-Za-z_").replace(r"\d", "[0-9]")
}

struct Rule {
    pattern: Regex,
    /// Judges a match, given the text before it and the match itself.
    is_secret: fn(&str, &str) -> bool,
}

impl Rule {
    fn new(patterns: &[&str], is_secret: fn(&str, &str) -> bool) -> Self {
        Self { pattern: Regex::new(&in_ascii(patterns)).expect("the rules are valid"), is_secret }
    }

    fn find(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let matches = self.pattern.captures_iter(text);
        let secrets = matches.filter_map(|found| found.iter().skip(1).flatten().next());
        secrets
            .filter(|secret| (self.is_secret)(&text[..secret.start()], secret.as_str()))
            .map(|secret| secret.range())
    }
}

static RULES: LazyLock<[Rule; 2]> = LazyLock::new(|| {
    [
        Rule::new(SURE, |before, value| !is_code(before, value)),
        Rule::new(DOUBTFUL, |_, value| looks_random(value)),
    ]
});

/// Whether a match is an expression, a placeholder or a class name. Hiding those would only make source unreadable.
fn is_code(before: &str, value: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c == '-';
    let is_placeholder =
        value.trim_start().starts_with(REDACTED) || value.starts_with('{') && value.ends_with('}');
    let (name, rest) = value
        .split_at(value.find(|c: char| !c.is_ascii_alphabetic() && !"_.".contains(c)).unwrap_or(value.len()));
    let is_expression = !name.is_empty()
        && before.ends_with(['=', ' '])
        && (rest.starts_with(['(', '[']) || !rest.is_empty() && rest.chars().all(|c| ",);:".contains(c)))
        && !looks_random(value);
    is_placeholder
        || is_expression
        || !value.contains(char::is_alphanumeric) && value.len() < 4
        || value.starts_with("sk-") && value.chars().all(is_plain)
}

/// The shapes that need no name beside them to be secrets, also in a file that is not text.
static IN_ANY_FILE: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
    let key = r#"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.){0,120}?([0-9A-Za-z+/]{40,})"#;
    let url = r"://[\w.-]*:([\w+/=!-]{8,})@[\w-]+\.[\w.-]+";
    regex::bytes::Regex::new(&format!("(?-u){}", in_ascii(&[ISSUED, key, url]))).expect("the rules are valid")
});

/// `text` with the secrets that are known by their shape replaced. Text is stored in this form.
pub fn redact(text: &str) -> Cow<'_, str> {
    redact_with(text, |_| REDACTED.into())
}

/// As `redact`, but every line keeps its number.
pub fn redact_by_line(text: &str) -> Cow<'_, str> {
    redact_with(text, |secret| REDACTED.chars().chain(secret.chars().filter(|&c| c == '\n')).collect())
}

fn redact_with(text: &str, mark: fn(&str) -> String) -> Cow<'_, str> {
    RULES.iter().fold(text.into(), |text, rule| {
        let found = rule.find(&text).collect();
        replace(text, found, mark)
    })
}

/// Replaces `ranges`, which may overlap and be in any order, with what `mark` makes of them.
pub(super) fn replace(
    text: Cow<'_, str>,
    mut ranges: Vec<Range<usize>>,
    mark: fn(&str) -> String,
) -> Cow<'_, str> {
    if ranges.is_empty() {
        return text;
    }
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, range| {
        let overlaps = next.start < range.end;
        if overlaps {
            range.end = range.end.max(next.end);
        }
        overlaps
    });
    let (mut kept, mut done) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        kept.extend([&text[done..range.start], &mark(&text[range.clone()])]);
        done = range.end;
    }
    (kept + &text[done..]).into()
}

/// Whether `value` is unlike a word, a number, a path or a name in a program.
pub(super) fn looks_random(value: &str) -> bool {
    let has = |test: fn(&u8) -> bool| value.bytes().any(|byte| test(&byte));
    let is_extension = |ending: &str| {
        (1..=4).contains(&ending.len()) && ending.bytes().all(|byte| byte.is_ascii_lowercase())
    };
    let is_name = value.starts_with(['/', '.', '~'])
        || value.rsplit_once('.').is_some_and(|(_, ending)| is_extension(ending))
        || value.trim_end_matches('.').contains(['.', '_'])
            && value.len() < 32
            && !has(u8::is_ascii_uppercase);
    let is_long_mix = value.len() >= 32 && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    value.len() >= 8 && !is_name && (has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic) || is_long_mix)
}

/// Whether a file of any name holds a private key, an issued token, a server's password, or a long random
/// value under a name such as `API_KEY`. Source code is full of samples and test passwords, which do not count.
pub fn holds_secret(content: &[u8]) -> bool {
    let is_sample = |text: &[u8]| {
        let text = text.to_ascii_lowercase();
        ["example", "xxxxxx", "000000", "@127."]
            .iter()
            .any(|mark| memchr::memmem::find(&text, mark.as_bytes()).is_some())
    };
    let has_own_shape = IN_ANY_FILE.captures_iter(content).any(|found| {
        let secret = found.iter().skip(1).flatten().next();
        !is_sample(found.get_match().as_bytes())
            && secret.is_some_and(|secret| looks_random(&String::from_utf8_lossy(secret.as_bytes())))
    });
    let is_long_and_random = |value: &str| {
        let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
        runs.any(|run| run.len() >= 16 && looks_random(run)) && !is_sample(value.as_bytes())
    };
    let [named, _] = &*RULES;
    has_own_shape
        || str::from_utf8(content)
            .is_ok_and(|text| named.find(text).any(|range| is_long_and_random(&text[range])))
}

/// The secrets in `text` that are known by their shape.
pub(super) fn secrets_in(text: &str) -> impl Iterator<Item = &str> {
    RULES.iter().flat_map(|rule| rule.find(text)).map(|range| &text[range])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_taken_out() {
        let random = "aB3".repeat(12);
        for (text, secret) in [
            ("echo # | gh auth", format!("ghp_{random}").as_str()),
            ("send #", &format!("SG.{random}.{random}")),
            ("API_TOKEN=# ./deploy.sh", "FAKE-SECRET-123"),
            ("PGPASSWORD='#' psql", "two words"),
            ("psql postgres://app:#@db/shop", "p@ss"),
            ("psql postgres://app:#@db/shop", "ab/cd+e"),
            ("git clone https://#@github.com/a/b", &random),
            ("curl https://hooks.slack.com/services/#", &format!("T01/B02/{random}")),
            ("curl 'https://a.blob.net/x?sv=1&sig=#&se=2'", "k3Jd%2Fq81mZ"),
            ("curl -H 'Authorization: Bearer #' x", "abc.def123"),
            ("curl -H 'X-Api-Key: #' x", "abcdefgh"),
            ("curl -H 'Cookie: #' x", "session=abc; other=1"),
            ("curl -s -u me:# x", "hunter2"),
            (r##"{"api_key": "#"}"##, "abc"),
            (r##"curl -d "{\"password\": \"#\"}""##, "abc"),
            ("os.environ['API_KEY'] = '#'", "abc"),
            ("login --password # -v", "hunter2"),
            ("mysql -u root -p# shop", "hunter"),
            ("sshpass -p # ssh host", "hunter"),
            ("docker login -u me -p # hub", "hunter"),
            ("redis-cli -h db -a # ping", "hunter"),
            ("STRIPE_KEY=# make", "hunter2-hunter2"),
            ("KEY=#", "hunter2-hunter2"),
            ("SECRET_KEY_BASE=# rails s", &random),
            ("aws_secret_access_key = #", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
            ("aws configure set aws_secret_access_key #", "wJalrXUtnFEMI/K7MDENG/bPxRfiCY"),
            ("Server=db;Pwd=#;AccountKey=#;", "hunter"),
            ("<password>#</password>", "hunter"),
            ("CREATE USER a WITH PASSWORD '#'", "hunter"),
            ("the password: #", "hunter2-hunter2"),
            ("my password is # so use it", "Tr0ub4dor!"),
            ("-----BEGIN RSA PRIVATE KEY-----#", "\nMIIE\ncut"),
        ] {
            let kept = text.replace('#', REDACTED);
            assert_eq!(redact(&text.replace('#', secret)), kept);
            assert_eq!(redact(&kept), kept);
        }
    }

    #[test]
    fn a_real_secret_in_source_code_is_told_from_a_sample() {
        let random = "aB3".repeat(15);
        let key = format!("\"-----BEGIN PRIVATE KEY-----\\n{random}\"");
        for text in [&format!("KEY = 'ghp_{random}'"), &key, "postgres://app:s3cr3tpass@db.shop.io/x"] {
            assert!(holds_secret(text.as_bytes()), "{text}");
        }
        for text in [
            "password = 'hunter2-hunter2'",
            "AKIAIOSFODNN7EXAMPLE",
            "class='sk-fading-circle-with-a-long-name'",
            "if line == '-----BEGIN PRIVATE KEY-----':",
            "postgres://app:s3cr3tpass@localhost/x",
        ] {
            assert!(!holds_secret(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn hashes_ids_and_talk_of_secrets_survive() {
        for text in [
            "git show 5279a4bb4fd701baa51845b8a3065f542aacf8f7",
            "rg 'token == expected' src/task-runner-with-a-very-long-name.py",
            "rg token src/base64_codec.py; rg TOKEN src/OAuth2.java",
            "TOKEN=$CI_TOKEN MAX_TOKENS=400 make",
            "token = parser.next_token2()",
            "fix the password: it is too short",
            "the token is expired",
            "login(token=token, password=form.password)",
            "authorization = request.headers.get(name)",
            "token = '('",
            "class='sk-fading-circle-with-a-long-name'",
            "if line == '-----BEGIN PRIVATE KEY-----':\n    start()\nelif line == '-----END PRIVATE KEY-----':",
            "mysql -u root -p shop",
            "https://example.com:8080/a@b",
            r#"{"signature": "EqQBCkYIBRgCKkB3x9", "id": "toolu_01A09q90qw90lq917835lq9"}"#,
        ] {
            assert_eq!(redact(text), text);
        }
    }
}
