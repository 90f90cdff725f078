//! Tells a prompt that states a task from one that only answers the agent, such as "yes, go ahead".

use anyhow::Result;

use crate::model::{SessionId, Timestamp};
use crate::store::Store;

/// Words that agree, urge on, or point back at what the agent said.
const REPLY_WORDS: &str = "yes yeah yep yup ok okay sure fine good great nice perfect cool right correct lgtm agreed \
    approved no nope please pls thanks thank you go ahead on continue proceed resume keep going carry next again \
    retry try do does did it its that this these those them both all the and or then now too also with for of to in \
    is are be we me my let lets sounds looks makes make sense so just can could would should fix implement apply \
    change changes plan option one two three first second third last same way as well rest done up out";

/// A prompt in a script without spaces between words states a task if it has this many characters.
const UNSPACED_CHARACTERS: usize = 8;

fn states_task(prompt: &str) -> bool {
    let says_something = |word: &&str| {
        word.chars().count() > 1
            && !word.chars().all(|c| c.is_ascii_digit())
            && !REPLY_WORDS.split(' ').any(|reply| reply.eq_ignore_ascii_case(word))
    };
    let mut words = prompt.split(|c: char| !c.is_alphanumeric()).filter(says_something);
    let Some(first) = words.next() else { return false };
    let is_unspaced = !first.is_ascii() && first.chars().count() >= UNSPACED_CHARACTERS;
    // "Fix the parser" names one thing, and "ja" only agrees in another language.
    is_unspaced || words.next().is_some() || first.len() > 3 && prompt.split_whitespace().count() > 1
}

/// If `prompt`, under which the session was working at `time`, states no task: the last one that did.
pub fn earlier_task(
    store: &Store,
    session: &SessionId,
    time: Timestamp,
    prompt: &str,
) -> Result<Option<String>> {
    if states_task(prompt) {
        return Ok(None);
    }
    Ok(store.prompts_before(session, time)?.into_iter().find(|earlier| states_task(earlier)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_states_no_task() {
        for reply in [
            "yes",
            "Yes, go ahead!",
            "ok do 1 and 3",
            "option B please",
            "let's fix them all",
            "ja",
            "继续",
            "",
        ] {
            assert!(!states_task(reply), "{reply}");
        }
        for task in ["Fix the parser", "yes, and add a retry limit", "把运费改成五百九十九分"] {
            assert!(states_task(task), "{task}");
        }
    }
}
