//! Reads a pipeline file. Its keys become `convert`'s options, so the two cannot drift apart.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches, ValueHint};
use modelkiln::{Code, Error, ErrorKind, Job};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::convert::Convert;

const FORMAT_VERSION: &str = "1";
/// These belong to the run, and not to a model.
const NOT_KEYS: [&str; 4] = ["json", "quiet", "explain", "help"];
const PROFILE_KEYS: [&str; 5] = ["dim", "shapes", "min-shapes", "opt-shapes", "max-shapes"];

pub struct Entry {
    pub name: String,
    pub job: Job,
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    command: Command,
}

type Item<'a> = Spanned<DeValue<'a>>;
/// The key as `convert` spells it, where it stands, and the arguments that it comes to.
type Setting = (String, usize, Vec<OsString>);

/// `overrides` are arguments of `convert` that win over the file.
pub fn read(path: &Path, overrides: &[OsString]) -> Result<Vec<Entry>, Error> {
    let bytes = std::fs::read(path)
        .map_err(|cause| usage(format!("cannot read `{}`: {cause}", path.display()), None))?;
    // It follows a byte-order mark, as in the UTF-16 that PowerShell's `>` writes.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(usage(
            format!("`{}` is not text in UTF-8", path.display()),
            Some("save it as UTF-8".into()),
        ));
    }
    let reader = Reader { path, text: &text, command: Convert::command() };
    let document = DeTable::parse(reader.text).map_err(|cause| {
        let hint =
            cause.message().contains("escape").then(|| "write paths with / between their parts".into());
        reader.fault(cause.span().map_or(0, |span| span.start), cause.message().into(), hint)
    })?;
    let (mut defaults, mut models) = (vec![], None);
    for (key, item) in document.get_ref() {
        match key.get_ref().as_ref() {
            "defaults" => defaults = reader.settings(item, false)?,
            "model" => models = Some(reader.table(item)?),
            "format-version" if reader.scalar(item)? == FORMAT_VERSION => {}
            "format-version" => {
                return Err(reader.fault(item.span().start, "this format is from a newer kiln".into(), None));
            }
            other => {
                return Err(reader.unknown(key.span().start, other, ["defaults", "model", "format-version"]));
            }
        }
    }
    let entry = |(name, item): (&Spanned<_>, _)| {
        let own = reader.settings(item, false)?;
        let inherited = defaults
            .iter()
            .filter(|(key, ..)| !own.iter().any(|(other, ..)| other == key))
            .cloned()
            .collect();
        let job = reader.job(name.span().start, [inherited, own].concat(), overrides)?;
        Ok(Entry { name: ToString::to_string(name.get_ref()), job })
    };
    let entries: Vec<_> = models.into_iter().flatten().map(entry).collect::<Result<_, _>>()?;
    reader.require_distinct(&entries).map(|()| entries)
}

fn usage(message: String, hint: Option<String>) -> Error {
    let mut error = Error::new(ErrorKind::Usage, message).with_code(Code::InvalidPipelineFile);
    error.hint = hint;
    error
}

