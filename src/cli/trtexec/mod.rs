//! Takes trtexec's flags as they stand in a Makefile, and spells them as `convert`'s.

mod flags;

use std::ffi::OsString;

use modelkiln::Error;

use super::values::unsupported;
use flags::{IGNORED, IMPLIED, RENAMED, UNSUPPORTED};

const QDQ: &str =
    "INT8 comes from the QuantizeLinear and DequantizeLinear nodes of a QDQ model, or from --data or --calib";
/// With any of these, `--useDLACore` leaves the precision alone.
const PRECISIONS: &str = "fp16 bf16 int8 fp8 best precision plain-fp16 stronglyTyped";

#[derive(Default)]
struct Translation {
    arguments: Vec<OsString>,
    warnings: Vec<String>,
    model: Option<OsString>,
    uses_dla: bool,
    has_precision: bool,
    /// Whether there is anything to calibrate with.
    has_ranges: bool,
    /// `int8`, `best` or `fp8`.
    quantizing: Option<String>,
}

/// Also gives a warning for each flag that is left out although it asks for something, or that adds another.
pub fn translate(
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<(Vec<OsString>, Vec<String>), Error> {
    let (mut arguments, mut translation) = (arguments.into_iter(), Translation::default());
    for argument in arguments.by_ref().take_while(|argument| argument != "--") {
        match argument.to_str().and_then(|text| text.strip_prefix("--")) {
            Some(flag) => translation.add(flag)?,
            None => translation.arguments.push(argument),
        }
    }
    let Translation {
        arguments: mut translated,
        mut warnings,
        model,
        uses_dla,
        has_precision,
        has_ranges,
        quantizing,
    } = translation;
    match quantizing.as_deref() {
        Some("fp8") => translated.push("--precision=fp8".into()),
        Some(_) if has_ranges => translated.push("--precision=int8".into()),
        Some(flag) => warnings.push(format!("--{flag} quantizes nothing: {QDQ}")),
        None => {}
    }
    if uses_dla && !has_precision {
        warnings.push("--useDLACore implies --fp16, since a DLA has no FP32".into());
        translated.push("--fp16".into());
    }
    let positional: Vec<_> = model.into_iter().chain(arguments).collect();
    translated.extend(positional.first().map(|_| "--".into()).into_iter().chain(positional));
    Ok((translated, warnings))
}

impl Translation {
    fn add(&mut self, flag: &str) -> Result<(), Error> {
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_among = |list: &str| list.split_whitespace().any(|listed| listed == name || listed == flag);
        let hint_in = |table: &[(&str, &'static str)]| Some(table.iter().find(|(list, _)| is_among(list))?.1);
        self.has_precision |= is_among(PRECISIONS);
        if is_among(IMPLIED) {
            return Ok(());
        }
        self.has_ranges |= is_among("data calib");
        self.uses_dla |= name == "useDLACore";
        if name == "onnx" {
            self.model = value.map(OsString::from);
        } else if let Some(hint) = hint_in(IGNORED) {
            self.warnings.push(format!("--{name} is ignored; {hint}"));
        } else if matches!(flag, "int8" | "best" | "fp8") {
            self.quantizing = Some(flag.into());
            self.arguments.extend((name == "best").then(|| "--fp16".into()));
        } else if let Some(flags) = self.respelled(name, value) {
            self.arguments.extend(flags.into_iter().map(|flag| format!("--{flag}").into()));
        } else if let Some(hint) = hint_in(UNSUPPORTED) {
            return Err(unsupported(format!("kiln does not support trtexec's --{flag}"), hint));
        } else {
            self.arguments.push(format!("--{flag}").into());
        }
        Ok(())
    }

    fn respelled(&mut self, name: &str, value: Option<&str>) -> Option<Vec<String>> {
        if let Some((_, own)) = RENAMED.iter().find(|(theirs, _)| *theirs == name) {
            return Some(vec![value.map_or(own.to_string(), |value| format!("{own}={value}"))]);
        }
        let items = value?.split(',').map(str::trim);
        match name {
            "memPoolSize" => {
                items.map(|pool| Some(format!("workspace={}", pool.strip_prefix("workspace:")?))).collect()
            }
            "preview" => Some(items.map(|item| self.preview(item)).collect::<Option<Vec<_>>>()?.concat()),
            "hardwareCompatibilityLevel" => Some(vec![format!(
                "hardware-compatibility={}",
                value?.replace("sameComputeCapability", "same-compute-capability")
            )]),
            _ => None,
        }
    }

    fn preview(&mut self, feature: &str) -> Option<Vec<String>> {
        let first_release = match feature {
            "+fasterDynamicShapes0805" => return Some(vec!["faster-dynamic-shapes".into()]),
            "-aliasedPluginIO1003" | "-runtimeActivationResize" => return Some(vec![]),
            "+disableExternalTacticSourcesForCore0805" => "8.6",
            "+profileSharing0806" => "10",
            _ => return None,
        };
        self.warnings
            .push(format!("--preview={feature} is ignored; it is the default from TensorRT {first_release}"));
        Some(vec![])
    }
}

#[cfg(test)]
mod tests {
    use super::super::convert::Convert;
    use super::*;

    fn translated(line: &str) -> Result<(String, usize), Error> {
        let (arguments, warnings) = translate(line.split(' ').map(OsString::from))?;
        Ok((arguments.join(" ".as_ref()).into_string().unwrap(), warnings.len()))
    }

    #[test]
    fn flags_are_respelled() {
        let line =
            "--onnx=m --saveEngine=e --memPoolSize=workspace:2G --vc --preview=+fasterDynamicShapes0805";
        let own = "--output=e --workspace=2G --version-compatible --faster-dynamic-shapes -- m";
        assert_eq!(translated(line), Ok((own.into(), 0)));
    }

    #[test]
    fn a_default_is_left_out() {
        assert_eq!(
            translated("m --explicitBatch --maxTactics=-1 --useDLACore=-1 --batch=0"),
            Ok(("m".into(), 0))
        );
    }

    #[test]
    fn a_dla_gets_fp16_unless_a_precision_is_given() {
        assert_eq!(translated("--useDLACore=1"), Ok(("--dla-core=1 --fp16".into(), 1)));
        assert_eq!(translated("--useDLACore=1 --stronglyTyped"), Ok(("--dla-core=1".into(), 0)));
        assert_eq!(translated("--precision fp32 --useDLACore=1").unwrap().0, "--precision fp32 --dla-core=1");
    }

    #[test]
    fn nothing_is_dropped_without_a_word() {
        assert_eq!(
            translated("m --best --warmUp=5 --preview=+profileSharing0806"),
            Ok(("m --fp16".into(), 3))
        );
        assert!(translated("--int4").unwrap_err().hint.unwrap().contains("QDQ"));
        assert_eq!(
            translated("--int8 --fp16 --calib=c"),
            Ok(("--fp16 --calib=c --precision=int8".into(), 0))
        );
        for flag in
            ["--sparsity=force", "--memPoolSize=dlaSRAM:1", "--preview=+aliasedPluginIO1003", "--batch=4"]
        {
            assert!(translated(flag).is_err(), "{flag}");
        }
    }

    #[test]
    fn no_table_hides_an_option_of_convert() {
        let command = Convert::command();
        let lists = IGNORED.iter().chain(UNSUPPORTED).map(|(list, _)| *list).chain([IMPLIED]);
        for name in lists.flat_map(str::split_whitespace) {
            assert!(command.get_arguments().all(|option| option.get_long() != Some(name)), "{name}");
        }
    }
}
