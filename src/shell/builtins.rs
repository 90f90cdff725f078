//! Commands that change the shell or run another command: `cd`, `env`, `xargs`, `bash -c`.

use super::command::{Arguments, Command, Input, Redirect, Sink, is_one_of, program_name, resolve};
use super::script::{Flow, Walker};
use super::word::{UNKNOWN, Word, leading_name};

impl Walker {
    /// Takes one simple command.
    pub fn run(&mut self, mut words: Vec<Word>, redirects: Vec<Redirect>, flow: &Flow) {
        let program = words.first().map_or("", program_name);
        let arguments = words.get(1..).unwrap_or_default();
        if let Some(inner) = self.wrapped(program, arguments) {
            let wrapper = words.len() - inner;
            return self.deeper(|walker| walker.run(words.split_off(wrapper), redirects, flow));
        }
        if let Some(text) = shell_text(program, arguments, &flow.input) {
            self.push(Vec::new(), redirects, flow);
            return self.subshell(|walker| {
                // Only exported variables reach it, and we do not follow which those are.
                walker.shell.variables.clear();

                // What the outer shell substituted into the text may be any syntax.
                walker.script.is_unparsed |= text.contains(UNKNOWN);
                walker.text(&text.replace(UNKNOWN, "${unknown}"), flow);
            });
        }
        match program {
            "cd" | "pushd" | "popd" => self.change_folder(program, arguments, flow),
            "read" | "mapfile" | "readarray" | "getopts" | "let" => {
                for word in arguments {
                    self.set(
                        leading_name(&word.text),
                        Word::unknown(),
                        &Flow { certain: true, ..Flow::default() },
                    );
                }
            }
            "exit" | "return" | "break" | "continue" => {
                let fails = program == "exit"
                    && arguments.first().and_then(Word::known).is_some_and(|code| code != "0");
                self.shell.may_have_left |= !fails;
            }
            "wait" if arguments.is_empty() && flow.certain => self.script.detaches = false,
            "setsid" | "daemonize" => self.script.detaches = true,
            "xargs" => return self.xargs(arguments, redirects, flow),
            "find" => return self.find(words, redirects, flow),
            _ => {}
        }
        self.push(words, redirects, flow);
    }

    fn push(&mut self, words: Vec<Word>, redirects: Vec<Redirect>, flow: &Flow) {
        if words.is_empty() && redirects.is_empty() {
            return;
        }
        // Each word may be joined to the folder, get a copy of the input, or repeat `printf`'s format.
        let (count, longest) =
            (words.len() + redirects.len(), words.iter().map(|word| word.text.len()).max().unwrap_or(0));
        let (given, piped) = match &flow.input {
            Input::Text(text) => (text.text.len(), 0),
            Input::Pipe(_) => (0, self.most_printed),
            Input::Terminal | Input::File(_) => (0, 0),
        };
        let program = words.first().map_or("", program_name);
        let printed = given + if is_one_of(program, "echo printf") { count * longest } else { 0 };
        let copied = if program == "tee" { count } else { 1 } * (given + piped);
        self.most_printed = self.most_printed.max(printed);
        if !self.spend(count * self.shell.cwd.len() + printed + copied) {
            return;
        }
        self.script.commands.push(Command {
            words,
            cwd: self.shell.cwd.clone(),
            input: flow.input.clone(),
            output: flow.output,
            redirects,
            certain: flow.certain && !self.shell.may_have_left,
        });
    }

    pub fn note_variable(&mut self, name: &str, value: &str) {
        if self.spend(self.shell.cwd.len()) {
            self.script.assigned.push((self.shell.cwd.clone(), value.to_owned()));
        }
        let harmless = is_one_of(name, "GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT")
            || (name.ends_with("PAGER") && matches!(value, "" | "cat"));
        self.script.alters_programs |= !harmless
            && (is_one_of(name, "PATH ENV BASH_ENV ZDOTDIR IFS CDPATH PAGER RIPGREP_CONFIG_PATH HOME")
                || ["GIT_", "LD_", "DYLD_", "LESS"].iter().any(|prefix| name.starts_with(prefix)));
    }

