//! Parses shell text into the flat list of simple commands that it can run.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use tree_sitter::Node;

use super::command::{Command, Input, Redirect, Sink, is_one_of};
use super::syntax::{children, close_heredoc, syntax_tree};
use super::word::{Context, Expander, Substitution, UNKNOWN, Variables, Word, has_reserved, leading_name};
use crate::model::path;
use crate::sys::memo::Memo;

const LONGEST_TEXT: usize = 1 << 19;
const DEEPEST: usize = 120;
const MOST_COMMANDS: usize = 1024;
/// Variables, braces and loops multiply text. A script may expand to `FREE_BYTES` plus
/// `MOST_GROWTH` times its own length.
const FREE_BYTES: usize = 1 << 20;
const MOST_GROWTH: usize = 32;

const KEYWORDS: &str = "if then else elif fi for select while until do done case esac function coproc \
                        export declare typeset local readonly unset { } ! [[";
/// Programs that a writer of `a && b` expects to succeed, as opposed to asking a question with them.
const ROUTINE: &str = "cd pushd popd mkdir mv cp rm touch echo printf cat tee chmod set source . pwd true \
                       apply_patch sed head tail nl";

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<Command>,
    /// Part of the text was not understood, so it may run commands that are not listed.
    pub is_unparsed: bool,
    /// It sets a variable that changes which programs run, such as `PATH`.
    pub alters_programs: bool,
    /// It leaves a command running when it ends, as `&` does.
    pub detaches: bool,
    /// The values given to variables, each with the folder that the shell was in.
    pub assigned: Vec<(String, String)>,
}

/// An import asks several questions of each command, and parsing costs more than any of them. The key is
/// the text and the folder.
static PARSED: LazyLock<Memo<(String, String), Arc<Script>>> = LazyLock::new(|| Memo::new(24 << 20));

impl Script {
    pub fn parse(text: &str, cwd: &str) -> Arc<Self> {
        let key = (text.to_owned(), cwd.to_owned());
        PARSED.get(&key).unwrap_or_else(|| {
            let (script, bytes) = Self::walk(text, cwd);
            PARSED.keep(key, Arc::new(script), bytes)
        })
    }

    /// Also gives roughly how much memory the script takes.
    pub(super) fn walk(text: &str, cwd: &str) -> (Self, usize) {
        let room = FREE_BYTES + MOST_GROWTH * text.len();
        let mut walker = Walker {
            script: Self::default(),
            shell: Shell { cwd: path::join(cwd, ""), ..Shell::default() },
            windows: path::is_absolute(cwd) && !cwd.starts_with(['/', '~']),
            pipes: 0,
            depth: 0,
            steps: 0,
            room,
            most_printed: 0,
        };
        walker.text(text, &Flow { certain: true, decisive: true, ..Flow::default() });
        // Neither a guess at broken syntax nor PowerShell's idea of `>` can be replayed.
        if walker.script.is_unparsed || walker.windows {
            walker.script.commands.iter_mut().for_each(|command| command.certain = false);
        }
        let size = |command: &Command| size_of::<Command>() + cwd.len() + size_of_val(&*command.words);
        let bytes = text.len() + room - walker.room + walker.script.commands.iter().map(size).sum::<usize>();
        (walker.script, bytes)
    }
}

/// What a subshell gets a copy of.
#[derive(Clone, Default)]
pub(super) struct Shell {
    pub cwd: String,
    pub earlier_folders: Vec<String>,
    pub variables: Variables,
    /// Variables set by a command that may not have run; the empty name is the folder.
    pub unsettled: Vec<String>,
    /// It may have left early with success.
    pub may_have_left: bool,
}

/// What a statement inherits from those around it.
#[derive(Clone, Default)]
pub(super) struct Flow {
    pub input: Input,
    pub output: Sink,
    pub certain: bool,
    /// If it fails, the whole call does.
    pub decisive: bool,
}

impl Flow {
    pub fn uncertain(&self) -> Self {
        Self { certain: false, decisive: false, ..self.clone() }
    }
}

pub(super) struct Walker {
    pub script: Script,
    pub shell: Shell,
    windows: bool,
    pipes: usize,
    depth: usize,
    steps: usize,
    /// How many more bytes it may make.
    room: usize,
    /// The most that one of the commands so far can be known to print.
    pub most_printed: usize,
}

/// A command or block in a chain of `&&`, `||` and `|`. The grammar hangs redirects on a whole chain
/// and the rest of a line on a heredoc, so chains are flattened and given their precedence here.
#[derive(Default)]
struct Link<'t> {
    operator: &'t str,
    node: Option<Node<'t>>,
    redirects: Vec<Node<'t>>,
    negated: bool,
}

