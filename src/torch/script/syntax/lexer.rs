//! From text to tokens, with Python's rules for lines and indentation.

use super::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name, a keyword or a punctuation mark.
    Word(&'a str),
    Int(i64),
    Float(f64),
    Str(Name),
    Newline,
    Indent,
    Dedent,
}

/// Each token comes with the number of its line.
pub fn tokenize(text: &str) -> Result<Vec<(Token<'_>, usize)>, String> {
    let (mut tokens, mut indents, mut brackets) = (vec![], vec![0], 0usize);
    for (number, line) in (1..).zip(text.lines()) {
        let mut rest = line.trim_start();
        if rest.is_empty() || rest.starts_with('#') {
            continue;
        }
        let indent = line.len() - rest.len();
        if brackets == 0 && indents.last() < Some(&indent) {
            indents.push(indent);
            tokens.push((Token::Indent, number));
        }
        while brackets == 0 && indents.pop_if(|open| *open > indent).is_some() {
            tokens.push((Token::Dedent, number));
        }
        while !rest.is_empty() && !rest.starts_with('#') {
            let (token, length) =
                token(rest).ok_or_else(|| format!("line {number} has an unreadable `{rest:.20}`"))?;
            match token {
                Token::Word("(" | "[" | "{") => brackets += 1,
                Token::Word(")" | "]" | "}") => brackets = brackets.saturating_sub(1),
                _ => {}
            }
            tokens.push((token, number));
            rest = rest[length..].trim_start();
        }
        tokens.extend((brackets == 0).then_some((Token::Newline, number)));
    }
    tokens.extend(indents[1..].iter().map(|_| (Token::Dedent, text.lines().count())));
    Ok(tokens)
}

/// The token that `text` starts with, and its length.
fn token(text: &str) -> Option<(Token<'_>, usize)> {
    let end = |from: usize, goes_on: &dyn Fn(char) -> bool| {
        text[from..].find(|c| !goes_on(c)).map_or(text.len(), |at| from + at)
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_' || !c.is_ascii();
    let length = match text.chars().next()? {
        '"' => return string(text),
        '-' if text.starts_with("->") => 2,
        '-' | '0'..='9' => {
            let length = end(1, &|c| c.is_ascii_alphanumeric() || ".+-".contains(c));
            let number = &text[..length];
            return Some((
                number.parse().map(Token::Int).or_else(|_| number.parse().map(Token::Float)).ok()?,
                length,
            ));
        }
        first if is_word(first) => end(0, &is_word),
        _ => 1,
    };
    Some((Token::Word(&text[..length]), length))
}

/// Bytes outside ASCII are printed as octal escapes.
fn string(text: &str) -> Option<(Token<'static>, usize)> {
    let (mut rest, mut bytes) = (&text.as_bytes()[1..], vec![]);
    loop {
        let (byte, length) = match rest {
            [] => return None,
            [b'"', ..] => {
                return Some((
                    Token::Str(String::from_utf8_lossy(&bytes).into()),
                    text.len() - rest.len() + 1,
                ));
            }
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, 4)
            }
            [b'\\', escaped, ..] => (
                b"abtnvfr"
                    .iter()
                    .zip(7..)
                    .find(|(name, _)| *name == escaped)
                    .map_or(*escaped, |(_, byte)| byte),
                2,
            ),
            [byte, ..] => (*byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
