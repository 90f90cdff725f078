//! Which calls name a file. Replay asks this of every file that differs from today's, and most are
//! named by none, so the calls are indexed by their words.

use rustc_hash::FxHashMap;

use crate::model::{Action, Call, RelPath};

#[derive(Default)]
pub(super) struct Mentions(FxHashMap<Box<str>, Vec<usize>>);

impl Mentions {
    /// Uses each call's whole text. The stored label is cut short and redacted.
    pub fn of<'a>(calls: impl Iterator<Item = &'a Call>) -> Self {
        let mut mentions = Self::default();
        for (index, call) in calls.enumerate() {
            let mut add = |text: &'a str| mentions.add(index, text);
            let name = |path: &'a String| path.rsplit(['/', '\\']).next().unwrap_or(path);
            match &call.action {
                Action::Shell { command } => add(command),
                Action::Read { paths, .. } | Action::Search { paths, .. } => {
                    paths.iter().map(name).for_each(add)
                }
                Action::Edit(edits) => edits.iter().map(|edit| name(&edit.path)).for_each(add),
                Action::Inert | Action::Opaque => {}
            }
        }
        mentions
    }

    fn add(&mut self, call: usize, text: &str) {
        for word in words(text) {
            match self.0.get_mut(word) {
                Some(calls) if calls.last() == Some(&call) => {}
                Some(calls) => calls.push(call),
                None => drop(self.0.insert(word.into(), vec![call])),
            }
        }
    }

    /// The calls that may name a file of this name, in order.
    pub fn calls_naming(&self, path: &RelPath) -> &[usize] {
        let longest = words(path.name()).max_by_key(|word| word.len());
        longest.map_or(&[], |word| self.calls_with_word(word))
    }

    pub fn calls_with_word(&self, word: &str) -> &[usize] {
        self.0.get(word).map_or(&[], Vec::as_slice)
    }

    pub fn by(&self, call: usize, path: &RelPath) -> bool {
        self.calls_naming(path).binary_search(&call).is_ok()
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && !matches!(c, '_' | '.' | '-'))
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_however_it_is_quoted_and_wherever_it_comes() {
        let commands = [
            format!("echo {}; cat src/late.py", "x ".repeat(3000)),
            "open('src/my notes.txt')".into(),
            "cat translate.py".into(),
        ];
        let calls = commands.map(|command| Call { action: Action::Shell { command }, ..Call::default() });
        let mentions = Mentions::of(calls.iter());
        for (path, naming) in [("src/late.py", &[0][..]), ("my notes.txt", &[1]), ("other.py", &[])] {
            assert_eq!(mentions.calls_naming(&RelPath::new(path).unwrap()), naming, "{path}");
        }
    }
}