impl Reader<'_> {
    fn settings(&self, item: &Item, is_profile: bool) -> Result<Vec<Setting>, Error> {
        let options = || {
            self.command
                .get_arguments()
                .filter(|option| option.get_long().is_none_or(|long| !NOT_KEYS.contains(&long)))
        };
        let options = || options().filter(|option| !is_profile || PROFILE_KEYS.contains(&key_of(option)));
        let setting = |(key, item): (&Spanned<_>, &Item)| {
            let (at, given): (_, &str) = (key.span().start, AsRef::<str>::as_ref(key.get_ref()));
            let is_named = |option: &&Arg| {
                key_of(option) == given.replace('_', "-")
                    || option.get_all_aliases().is_some_and(|aliases| aliases.contains(&given))
            };
            let option =
                options().find(is_named).ok_or_else(|| self.unknown(at, given, options().map(key_of)))?;
            Ok((key_of(option).into(), at, self.arguments(option, item)?))
        };
        self.table(item)?.iter().map(setting).collect()
    }

    fn arguments(&self, option: &Arg, item: &Item) -> Result<Vec<OsString>, Error> {
        let key = key_of(option);
        match item.get_ref() {
            DeValue::Boolean(is_on) if !option.get_action().takes_values() => {
                Ok(is_on.then(|| format!("--{key}").into()).into_iter().collect())
            }
            _ if !option.get_action().takes_values() => {
                Err(self.fault(item.span().start, format!("`{key}` takes true or false"), None))
            }
            DeValue::Array(profiles) if key == "profile" => {
                let profile = |(number, profile)| {
                    let shapes =
                        self.settings(profile, true)?.into_iter().flat_map(|(.., arguments)| arguments);
                    Ok([format!("--profile={number}").into()]
                        .into_iter()
                        .chain(shapes)
                        .collect::<Vec<OsString>>())
                };
                Ok(profiles.iter().enumerate().map(profile).collect::<Result<Vec<_>, _>>()?.concat())
            }
            DeValue::Array(items) if matches!(option.get_action(), ArgAction::Append) => Ok(items
                .iter()
                .map(|item| self.arguments(option, item))
                .collect::<Result<Vec<_>, _>>()?
                .concat()),
            DeValue::Table(table) => {
                let (between, within) = match key {
                    "dim" => ("=", ":"),
                    "range" => ("=", ".."),
                    _ if key.ends_with("shapes") => (":", "x"),
                    _ => ("=", ","),
                };
                table
                    .iter()
                    .map(|(name, item)| {
                        Ok(format!("--{key}={}{between}{}", name.get_ref(), self.joined(item, within)?)
                            .into())
                    })
                    .collect()
            }
            _ => {
                let mut argument =
                    OsString::from(if option.is_positional() { String::new() } else { format!("--{key}=") });
                argument.push(self.located(option, self.joined(item, ",")?));
                Ok(vec![argument])
            }
        }
    }

    /// Paths are relative to the file.
    fn located(&self, option: &Arg, value: String) -> PathBuf {
        let is_path = match option.get_value_hint() {
            ValueHint::AnyPath | ValueHint::DirPath => true,
            ValueHint::CommandName => value.contains('/'),
            ValueHint::Url => !value.contains("://"),
            _ => false,
        };
        let home = value.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        match self.path.parent().filter(|_| is_path && !value.is_empty()) {
            Some(folder) => home.unwrap_or_else(|| folder.join(value)),
            None => value.into(),
        }
    }

    fn joined(&self, item: &Item, separator: &str) -> Result<String, Error> {
        match item.get_ref() {
            DeValue::Array(items) => {
                Ok(items.iter().map(|item| self.scalar(item)).collect::<Result<Vec<_>, _>>()?.join(separator))
            }
            _ => self.scalar(item),
        }
    }

    fn scalar(&self, item: &Item) -> Result<String, Error> {
        match item.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Array(_) | DeValue::Table(_) => {
                let hint = "a name with a dot in it needs quotes".to_owned();
                Err(self.fault(item.span().start, "this should be a text or a number".into(), Some(hint)))
            }
            _ => Ok(self.text[item.span()].replace('_', "")),
        }
    }

    fn table<'a>(&self, item: &'a Item<'a>) -> Result<&'a DeTable<'a>, Error> {
        let hint = || Some("write [defaults], and [model.NAME] for each model".into());
        item.get_ref()
            .as_table()
            .ok_or_else(|| self.fault(item.span().start, "this should be a table".into(), hint()))
    }

    fn job(&self, at: usize, mut settings: Vec<Setting>, overrides: &[OsString]) -> Result<Job, Error> {
        if let Some(key) =
            ["source", "output"].into_iter().find(|key| !settings.iter().any(|(given, ..)| given == key))
        {
            return Err(self.fault(at, format!("this model has no `{key}`"), None));
        }
        let has = |keys: &[&str]| settings.iter().find(|(key, ..)| keys.contains(&key.as_str()));
        if let Some(((key, at, _), _)) = has(&PROFILE_KEYS).zip(has(&["profile"])) {
            return Err(self.fault(
                *at,
                format!("beside `profile`, `{key}` belongs in each of the profiles"),
                None,
            ));
        }
        settings.sort_by_key(|(key, ..)| key == "source");
        let (.., source) = settings.pop().expect("it has one");
        let parse = |settings: &[Setting], overrides: &[OsString]| {
            let options = settings.iter().flat_map(|(.., arguments)| arguments).chain(overrides).cloned();
            self.parse(
                ["--output=-".into()].into_iter().chain(options).chain(["--".into()]).chain(source.clone()),
            )
        };
        parse(&settings, overrides).map_err(|error| {
            let is_at_fault = |setting: &&Setting| {
                parse(std::slice::from_ref(setting), &[]).is_err_and(|alone| alone == error)
            };
            self.fault(
                settings.iter().find(is_at_fault).map_or(at, |(_, at, _)| *at),
                error.message.clone(),
                error.hint.clone(),
            )
        })
    }

    fn parse(&self, arguments: impl Iterator<Item = OsString>) -> Result<Job, Error> {
        let read = |matches: ArgMatches| Ok((Convert::from_arg_matches(&matches)?, matches));
        let (convert, matches) = self
            .command
            .clone()
            .try_get_matches_from(arguments)
            .and_then(read)
            .map_err(|error| super::usage_error(&error))?;
        convert.job(&matches)
    }

    fn require_distinct(&self, entries: &[Entry]) -> Result<(), Error> {
        let file = self.path.display();
        let files = |entry: &Entry| {
            let paths = [&entry.job.output].into_iter().chain(&entry.job.log).chain(&entry.job.report);
            paths.filter_map(|path| std::path::absolute(path).ok()).collect::<Vec<_>>()
        };
        let pairs =
            entries.iter().enumerate().flat_map(|(index, a)| entries[..index].iter().map(move |b| (b, a)));
        match pairs.into_iter().find(|(a, b)| files(a).iter().any(|file| files(b).contains(file))) {
            Some((a, b)) => Err(usage(
                format!(
                    "{file}: `{}` and `{}` have the same output or log, or the same page",
                    a.name, b.name
                ),
                None,
            )),
            None if entries.is_empty() => Err(usage(
                format!("{file} has no models"),
                Some("add a [model.NAME] with a source and an output".into()),
            )),
            None => Ok(()),
        }
    }

    fn unknown<'k>(&self, at: usize, given: &str, known: impl IntoIterator<Item = &'k str>) -> Error {
        let given_plainly = given.to_lowercase().replace('_', "-");
        let nearest = known.into_iter().max_by(|a, b| {
            strsim::jaro_winkler(&given_plainly, a).total_cmp(&strsim::jaro_winkler(&given_plainly, b))
        });
        self.fault(
            at,
            format!("`{given}` is not a key here"),
            nearest.map(|key| format!("the nearest is `{key}`")),
        )
    }

    fn fault(&self, at: usize, message: String, hint: Option<String>) -> Error {
        let line = 1 + self.text.bytes().take(at).filter(|&byte| byte == b'\n').count();
        usage(format!("{}:{line}: {message}", self.path.display()), hint)
    }
}

fn key_of(option: &Arg) -> &str {
    option.get_long().unwrap_or("source")
}
