//! Globs: `*` is any run of characters, `/` included, and `?` is any one.

/// Whether `pattern` matches all of `text`, in at most their lengths' product of steps.
pub(crate) fn matches(pattern: &str, text: &str) -> bool {
    let (mut pattern, mut text) = (pattern.chars(), text.chars());
    // Only the latest star needs retrying: whatever an earlier one could take, it can take too.
    let mut retry = None;
    loop {
        match pattern.next() {
            Some('*') => retry = Some((pattern.clone(), text.clone())),
            wanted => match (wanted, text.next()) {
                (None, None) => return true,
                (Some(wanted), Some(found)) if wanted == '?' || wanted == found => {}
                _ => {
                    let Some((after_star, rest)) = &mut retry else { return false };
                    if rest.next().is_none() {
                        return false;
                    }
                    (pattern, text) = (after_star.clone(), rest.clone());
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn stars_and_question_marks() {
        for (pattern, text) in [("*", ""), ("a*c", "abcbc"), ("*_k", "cache_k"), ("gr??e", "größe"), ("a*", "a/b")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("", "a"), ("a*c", "abcb"), ("?", ""), ("output", "outputs"), ("*a*a*a*b", "aaaaaaa")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }
}
