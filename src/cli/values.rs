//! Parsers for the values of options.

use std::time::Duration;

use clap::ValueEnum;
use modelkiln::{Stage, Timeouts};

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
    let unknown = |name| format!("`{name}` is not import, legalize, fold, lower or emit");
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
    let stage =
        Stage::from_str(text.trim(), true).ok().filter(|stage| !matches!(stage, Stage::Import | Stage::Emit));
    stage.ok_or_else(|| "only legalize, fold and lower can be skipped".into())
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
