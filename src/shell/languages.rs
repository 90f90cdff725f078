//! The little that we need to know of the scripts inside commands: sed, awk and inline programs.

use super::command::{Arguments, Command, Input, is_one_of};
use super::word::{UNKNOWN, Word};

pub struct Sed<'a> {
    pub script: String,
    pub files: Vec<&'a Word>,
    pub in_place: bool,
    pub quiet: bool,
    /// The script is in a file, or an option is one that we do not know.
    pub is_unparsed: bool,
}

impl<'a> Sed<'a> {
    pub fn parse(words: &'a [Word]) -> Self {
        // `-i` takes a suffix in the same word or, on macOS, in the next one.
        let is_in_place = |word: &Word| {
            let letters =
                word.text.strip_prefix('-').map(|rest| rest.trim_start_matches(['n', 'E', 'r', 's', 'z']));
            letters.is_some_and(|rest| rest.starts_with(['i', 'I']) || rest.starts_with("-i"))
        };
        let in_place = words.iter().any(is_in_place);
        let mut arguments = Arguments::parse(words, "e f l expression file");
        if in_place
            && arguments.operands.first().is_some_and(|word| matches!(&*word.text, "" | ".bak" | ".orig"))
        {
            arguments.operands.remove(0);
        }
        let script = arguments.take_script("e expression", "f file").join("\n");
        let known = "n quiet silent e expression E r regexp-extended s separate u z posix";
        let is_unparsed = arguments.has("f file") || !(in_place || arguments.has_only(known));
        Self {
            script,
            in_place,
            quiet: arguments.has("n quiet silent"),
            is_unparsed,
            files: arguments.operands,
        }
    }

    /// The letters of its commands. `None` when one of them writes or runs something, or is not understood.
    pub fn commands(&self) -> Option<String> {
        let mut letters = String::new();
        let mut rest = self.script.chars();
        while let Some(character) = rest.next() {
            match character {
                '/' => skip_to(&mut rest, '/', true)?,
                '\\' => {
                    let delimiter = rest.next()?;
                    skip_to(&mut rest, delimiter, true)?;
                }
                's' | 'y' => {
                    let delimiter = rest.next()?;
                    skip_to(&mut rest, delimiter, character == 's')?;
                    skip_to(&mut rest, delimiter, false)?;
                    let flags = |c: char| c.is_ascii_digit() || "gpiImM".contains(c);
                    rest = rest.as_str().trim_start_matches(flags).chars();
                    letters.push(character);
                }
                'a' | 'i' | 'c' => {
                    while skip_to(&mut rest, '\n', false).is_none() && !rest.as_str().is_empty() {}
                    letters.push(character);
                }
                ':' | 'b' | 't' | 'T' => drop(rest.find(|&c| c == ';' || c == '\n')),
                '0'..='9' | ',' | '$' | '+' | '~' | '!' | '{' | '}' | ';' | ' ' | '\t' | '\n' | 'I' => {}
                'p' | 'P' | 'd' | 'D' | 'n' | 'N' | 'g' | 'G' | 'h' | 'H' | 'x' | 'q' | 'Q' | 'l' | '=' => {
                    letters.push(character);
                }
                _ => return None,
            }
        }
        (!self.is_unparsed && !self.script.contains(UNKNOWN)).then_some(letters)
    }

    /// The lines printed, when the script is nothing but `N,Mp` in its several forms.
    pub fn ranges(&self) -> Option<Vec<(u32, u32)>> {
        let range = |text: &str| {
            let addresses = text.strip_suffix('p')?.trim_end();
            let (first, last) = addresses.split_once(',').unwrap_or((addresses, addresses));
            let first: u32 = first.parse().ok()?;
            Some(match last.trim() {
                "$" => (first, u32::MAX),
                more if more.starts_with('+') => (first, first.saturating_add(more.parse().ok()?)),
                last => (first, first.max(last.parse().ok()?)),
            })
        };
        let commands = self.script.split([';', '\n']).map(str::trim).filter(|text| !text.is_empty());
        if self.quiet && !self.is_unparsed { commands.map(range).collect() } else { None }
    }
}

/// Passes the next unescaped `delimiter`, which in a pattern does not count between brackets.
fn skip_to(rest: &mut std::str::Chars<'_>, delimiter: char, pattern: bool) -> Option<()> {
    loop {
        match rest.next()? {
            found if found == delimiter => return Some(()),
            '\\' => drop(rest.next()),
            '[' if pattern => {
                *rest = rest.as_str().strip_prefix('^').unwrap_or(rest.as_str()).chars();
                rest.next();
                rest.find(|&c| c == ']')?;
            }
            _ => {}
        }
    }
}

pub struct Awk<'a> {
    pub script: String,
    pub arguments: Arguments<'a>,
}

impl<'a> Awk<'a> {
    pub fn parse(words: &'a [Word]) -> Self {
        let mut arguments = Arguments::parse(words, "F v f i e");
        let script = arguments.take_script("e", "f").join("\n");
        arguments.operands.retain(|word| !word.text.contains('='));
        Self { script, arguments }
    }

