//! Errors and warnings. Each names its subject, gives the cause, and says what to do next.

mod code;

use std::fmt::{self, Display, Write};

use serde::{Deserialize, Serialize};

pub use code::Code;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a command failed, at the grain of its exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The model or its profile is unreadable, unsupported or out of range.
    Refused,
    /// The options are malformed or contradict each other.
    Usage,
    /// The toolchain or the GPU is missing or unfit.
    Toolchain,
    /// The vendor's builder failed or crashed.
    Builder,
    /// The check of the engine, or `--verify`, found a difference.
    Mismatch,
    /// The output or the cache could not be written.
    Output,
    /// kiln itself failed.
    Internal,
    /// A stage ran past its deadline or stalled.
    Timeout,
    /// Stopped by SIGINT.
    Interrupted,
    /// Stopped by SIGTERM.
    Terminated,
}

impl ErrorKind {
    /// The exit code of the `kiln` command for this kind of failure.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Refused => 1,
            Self::Usage => 2,
            Self::Toolchain => 3,
            Self::Builder => 4,
            Self::Mismatch => 5,
            Self::Output => 6,
            Self::Internal => 70,
            Self::Timeout => 124,
            Self::Interrupted => 130,
            Self::Terminated => 143,
        }
    }
}

/// A failure, worded for the person who has to act on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Error {
    /// Decides the exit code.
    pub kind: ErrorKind,
    /// Names the cause.
    #[serde(default)]
    pub code: Code,
    /// The stage that was running, if any.
    pub stage: Option<String>,
    /// A headline, followed by indented lines of evidence.
    pub message: String,
    /// What to do next.
    pub hint: Option<String>,
}

impl Error {
    /// An error with no code, no stage and no hint.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, code: Code::Unspecified, stage: None, message: message.into(), hint: None }
    }

    /// The same error, with its cause named.
    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn refused(code: Code, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message).with_code(code)
    }

    pub(crate) fn usage(code: Code, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message).with_code(code)
    }

    pub(crate) fn toolchain(code: Code, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Toolchain, message).with_code(code)
    }

    pub(crate) fn builder(code: Code, message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Builder, message).with_code(code)
    }

    pub(crate) fn output(cause: impl Display) -> Self {
        Self::new(ErrorKind::Output, cause.to_string()).with_code(Code::WriteFailed)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
            .with_code(Code::Internal)
            .hint("this is a fault in kiln; please report it")
    }

    pub(crate) fn details(mut self, lines: impl IntoIterator<Item = impl Display>) -> Self {
        for line in lines {
            let _ = write!(self.message, "\n  {line}");
        }
        self
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_diagnostic(f, &self.message, self.hint.as_deref())
    }
}

impl std::error::Error for Error {}

/// Something that the user should know about a conversion that went ahead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// Names the cause.
    #[serde(default)]
    pub code: Code,
    /// The stage that raised it.
    pub stage: Option<String>,
    /// What was assumed or changed.
    pub message: String,
    /// How to settle it.
    pub hint: Option<String>,
}

impl Warning {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, stage: None, message: message.into(), hint: None }
    }

    pub(crate) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_diagnostic(f, &self.message, self.hint.as_deref())
    }
}

fn write_diagnostic(f: &mut fmt::Formatter, message: &str, hint: Option<&str>) -> fmt::Result {
    // Names come from files that anyone may have written, and must not drive the terminal.
    let mut write_inert = |text: &str| {
        text.chars().try_for_each(|c| match c.is_control() && c != '\n' {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    };
    write_inert(message)?;
    hint.map_or(Ok(()), |hint| write_inert(&format!("\nhint: {hint}")))
}

/// Lists names as "`a`, `b`", cut short where there are too many to read.
pub(crate) fn name_list(names: impl IntoIterator<Item = impl Display>) -> String {
    const MAX_SHOWN: usize = 16;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(MAX_SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        _ if shown.is_empty() => "none".into(),
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub(crate) fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// The known name that a misspelt one most likely means.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&given.to_lowercase(), name), name));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// The few known names that are most like a given one, the best first.
pub(crate) fn nearest_few<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    const COUNT: usize = 5;
    let mut known: Vec<_> = known.into_iter().collect();
    known.sort_by_cached_key(|name| (!name.contains(given), strsim::levenshtein(given, name)));
    known.truncate(COUNT);
    known
}

/// Quotes an argument in a hint, so that it can be pasted into a shell.
pub(crate) fn shell_word(word: &str) -> String {
    match word.chars().all(|c| c.is_alphanumeric() || "_-=:.,/+@".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_in_names_are_escaped() {
        let error =
            Error::refused(Code::MalformedModel, "`a\x1b[2J` is odd").details(["because"]).hint("rename\rit");
        assert_eq!(error.to_string(), "`a\\u{1b}[2J` is odd\n  because\nhint: rename\\rit");
    }

    #[test]
    fn a_missing_or_unknown_code_reads_as_unspecified() {
        for code in ["", r#""code": "from-a-newer-kiln","#] {
            let json = format!(r#"{{{code} "kind": "usage", "stage": null, "message": "m", "hint": null}}"#);
            assert_eq!(serde_json::from_str::<Error>(&json).unwrap(), Error::new(ErrorKind::Usage, "m"));
            assert_eq!(serde_json::from_str::<Warning>(&json).unwrap(), Warning::new(Code::Unspecified, "m"));
        }
    }

    #[test]
    fn hints_survive_a_shell() {
        assert_eq!(shell_word("x:0=1..2"), "x:0=1..2");
        assert_eq!(shell_word("past + 1=$N's"), r"'past + 1=$N'\''s'");
    }
}
