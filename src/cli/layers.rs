//! Reads `--layer-precisions`.

use modelkiln::{Error, Precision};

use super::values::unsupported;

/// The patterns for `--keep-fp32` that a list such as `*:fp16,head*:fp32` comes to. An entry with the
/// precision of the whole model asks for what kiln does anyway, wherever that is safe.
pub fn kept_in_fp32(entries: &[String], precision: Precision, is_plain: bool) -> Result<Vec<String>, Error> {
    let (mut kept, mut halved) = (vec![], vec![]);
    for entry in entries {
        let (pattern, is_fp32) = read(entry.trim(), if is_plain { Precision::Fp16 } else { precision })?;
        // A later entry replaces an earlier one for the same pattern.
        for patterns in [&mut kept, &mut halved] {
            patterns.retain(|earlier| *earlier != pattern);
        }
        if is_fp32 { &mut kept } else { &mut halved }.push(pattern);
    }
    if let Some(exception) = halved.iter().find(|name| kept.iter().any(|pattern| covers(pattern, name))) {
        let message =
            format!("--layer-precisions cannot take `{exception}` out of a pattern that stays in FP32");
        return Err(unsupported(message, "list only what stays in FP32"));
    }
    if is_plain && !kept.is_empty() {
        return Err(unsupported("--plain-fp16 keeps no layer in FP32".into(), "use --fp16"));
    }
    Ok(kept.into_iter().filter(|_| precision != Precision::Fp32).map(String::from).collect())
}

/// The pattern, and whether it asks for FP32. A layer with several outputs has types such as `fp32+fp16`.
fn read(entry: &str, precision: Precision) -> Result<(&str, bool), Error> {
    let (pattern, types) = entry.rsplit_once(':').ok_or_else(|| {
        unsupported(format!("`{entry}` is not a layer with its precision"), "write it like head*:fp32")
    })?;
    for dtype in types.split('+') {
        let hint = match (dtype, precision) {
            ("fp32", _) | ("fp16", Precision::Fp16) | ("bf16", Precision::Bf16) => continue,
            ("fp16" | "bf16", _) => &format!("a model has one 16-bit type; choose this one with --{dtype}"),
            _ => "a layer is fp32, fp16 or bf16; integers and INT8 come from the model's own nodes",
        };
        return Err(unsupported(format!("kiln cannot compute `{pattern}` in {dtype} here"), hint));
    }
    Ok((pattern.trim_matches('\''), types.contains("fp32")))
}

/// As in trtexec, the first `*` stands for any text.
fn covers(pattern: &str, name: &str) -> bool {
    let rest = |(start, end)| name.strip_prefix(start)?.strip_suffix(end);
    pattern.split_once('*').and_then(rest).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(list: &str, precision: Precision) -> Option<String> {
        let entries: Vec<_> = list.split(',').map(String::from).collect();
        Some(kept_in_fp32(&entries, precision, false).ok()?.join(" "))
    }

    #[test]
    fn entries_become_patterns() {
        assert_eq!(kept("*:fp16,'a:0':fp32,b*:fp16+fp32", Precision::Fp16).unwrap(), "a:0 b*");
        assert_eq!(kept("a:fp32,b:fp32,a:bf16", Precision::Bf16).unwrap(), "b");
        assert_eq!(kept("*:fp32", Precision::Fp32).unwrap(), "");
    }

    #[test]
    fn what_cannot_be_met_is_refused() {
        for list in ["a:int8", "a:bf16", "*:fp32,a:fp16", "a"] {
            assert_eq!(kept(list, Precision::Fp16), None, "{list}");
        }
    }
}