    /// How many of the last words are a command that `program` only passes on.
    fn wrapped(&mut self, program: &str, arguments: &[Word]) -> Option<usize> {
        let (valued, allowed, operands) = match program {
            "command" | "builtin" | "time" | "noglob" => ("", "p", 0),
            "env" => ("u", "u i", 0),
            "nice" => ("n", "n #", 0),
            "stdbuf" => ("i o e", "i o e", 0),
            "sudo" => ("u", "u E n", 0),
            "timeout" | "gtimeout" => ("k s", "k s foreground preserve-status signal kill-after", 1),
            _ => return None,
        };
        let (options, rest) = Arguments::leading(arguments, valued);
        if !options.has_only(allowed) {
            return None;
        }
        let mut rest = rest.get(operands..)?;
        while let Some((name, value)) = rest.first().and_then(|word| word.text.split_once('=')) {
            self.note_variable(name, value);
            rest = &rest[1..];
        }
        (!rest.is_empty()).then_some(rest.len())
    }

    fn change_folder(&mut self, program: &str, arguments: &[Word], flow: &Flow) {
        let shell = &mut self.shell;
        let target = match (program, Arguments::parse(arguments, "").operands.first()) {
            ("popd", None) => shell.earlier_folders.pop(),
            ("cd", None) => Some("~".to_owned()),
            ("cd", Some(word)) if word.text == "-" => {
                shell.variables.get("OLDPWD").map(|word| word.text.clone())
            }
            ("cd" | "pushd", Some(word)) if !word.text.contains('*') => resolve(&shell.cwd, &word.text),
            _ => None,
        };
        let left = std::mem::replace(&mut shell.cwd, target.unwrap_or_else(|| UNKNOWN.to_string()));
        if program == "pushd" {
            shell.earlier_folders.push(left.clone());
        }
        if !flow.certain {
            shell.unsettled.push(String::new());
        }
        self.set("OLDPWD", Word::plain(left), flow);
    }

    fn xargs(&mut self, arguments: &[Word], redirects: Vec<Redirect>, flow: &Flow) {
        let (options, inner) =
            Arguments::leading(arguments, "a d E I J L n P s max-args max-procs delimiter");
        let mut words = if inner.is_empty() { vec![Word::plain("echo")] } else { inner.to_vec() };
        match options.values("I J").last() {
            Some(mark) => fill(&mut words, mark),
            None => words.push(Word::unknown()),
        }
        // The command that feeds it is left with no reader: names go in, and other text comes out.
        let flow = Flow { input: Input::Terminal, ..flow.uncertain() };
        self.subshell(|walker| walker.run(words, redirects, &flow));
    }

    /// Separates the commands that `find` runs from `find` itself.
    fn find(&mut self, words: Vec<Word>, redirects: Vec<Redirect>, flow: &Flow) {
        let (mut own, mut runs_any) = (Vec::new(), false);
        let mut rest = words.into_iter();
        while let Some(word) = rest.next() {
            if !is_one_of(&word.text, "-exec -execdir -ok -okdir") {
                own.push(word);
                continue;
            }
            let mut inner: Vec<_> =
                rest.by_ref().take_while(|word| word.text != ";" && word.text != "+").collect();
            fill(&mut inner, "{}");
            runs_any = true;
            self.subshell(|walker| {
                if word.text.ends_with("dir") {
                    walker.shell.cwd = UNKNOWN.to_string();
                }
                walker.run(inner, Vec::new(), &flow.uncertain());
            });
        }
        let prints = !runs_any || own.iter().any(|word| word.text.starts_with("-print"));
        self.push(
            own,
            redirects,
            &Flow { output: if prints { flow.output } else { Sink::Hidden }, ..flow.clone() },
        );
    }
}

fn fill(words: &mut [Word], mark: &str) {
    if mark.is_empty() {
        return;
    }
    for word in words {
        word.text = word.text.replace(mark, &UNKNOWN.to_string());
    }
}

/// The text that a shell is started to run.
fn shell_text(program: &str, arguments: &[Word], input: &Input) -> Option<String> {
    if !matches!(program, "bash" | "sh" | "zsh" | "dash" | "ksh") {
        return None;
    }
    let (options, rest) = Arguments::leading(arguments, "o");
    match (rest.first(), input) {
        _ if !options.has_only("c l e u x o login noprofile norc") => None,
        (Some(text), _) if options.has("c") => Some(text.text.clone()),
        (None, Input::Text(text)) => Some(text.text.clone()),
        _ => None,
    }
}
