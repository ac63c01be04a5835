//! Protobuf's text format, read without a schema.

use std::iter::Peekable;
use std::str::Chars;

const MAX_NESTING: usize = 32;

/// A list counts as its field once for each item.
#[derive(Debug, Default, PartialEq)]
pub struct Message(Vec<(String, Field)>);

#[derive(Debug, PartialEq)]
enum Field {
    /// A string, a number or the member of an enum.
    Word(String),
    Message(Message),
}

struct Reader<'a>(Peekable<Chars<'a>>);

impl Message {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut reader = Reader(text.trim_start_matches('\u{feff}').chars().peekable());
        let lines = |text: &mut dyn Iterator<Item = char>| text.filter(|&c| c == '\n').count();
        reader.message(None, 0).ok_or_else(|| {
            format!("it is malformed in line {}", 1 + lines(&mut text.chars()) - lines(&mut reader.0))
        })
    }

    pub fn word<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.words(key).next()
    }

    pub fn numbers(&self, key: &str) -> Vec<i64> {
        self.words(key).filter_map(|word| word.parse().ok()).collect()
    }

    pub fn messages<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a Self> {
        self.0.iter().filter_map(move |(name, field)| match field {
            Field::Message(message) if name == key => Some(message),
            _ => None,
        })
    }

    /// Each word at any depth, with its key.
    pub fn all_words(&self) -> Vec<(&str, &str)> {
        let fields = self.0.iter().flat_map(|(key, field)| match field {
            Field::Word(word) => vec![(key.as_str(), word.as_str())],
            Field::Message(message) => message.all_words(),
        });
        fields.collect()
    }

    fn words<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter_map(move |(name, field)| match field {
            Field::Word(word) if name == key => Some(word.as_str()),
            _ => None,
        })
    }
}

pub fn quoted(text: &str) -> String {
    let escaped = |byte: u8| match byte {
        b'"' | b'\\' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).into(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escaped).collect::<String>())
}

impl Reader<'_> {
    fn message(&mut self, end: Option<char>, depth: usize) -> Option<Message> {
        let mut fields = vec![];
        while self.peek() != end {
            let key = self.word().filter(|_| depth < MAX_NESTING)?;
            self.take(':');
            let is_list = self.take('[');
            while !(is_list && self.take(']')) {
                fields.push((key.clone(), self.field(depth)?));
                if !is_list {
                    break;
                }
                self.take(',');
            }
            _ = self.take(',') || self.take(';');
        }
        self.0.next();
        Some(Message(fields))
    }

    fn field(&mut self, depth: usize) -> Option<Field> {
        match () {
            () if self.take('{') => self.message(Some('}'), depth + 1).map(Field::Message),
            () if self.take('<') => self.message(Some('>'), depth + 1).map(Field::Message),
            () if matches!(self.peek()?, '"' | '\'') => self.strings().map(Field::Word),
            () => self.word().map(Field::Word),
        }
    }

    fn word(&mut self) -> Option<String> {
        self.peek();
        let word: String =
            std::iter::from_fn(|| self.0.next_if(|&c| c.is_ascii_alphanumeric() || "_.+-".contains(c)))
                .collect();
        Some(word).filter(|word| !word.is_empty())
    }

    /// Strings in a row are one.
    fn strings(&mut self) -> Option<String> {
        let mut bytes = vec![];
        while let Some(quote @ ('"' | '\'')) = self.peek() {
            self.0.next();
            loop {
                match self.0.next_if(|&c| c != '\n')? {
                    '\\' => bytes.push(self.escape()?),
                    c if c == quote => break,
                    c => bytes.extend(c.encode_utf8(&mut [0; 4]).bytes()),
                }
            }
        }
        Some(String::from_utf8_lossy(&bytes).into())
    }

    fn escape(&mut self) -> Option<u8> {
        let (radix, most) = if self.0.next_if_eq(&'x').is_some() { (16, 2) } else { (8, 3) };
        let digits: String =
            std::iter::from_fn(|| self.0.next_if(|c| c.is_digit(radix))).take(most).collect();
        u8::from_str_radix(&digits, radix).ok().or_else(|| match self.0.next()? {
            'n' => Some(b'\n'),
            'r' => Some(b'\r'),
            't' => Some(b'\t'),
            other => other.try_into().ok(),
        })
    }

    fn take(&mut self, wanted: char) -> bool {
        self.peek() == Some(wanted) && self.0.next().is_some()
    }

    /// The next character that is not space or a comment.
    fn peek(&mut self) -> Option<char> {
        while let Some(skipped) = self.0.next_if(|&c| c.is_whitespace() || c == '#') {
            while skipped == '#' && self.0.next_if(|&c| c != '\n').is_some() {}
        }
        self.0.peek().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_repeated_fields_are_the_same() {
        let listed =
            "\u{feff}# c\r\ninput [ { name: 'a' \"b\", dims: [ -1, 3 ] }, { name: \"c\" } ]\r\nx: <>";
        assert_eq!(
            Message::parse(listed),
            Message::parse("input { name: \"ab\" dims: -1; dims: 3 } input: {name:\"c\"} x {}")
        );
        assert_eq!(
            Message::parse(listed).unwrap().messages("input").next().unwrap().numbers("dims"),
            [-1, 3]
        );
    }

    #[test]
    fn any_name_stays_text() {
        let name = "é\" } input { name: \\x\n1";
        assert_eq!(Message::parse(&format!("name: {}", quoted(name))).unwrap().word("name"), Some(name));
    }

    #[test]
    fn a_fault_has_its_line() {
        assert_eq!(Message::parse("a: 1\nb { c: \"\n}").unwrap_err(), "it is malformed in line 2");
    }
}
