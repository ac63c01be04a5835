//! Patterns for names.

/// Only `*` is special, since names are full of brackets and dots.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    let literal: Vec<_> =
        pattern.split('*').filter(|part| !part.is_empty()).map(glob::Pattern::escape).collect();
    let [before, after] = [pattern.starts_with('*'), pattern.ends_with('*') && !literal.is_empty()]
        .map(|is_open| if is_open { "*" } else { "" });
    glob::Pattern::new(&format!("{before}{}{after}", literal.join("*")))
        .is_ok_and(|pattern| pattern.matches(name))
}
