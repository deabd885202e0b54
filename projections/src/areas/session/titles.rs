//! Making titles out of text.

/// What a session without a title is called.
pub const UNTITLED: &str = "New session";

pub(super) const MAX_TITLE_CHARS: usize = 200;

const QUOTES: [(char, char); 6] = [('"', '"'), ('\'', '\''), ('`', '`'), ('“', '”'), ('‘', '’'), ('«', '»')];
const COURTESIES: [&[&str]; 3] = [&["please"], &["can", "you"], &["could", "you"]];

/// Trims text, strips the quotes around it, collapses white space and shortens it to `max_chars`.
///
/// ```
/// # use sessionlog_projections::session::clean_title;
/// assert_eq!(clean_title(" \"Fix  the\nparser\" ", 80), "Fix the parser");
/// assert_eq!(clean_title("Fix the parser", 8), "Fix the…");
/// ```
pub fn clean_title(text: &str, max_chars: usize) -> String {
    let mut text = text.trim();
    while let Some(inner) =
        QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close))
    {
        text = inner.trim();
    }
    shorten(&text.split_whitespace().collect::<Vec<_>>().join(" "), max_chars)
}

/// Makes a title of a message's first line, for use until a better one is generated.
///
/// ```
/// # use sessionlog_projections::session::fallback_title;
/// assert_eq!(fallback_title("could you please tidy the parser", 80, None), "Tidy the parser");
/// assert_eq!(fallback_title("tidy the parser", 80, Some(2)), "Tidy the…");
/// assert_eq!(fallback_title(" \n", 80, None), "New session");
/// ```
pub fn fallback_title(message: &str, max_chars: usize, max_words: Option<usize>) -> String {
    let line = message.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let words: Vec<&str> = line.split_whitespace().collect();
    let mut words = words.as_slice();
    while let Some(courtesy) = COURTESIES.iter().find(|courtesy| starts_with(words, courtesy)) {
        words = &words[courtesy.len()..];
    }
    let kept = &words[..words.len().min(max_words.unwrap_or(usize::MAX))];
    let text = kept.join(" ") + if kept.len() < words.len() { "…" } else { "" };
    let mut chars = text.chars();
    let capitalised: String = chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect();
    Some(clean_title(&capitalised, max_chars))
        .filter(|title| !title.is_empty())
        .unwrap_or_else(|| UNTITLED.into())
}

fn starts_with(words: &[&str], phrase: &[&str]) -> bool {
    words.len() >= phrase.len()
        && phrase.iter().zip(words).all(|(a, b)| a.eq_ignore_ascii_case(b.trim_end_matches(',')))
}

/// The title `<source> (fork N)` with the smallest N that is not taken.
#[doc(hidden)]
pub fn fork_title(source_title: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let base = if source_title.is_empty() { UNTITLED } else { source_title };
    let mut titles = (1..u64::MAX).map(|number| {
        let suffix = format!(" (fork {number})");
        shorten(base, MAX_TITLE_CHARS - suffix.len()) + &suffix
    });
    titles.find(|title| !is_taken(title)).unwrap_or_default()
}

/// Cuts text to `max_chars` characters, the last of which is then `…`.
pub(crate) fn shorten(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).take(max_chars).collect()
}