    /// The lines that it acts on, when one comparison of `NR` or two are all that picks them, and
    /// whether it prints them as they are.
    pub fn range(&self) -> Option<((u32, u32), bool)> {
        let script: String = self.script.split_whitespace().collect();
        let (condition, action) = script.split_once('{').unwrap_or((&script, "print}"));
        let (mut first, mut last) = (1, u32::MAX);
        let tests = condition
            .replacen("NR==", "NR>=", usize::from(condition.contains(",NR==")))
            .replace(",NR==", "&&NR<=");
        for test in tests.split("&&") {
            let test = test.strip_prefix("NR")?;
            let digits = test.trim_start_matches(['<', '>', '=']);
            let line: u32 = digits.parse().ok()?;
            match &test[..test.len() - digits.len()] {
                ">=" => first = line,
                ">" => first = line.checked_add(1)?,
                "<=" => last = line,
                "<" => last = line.checked_sub(1)?,
                "==" => (first, last) = (line, line),
                _ => return None,
            }
        }
        let is_one_rule = action.find('}') == Some(action.len().checked_sub(1)?);
        is_one_rule.then_some(((first, last), matches!(action, "print}" | "print$0}")))
    }

    /// Output can only be redirected after `print`, so a `>` before the first one compares.
    pub fn only_prints(&self) -> bool {
        let after_print = self.script.find("print").map_or("", |at| &self.script[at..]);
        let redirects =
            after_print.replace(">=", "").replace("NR>", "").replace("NR >", "").contains(['>', '|']);
        self.arguments.has_only("F v e")
            && !redirects
            && !["system", "getline", "@", "\0"].iter().any(|word| self.script.contains(word))
    }
}

/// A program given to an interpreter on its command line or standard input.
pub struct Inline<'a> {
    pub code: String,
    pub operands: Vec<&'a Word>,
    pub in_place: bool,
}

impl<'a> Inline<'a> {
    pub fn parse(words: &'a [Word], command: &Command) -> Option<Self> {
        let program = words
            .first()?
            .text
            .rsplit('/')
            .next()?
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (code_options, valued) = match program {
            "python" | "py" => ("c", "c m W X"),
            "node" | "bun" | "tsx" => ("e eval print", "e eval print r require"),
            "perl" | "ruby" => ("e E", "e E I M r"),
            "php" => ("r", "r"),
            _ => return None,
        };
        let (options, rest) = Arguments::leading(&words[1..], valued);
        let mut operands: Vec<_> = rest.iter().collect();
        let mut code = options.values(code_options).collect::<Vec<_>>().join("\n");
        if code.is_empty() && program == "node" && options.has("p") && !operands.is_empty() {
            code.clone_from(&operands.remove(0).text);
        }
        if code.is_empty() {
            let from_input = !options.has("m") && rest.first().is_none_or(|word| word.text == "-");
            let Input::Text(text) = &command.input else { return None };
            code = from_input.then(|| text.text.clone())?;
        }
        Some(Self { code, operands, in_place: is_one_of(program, "perl ruby") && options.has("i") })
    }

    pub fn may_write(&self) -> bool {
        const SIGNS: &str = "write Write 'w \"w 'a' \"a\" r+ '> \"> appendFile unlink remove rename rmtree rmSync \
                             shutil copyFile FileUtils subprocess system exec spawn popen inplace file_put touch \
                             .save to_csv replace( \0";
        let code = self.code.replace("stdout.write", "").replace("stderr.write", "");
        SIGNS.split(' ').any(|sign| code.contains(sign))
    }

    /// The paths in it, less those that it plainly only reads.
    pub fn written_paths(&self) -> impl Iterator<Item = &str> {
        path_literals(&self.code).filter_map(|(before, literal, after)| {
            let opens = ["open(", "Path(", "write(", "File(", "FileSync(", "="];
            let before = before.trim_end();
            let reads =
                ["readFileSync(", "readFile(", "load(open("].iter().any(|call| before.ends_with(call))
                    || after.starts_with(").read")
                    || (before.ends_with("open(") && after.starts_with(')'));
            let has_extension = literal.rsplit('/').next().is_some_and(|name| name.contains('.'));
            (has_extension && !reads && opens.iter().any(|call| before.ends_with(call))).then_some(literal)
        })
    }
}

/// Quoted strings that could be paths, each with the code before and after it. Any two like quotes
/// with no space between them count, so that no language's rules for strings are needed.
pub fn path_literals(code: &str) -> impl Iterator<Item = (&str, &str, &str)> {
    code.match_indices(['\'', '"', '`']).filter_map(|(at, quote)| {
        let rest = &code[at + 1..];
        let end = rest.find(|c: char| "'\"`\n,;=<>|{}\0".contains(c))?;
        let literal = &rest[..end];
        let plausible = rest[end..].starts_with(quote)
            && literal.len() < 300
            && literal.contains(char::is_alphanumeric)
            && literal.starts_with(|c: char| c.is_alphanumeric() || "./~_*".contains(c))
            && !literal.ends_with(['(', ' ']);
        plausible.then(|| (&code[..at], literal, &rest[end + 1..]))
    })
}

/// The whole numbers in `text` that are not part of a name.
pub fn integers(text: &str) -> impl Iterator<Item = u32> + '_ {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter_map(|token| token.trim_end_matches(['p', 'q', 'd']).parse().ok())
}