impl Walker {
    /// Runs `text` in the current shell.
    pub fn text(&mut self, text: &str, flow: &Flow) {
        if text.len() > LONGEST_TEXT || has_reserved(text) || !self.spend(text.len()) {
            self.script.is_unparsed = true;
            return;
        }
        // Half of all calls are one plain command, and the parser costs far more than the rest.
        if !text.trim_end().contains('\n') {
            let plain = self.expander(text, &[]).expand(0..text.trim_end().len(), Context::Arguments);
            let is_program = |word: &Word| !word.text.contains('=') && !is_one_of(&word.text, KEYWORDS);
            if !plain.has_other_syntax && plain.words.first().is_none_or(is_program) {
                return self.deeper(|walker| walker.run(plain.words, Vec::new(), flow));
            }
        }
        match syntax_tree(text) {
            Some(tree)
                if tree.root_node().has_error()
                    && let Some(closed) = close_heredoc(text) =>
            {
                self.deeper(|walker| walker.text(&closed, flow));
            }
            Some(tree) => {
                self.script.is_unparsed |= tree.root_node().has_error();
                self.block(text, tree.root_node(), flow);
            }
            None => self.script.is_unparsed = true,
        }
    }

    pub fn deeper(&mut self, walk: impl FnOnce(&mut Self)) {
        self.steps += 1;
        if self.depth >= DEEPEST
            || self.script.commands.len() >= MOST_COMMANDS
            || self.room == 0
            || self.steps > 16 * MOST_COMMANDS
        {
            self.script.is_unparsed = true;
            return;
        }
        self.depth += 1;
        walk(self);
        self.depth -= 1;
    }

    /// False once the script has made too much text, and what is left of it is not followed.
    pub fn spend(&mut self, bytes: usize) -> bool {
        self.room = self.room.saturating_sub(bytes);
        self.script.is_unparsed |= self.room == 0;
        self.room > 0
    }

    pub fn subshell(&mut self, walk: impl FnOnce(&mut Self)) {
        if !self.spend(self.shell.variables.iter().map(|(name, value)| name.len() + value.text.len()).sum()) {
            return;
        }
        let outer = self.shell.clone();
        self.deeper(walk);
        self.shell = outer;
    }

