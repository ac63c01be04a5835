//! Parsers for the values of options.

use std::str::FromStr;
use std::time::Duration;

use clap::ValueEnum;
use modelkiln::{Code, Error, ErrorKind, Stage, Timeouts};

/// For a value that is well formed, and that kiln cannot act on.
pub fn unsupported(message: String, hint: &str) -> Error {
    let mut error = Error::new(ErrorKind::Usage, message).with_code(Code::InvalidOption);
    error.hint = Some(hint.into());
    error
}

/// `90s`, `1.5h`, `1h 30min`, or a number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.map_or_else(
        || {
            humantime::parse_duration(text.trim())
                .map_err(|cause| format!("{cause}; write it like 90s, 10m or 2h"))
        },
        Ok,
    )
}

#[derive(Clone, Debug, PartialEq)]
pub struct Timeout(Option<Stage>, Duration);

/// `[STAGE=]DURATION`.
pub fn timeout(text: &str) -> Result<Timeout, String> {
    let (stage, limit) =
        text.split_once('=').map_or((None, text), |(stage, limit)| (Some(stage.trim()), limit));
    let unknown = |name| format!("`{name}` is not import, legalize, fold, lower, emit or verify");
    let stage = stage.map(|name| Stage::from_str(name, true).map_err(|_| unknown(name))).transpose()?;
    match duration(limit)? {
        Duration::ZERO => Err("every stage has a deadline, and it cannot be zero".into()),
        limit => Ok(Timeout(stage, limit)),
    }
}

pub fn timeouts(given: &[Timeout]) -> Timeouts {
    let mut timeouts = Timeouts::default();
    for &Timeout(stage, limit) in given {
        match stage {
            Some(stage) => _ = timeouts.stages.insert(stage, limit),
            None => timeouts.each = Some(limit),
        }
    }
    timeouts
}

/// A stage that `--skip` may name.
pub fn optional_stage(text: &str) -> Result<Stage, String> {
    let stage = Stage::from_str(text.trim(), true).ok().filter(|stage| stage.is_optional());
    stage.ok_or_else(|| "only legalize, fold, lower and verify can be skipped".into())
}

/// `512M`, `1.5GiB` or a number of bytes. As in trtexec, K, M and G are powers of 1024.
pub fn size(text: &str) -> Result<u64, String> {
    scaled_size(text, 0)
}

/// Like [`size`], but a bare number is in MiB, as trtexec has it.
pub fn workspace(text: &str) -> Result<u64, String> {
    scaled_size(text, 20)
}

fn scaled_size(text: &str, bare_shift: u32) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let shift = match unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit) {
        _ if unit.is_empty() => Some(bare_shift),
        prefix => {
            ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).map(|power| 10 * power as u32)
        }
    };
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    number
        .zip(shift)
        .map(|(number, shift)| (number * (1u64 << shift) as f64) as u64)
        .ok_or_else(|| "write it like 512M or 2G".into())
}

/// `NAME=VALUE`, where the name may hold `=` itself.
pub fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.rsplit_once('=').ok_or("write it like input_ids=int32")?;
    Ok((name.trim().into(), value.trim().into()))
}

/// A list that is one value of its option.
#[derive(Clone, Default)]
pub struct Numbers<T>(pub Vec<T>);

pub fn number<T: FromStr + Into<f64> + Copy>(text: &str) -> Result<T, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|&number: &T| number.into().is_finite())
        .ok_or_else(|| format!("`{text}` is not a number"))
}

/// `0.5`, `1/255` or several with commas between.
pub fn floats(text: &str) -> Result<Numbers<f32>, String> {
    let float = |text: &str| match text.split_once('/') {
        Some((above, below)) => number(&(number::<f64>(above)? / number::<f64>(below)?).to_string()),
        None => number(text),
    };
    text.split(',').map(float).collect::<Result<_, _>>().map(Numbers)
}

/// `224` or `480x640`.
pub fn image_size(text: &str) -> Result<Numbers<u32>, String> {
    let sides: Result<Vec<u32>, _> = text.split(['x', 'X', ',']).map(number).collect();
    let is_size = |sides: &Vec<u32>| sides.len() <= 2 && sides.iter().all(|side| (1..=16384).contains(side));
    sides
        .ok()
        .filter(is_size)
        .map(Numbers)
        .ok_or_else(|| "write it like 224, or 480x640 for height and width".into())
}

/// `[OUTPUT=]ERROR`, where the error may be a percentage.
pub fn tolerance(text: &str) -> Result<(Option<String>, f64), String> {
    let (output, error) =
        assignment(text).map_or((None, text.into()), |(output, error)| (Some(output), error));
    let error =
        error.strip_suffix('%').map_or_else(|| number(&error), |share| Ok(number::<f64>(share)? / 100.0));
    Ok((output, error.ok().filter(|error| *error >= 0.0).ok_or("write it like 1e-3, or mask=2%")?))
}

/// `2/8`.
pub fn shard(text: &str) -> Result<(usize, usize), String> {
    let parts = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.trim().parse().ok()?, count.trim().parse().ok()?)));
    parts.filter(|(index, count)| index < count).ok_or_else(|| "write it like 0/8 up to 7/8".into())
}

/// `90` or `90%`.
pub fn percent(text: &str) -> Result<f64, String> {
    let percent =
        number(text.trim().trim_end_matches('%')).ok().filter(|number| (0.0..=100.0).contains(number));
    percent.ok_or_else(|| "write it like 90, from 0 to 100".into())
}

/// `8.9`, `89` or `sm_89`, as 89.
pub fn compute_capability(text: &str) -> Result<u32, String> {
    let digits = text.trim().to_ascii_lowercase().trim_start_matches("sm").replace(['_', '.'], "");
    digits
        .parse()
        .ok()
        .filter(|number| (30..1000).contains(number))
        .ok_or_else(|| "write it like 8.9 or 12.0".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        assert_eq!(
            ["100", "1k", "1.5 GiB", "2MB", "7B"].map(|text| size(text).unwrap()),
            [100, 1024, 3 << 29, 2 << 20, 7]
        );
        assert_eq!(workspace("4096"), Ok(4 << 30));
        assert!(["", "-1G", "2X", "G"].iter().all(|text| size(text).is_err()));
    }

    #[test]
    fn a_stage_s_own_timeout_wins_in_any_order() {
        let timeouts = timeouts(&["emit=1.5h", "90"].map(|text| timeout(text).unwrap()));
        assert_eq!(
            (timeouts.stages[&Stage::Emit], timeouts.each),
            (Duration::from_mins(90), Some(Duration::from_secs(90)))
        );
        assert!(["0", "build=1s", "soon", "-1"].iter().all(|text| timeout(text).is_err()));
    }
}
