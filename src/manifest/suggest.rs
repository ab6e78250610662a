//! Help for a mistyped word.

use itertools::Itertools;

/// The known word that was probably meant.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |word: &str| word.chars().filter(|c| !"-_".contains(*c)).take(100).collect::<String>().to_lowercase();
    let word = fold(word);
    let scored = known.into_iter().filter_map(|candidate| {
        let folded = fold(candidate);
        let distance = strsim::damerau_levenshtein(&word, &folded);
        let part = word.len().min(folded.len()) >= 3 && (word.contains(&folded) || folded.contains(&word));
        let close = distance <= (folded.len() / 3).max(1);
        (close || part).then_some(((!close, distance), candidate))
    });
    scored.min_by_key(|(score, _)| *score).map(|(_, candidate)| candidate)
}

/// Names the nearest known word, or else all of them.
pub fn choices<'a>(word: &str, known: impl IntoIterator<Item = &'a str> + Clone) -> String {
    match nearest(word, known.clone()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("use one of {}", known.into_iter().map(|word| format!("`{word}`")).join(", ")),
    }
}