    fn expander<'a>(&'a self, source: &'a str, substitutions: &'a [Substitution]) -> Expander<'a> {
        Expander {
            source,
            variables: &self.shell.variables,
            cwd: &self.shell.cwd,
            substitutions,
            windows: self.windows,
            room: self.room,
        }
    }

    /// Forgets what a command that may not have run did to the shell.
    fn settle(&mut self, since: usize) {
        for name in self.shell.unsettled.split_off(since.min(self.shell.unsettled.len())) {
            if name.is_empty() {
                self.shell.cwd = UNKNOWN.to_string();
            } else {
                self.shell.variables.insert(name, Word::unknown());
            }
        }
    }

    /// The statements directly inside `node`, one after another.
    fn block(&mut self, source: &str, node: Node<'_>, flow: &Flow) {
        let mut parts = children(node);
        parts.retain(|part| (part.is_named() && part.kind() != "comment") || part.kind() == "&");
        let unsettled = self.shell.unsettled.len();
        for (index, &part) in parts.iter().enumerate().filter(|(_, part)| part.is_named()) {
            let next = parts.get(index + 1);
            if next.is_some_and(|next| !next.is_named()) {
                self.script.detaches = true;
                self.subshell(|walker| walker.chain(source, part, &flow.uncertain()));
                continue;
            }
            let flow = Flow { decisive: flow.decisive && next.is_none(), ..flow.clone() };
            self.deeper(|walker| walker.chain(source, part, &flow));
            if flow.certain {
                self.settle(unsettled);
            }
        }
    }

    fn flatten<'t>(&mut self, node: Node<'t>, operator: &mut &'t str, links: &mut Vec<Link<'t>>) {
        let first = links.len();
        match node.kind() {
            "comment" => {}
            kind @ ("&&" | "||" | "|" | "|&") => *operator = kind,
            "list" | "pipeline" | "redirected_statement" | "negated_command" => {
                for child in children(node).into_iter().filter(|child| child.kind() != "!") {
                    if links.len() == first && child.kind().ends_with("_redirect") {
                        links.push(Link { operator, ..Link::default() });
                    }
                    self.deeper(|walker| walker.flatten(child, operator, links));
                }
                if let Some(link) = links.get_mut(first) {
                    link.negated |= node.kind() == "negated_command";
                }
            }
            kind @ ("file_redirect" | "herestring_redirect" | "heredoc_redirect") => {
                match links.last_mut() {
                    Some(link) => link.redirects.push(node),
                    None => links.push(Link { redirects: vec![node], ..Link::default() }),
                }
                if kind != "heredoc_redirect" {
                    return;
                }
                let right = node.child_by_field_name("right");
                for child in children(node) {
                    if Some(child) == right
                        || is_one_of(child.kind(), "file_redirect herestring_redirect pipeline && ||")
                    {
                        self.deeper(|walker| walker.flatten(child, operator, links));
                    }
                }
            }
            _ => links.push(Link { operator, node: Some(node), ..Link::default() }),
        }
    }

    fn chain(&mut self, source: &str, node: Node<'_>, flow: &Flow) {
        let mut links = Vec::new();
        self.flatten(node, &mut "", &mut links);
        let pipelines: Vec<_> = links.chunk_by(|_, next| matches!(next.operator, "|" | "|&")).collect();
        let last_or = pipelines.iter().rposition(|stages| stages[0].operator == "||");
        let mut routine = true;
        for (index, stages) in pipelines.into_iter().enumerate() {
            // After the last `||`, the chain only succeeds if each of its parts runs and succeeds.
            let decisive = flow.decisive && last_or.is_none_or(|last| index > last);
            let runs = stages[0].operator != "||" && (decisive || routine);
            let certain = flow.certain && runs;
            let begun = self.script.commands.len();
            self.pipeline(
                source,
                stages,
                &Flow { certain, decisive: decisive && !stages[0].negated, ..flow.clone() },
            );
            routine &= runs
                && !stages[0].negated
                && self.script.commands[begun..].iter().all(|command| match command.program() {
                    "git" => {
                        command.arguments().first().is_some_and(|verb| is_one_of(&verb.text, "mv rm add"))
                    }
                    program => program.is_empty() || is_one_of(program, ROUTINE),
                });
        }
    }

    fn pipeline(&mut self, source: &str, stages: &[Link<'_>], flow: &Flow) {
        if let [only] = stages {
            return self.link(source, only, flow.clone());
        }
        let mut input = flow.input.clone();
        for (index, stage) in stages.iter().enumerate() {
            self.pipes += 1;
            let (pipe, last) = (self.pipes, index + 1 == stages.len());
            let flow = Flow {
                input: std::mem::replace(&mut input, Input::Pipe(pipe)),
                output: if last { flow.output } else { Sink::Pipe(pipe) },
                certain: flow.certain,
                decisive: flow.decisive && last,
            };
            self.subshell(|walker| walker.link(source, stage, flow));
        }
    }

    fn link(&mut self, source: &str, link: &Link<'_>, mut flow: Flow) {
        let simple = link.node.filter(|node| node.kind() == "command");
        let parts = simple.map(children).unwrap_or_default();
        let (mut words, mut redirects) = (Vec::new(), Vec::new());
        let is_word =
            |part: &Node<'_>| !part.kind().ends_with("_redirect") && part.kind() != "variable_assignment";
        for group in parts.chunk_by(|a, b| is_word(a) && is_word(b)) {
            match group[0].kind() {
                "variable_assignment" => drop(self.assignment(source, group[0], &flow)),
                _ if is_word(&group[0]) => words.extend(self.words(source, group, Context::Arguments, &flow)),
                _ => self.redirect(source, group[0], &mut flow, &mut redirects, &mut words),
            }
        }
        for &node in &link.redirects {
            self.redirect(source, node, &mut flow, &mut redirects, &mut words);
        }
        let (Some(block), None) = (link.node, simple) else {
            if link.node.is_none() && words.is_empty() {
                words.push(Word::plain(":"));
            }
            return self.run(words, redirects, &flow);
        };
        if !redirects.is_empty() {
            self.run(Vec::new(), redirects, &flow);
        }
        self.deeper(|walker| walker.compound(source, block, &flow));
    }

    fn compound(&mut self, source: &str, node: Node<'_>, flow: &Flow) {
        match node.kind() {
            "subshell" => self.subshell(|walker| walker.block(source, node, flow)),
            "compound_statement" if !source[node.byte_range()].starts_with("((") => {
                self.block(source, node, flow)
            }
            "do_group" => self.block(source, node, flow),
            "variable_assignment" => {
                if let Some((name, value)) = self.assignment(source, node, flow) {
                    self.set(name, value, flow);
                }
            }
            "variable_assignments" | "declaration_command" => self.block(source, node, flow),
            "unset_command" => {
                self.shell.variables.clear();
                self.substitutions(source, node, flow, &mut Vec::new());
            }
            "for_statement" => self.for_loop(source, node, flow),
            "if_statement" | "elif_clause" | "else_clause" | "case_statement" | "case_item" | "ERROR" => {
                self.branch(source, node, flow);
            }
            "while_statement" | "c_style_for_statement" => {
                // A later round sees what an earlier one set.
                self.branch(source, node, flow);
                self.branch(source, node, flow);
            }
            "function_definition" => {
                self.script.is_unparsed = true;
                self.subshell(|walker| walker.branch(source, node, flow));
            }
            kind => {
                if is_one_of(kind, "test_command compound_statement") {
                    self.run(vec![Word::plain("test")], Vec::new(), flow);
                }
                self.substitutions(source, node, flow, &mut Vec::new());
            }
        }
    }

    fn branch(&mut self, source: &str, node: Node<'_>, flow: &Flow) {
        let unsettled = self.shell.unsettled.len();
        self.block(source, node, &flow.uncertain());
        self.settle(unsettled);
    }

    fn for_loop(&mut self, source: &str, node: Node<'_>, flow: &Flow) {
        let (Some(variable), Some(body)) =
            (node.child_by_field_name("variable"), node.child_by_field_name("body"))
        else {
            return self.branch(source, node, flow);
        };
        let listed: Vec<_> = node.children_by_field_name("value", &mut node.walk()).collect();
        let mut values = self.words(source, &listed, Context::Arguments, flow);
        if values.is_empty() {
            values.push(Word::unknown());
        }
        let unsettled = self.shell.unsettled.len();
        for value in values {
            let round = Flow { certain: flow.certain && value.literal().is_some(), ..flow.uncertain() };
            self.set(&source[variable.byte_range()], value, &round);
            self.deeper(|walker| walker.block(source, body, &round));
            self.settle(unsettled);
        }
    }

    pub fn set(&mut self, name: &str, value: Word, flow: &Flow) {
        if !flow.certain {
            self.shell.unsettled.push(name.to_owned());
        }
        self.shell.variables.insert(name.to_owned(), value);
    }

    fn assignment<'s>(&mut self, source: &'s str, node: Node<'_>, flow: &Flow) -> Option<(&'s str, Word)> {
        let name = node.child_by_field_name("name")?;
        let value = match node.child_by_field_name("value") {
            Some(value) if value.kind() != "array" && name.kind() == "variable_name" => {
                self.words(source, &[value], Context::Value, flow).pop().unwrap_or_default()
            }
            Some(_) => {
                self.substitutions(source, node, flow, &mut Vec::new());
                Word::unknown()
            }
            None => Word::default(),
        };
        let appends = source[name.end_byte()..].starts_with('+');
        let name = leading_name(&source[name.byte_range()]);
        self.note_variable(name, &value.text);
        Some((name, if appends { Word::unknown() } else { value }))
    }

    /// Walks the commands substituted anywhere inside `node`.
    fn substitutions(
        &mut self,
        source: &str,
        node: Node<'_>,
        flow: &Flow,
        substitutions: &mut Vec<Substitution>,
    ) {
        let text = &source[node.byte_range()];
        if !text.contains(['$', '`', '(']) {
            return;
        }
        // Inside quotes, the grammar gives a substitution the white space before it.
        let bytes = node.end_byte() - text.trim_start().len()..node.end_byte();
        match node.kind() {
            "command_substitution" | "process_substitution" => {
                let input = Input::Terminal;
                let inner = Flow { input, output: Sink::Captured, certain: flow.certain, decisive: false };
                self.subshell(|walker| walker.block(source, node, &inner));
                let is_cwd = matches!(text.trim_start(), "$(pwd)" | "`pwd`");
                substitutions.push(Substitution {
                    bytes,
                    value: if is_cwd { Word::plain(&self.shell.cwd) } else { Word::unknown() },
                });
            }
            "raw_string" | "ansi_c_string" | "string_content" | "heredoc_content" => {}
            kind => {
                let computed =
                    kind == "arithmetic_expansion" || (kind == "expansion" && node.child_count() != 3);
                // The grammar leaves some substitutions inside patterns and defaults unparsed.
                let unescaped = |mark| text.match_indices(mark).any(|(at, _)| !text[..at].ends_with('\\'));
                self.script.is_unparsed |= node.child_count() == 0
                    && node.is_named()
                    && ["$(", "`", "<(", ">("].into_iter().any(unescaped);
                for child in children(node) {
                    self.deeper(|walker| walker.substitutions(source, child, flow, substitutions));
                }
                if computed {
                    substitutions.retain(|substitution| substitution.bytes.start < bytes.start);
                    substitutions.push(Substitution { bytes, value: Word::unknown() });
                }
            }
        }
    }

    /// The words that adjacent `nodes` expand to.
    fn words(&mut self, source: &str, nodes: &[Node<'_>], context: Context, flow: &Flow) -> Vec<Word> {
        let (Some(first), Some(last)) = (nodes.first(), nodes.last()) else { return Vec::new() };
        self.expand(source, nodes, first.start_byte()..last.end_byte(), context, flow)
    }

    fn expand(
        &mut self,
        source: &str,
        nodes: &[Node<'_>],
        bytes: Range<usize>,
        context: Context,
        flow: &Flow,
    ) -> Vec<Word> {
        let mut substitutions = Vec::new();
        for &node in nodes {
            self.substitutions(source, node, flow, &mut substitutions);
        }
        let expansion = self.expander(source, &substitutions).expand(bytes, context);
        self.script.is_unparsed |= expansion.has_other_syntax;
        self.spend(expansion.bytes);
        expansion.words
    }

    fn redirect(
        &mut self,
        source: &str,
        node: Node<'_>,
        flow: &mut Flow,
        files: &mut Vec<Redirect>,
        words: &mut Vec<Word>,
    ) {
        let parts = children(node);
        let Some(at) = parts.iter().position(|part| !part.is_named()) else { return };
        let descriptor = node.child_by_field_name("descriptor").map(|number| &source[number.byte_range()]);
        let operator = parts[at].kind();
        if node.kind() == "heredoc_redirect" {
            let later: Vec<_> = node.children_by_field_name("argument", &mut node.walk()).collect();
            words.extend(self.words(source, &later, Context::Arguments, flow));
            let body = self.heredoc(source, &parts, operator == "<<-", flow);
            self.script.is_unparsed |= body.is_none();
            flow.input = Input::Text(body.unwrap_or_else(Word::unknown).into());
            return;
        }
        // The grammar takes the arguments after a redirect for more targets.
        let context = if operator == "<<<" { Context::Value } else { Context::Arguments };
        let mut targets = self.words(source, &parts[at + 1..], context, flow).into_iter();
        let target =
            if operator.ends_with('-') { Word::plain("-") } else { targets.next().unwrap_or_default() };
        words.extend(targets);
        let stdout = descriptor.is_none_or(|number| number == "1");
        let is_descriptor = target.text == "-" || target.text.parse::<u8>().is_ok();
        match operator {
            "<<<" => flow.input = Input::Text(Word::plain(target.text + "\n").into()),
            "<" => flow.input = Input::File(target),
            "<&" | "<&-" | ">&-" => {}
            ">&" if is_descriptor => {}
            _ if is_one_of(&target.text, "/dev/stdout /dev/stderr /dev/tty") => {}
            _ => {
                if stdout {
                    flow.output = Sink::Hidden;
                    files.iter_mut().for_each(|earlier| earlier.stdout = false);
                }
                if target.text != "/dev/null" {
                    let append = operator.ends_with(">>");
                    files.push(Redirect { target, append, stdout: stdout && !operator.contains('&') });
                }
            }
        }
    }

    /// The body is cut from the source, because the grammar trims it and ends it at any line that
    /// begins like the delimiter. `None` when the two disagree.
    fn heredoc(&mut self, source: &str, parts: &[Node<'_>], strips_tabs: bool, flow: &Flow) -> Option<Word> {
        let part = |kind| parts.iter().position(|part| part.kind() == kind);
        let (written, end) =
            (&source[parts[part("heredoc_start")?].byte_range()], parts[part("heredoc_end")?]);
        let body_at = part("heredoc_body")?;
        let delimiter = written.replace(['\'', '"', '\\'], "");
        let header_end = parts[..body_at].last()?.end_byte();
        let start = header_end + source[header_end..].find('\n')? + 1;
        let unindent = |line| if strips_tabs { str::trim_start_matches(line, '\t') } else { line };
        let lines = source[start..].split_inclusive('\n');
        let length: usize =
            lines.take_while(|line| unindent(line).trim_end_matches('\n') != delimiter).map(str::len).sum();
        if !source.get(start + length..end.start_byte())?.bytes().all(|byte| byte == b'\t') {
            return None;
        }
        self.spend(length);
        let text = if written == delimiter {
            let inner = children(parts[body_at]);
            self.expand(source, &inner, start..start + length, Context::Heredoc, flow)
                .pop()
                .unwrap_or_default()
                .text
        } else {
            source[start..start + length].to_owned()
        };
        Some(Word::plain(if strips_tabs {
            text.split_inclusive('\n').map(|line| line.trim_start_matches('\t')).collect()
        } else {
            text
        }))
    }
}
