//! Takes trtexec's flags as they stand in a Makefile, and spells them as `convert`'s.

use std::ffi::OsString;

use modelkiln::{Code, Error, ErrorKind};

/// Those that `convert` has under another name.
#[rustfmt::skip]
const RENAMED: &[(&str, &str)] = &[
    ("saveEngine", "output"), ("builderOptimizationLevel", "opt-level"), ("maxTactics", "max-tactics"),
    ("tacticSources", "tactic-sources"), ("staticPlugins", "plugin"), ("plugins", "plugin"), ("useDLACore", "dla-core"),
    ("versionCompatible", "version-compatible"), ("vc", "version-compatible"),
    ("computeCapabilities", "compute-capability"),
];

/// Those that ask for what kiln always does.
#[rustfmt::skip]
const IMPLIED: &[&str] = &[
    "explicitBatch", "skipInference", "buildOnly", "stronglyTyped", "allowGPUFallback", "sparsity=disable",
    "precisionConstraints=obey", "precisionConstraints=prefer", "hardwareCompatibilityLevel=none",
];

/// Those that only concern trtexec's own runs of the engine.
const FOR_TIMING: &str = "avgRuns duration dumpLayerInfo dumpOutput dumpProfile exportProfile exportTimes infStreams \
                          iterations noDataTransfers percentile separateProfileRun streams useCudaGraph useSpinWait warmUp";

const QDQ: &str = "INT8 comes from the QuantizeLinear and DequantizeLinear nodes of a QDQ model";

#[rustfmt::skip]
const UNSUPPORTED: &[(&str, &str)] = &[
    ("calib calibProfile fp8 int4", "kiln does not calibrate for TensorRT; export a QDQ model, with its scales in it"),
    ("loadEngine", "`kiln run ENGINE` runs an engine"),
    ("loadInputs", "--data gives inputs to --verify"),
    ("inputIOFormats outputIOFormats", "--io-type NAME=TYPE changes a type; the layout is always linear"),
    ("layerPrecisions layerOutputTypes precisionConstraints", "--keep-fp32 PATTERN keeps nodes in FP32"),
    ("memPoolSize", "only its workspace pool can be set"),
    ("dynamicPlugins setPluginsToSerialize", "--plugin LIB loads a library, but does not put it into the engine"),
    ("maxBatch batch", "--dim NAME=MIN:OPT:MAX bounds a dimension"),
    ("noBuilderCache", "--no-cache builds without the stored timing cache"),
    ("uff deploy", "convert the model to ONNX first"),
    ("refit sparsity safe stripWeights profilingVerbosity maxAuxStreams preview directIO heuristic", "leave it out"),
];

/// Also gives a warning for each flag that is left out although it asks for something.
pub fn translate(
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<(Vec<OsString>, Vec<String>), Error> {
    let (mut arguments, mut translated, mut warnings) = (arguments.into_iter(), vec![], vec![]);
    let mut model = None;
    for argument in arguments.by_ref().take_while(|argument| argument != "--") {
        let Some(flag) = argument.to_str().and_then(|text| text.strip_prefix("--")) else {
            translated.push(argument);
            continue;
        };
        let (name, value) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let is_among = |list: &str| list.split_whitespace().any(|listed| listed == name);
        match (name, value) {
            ("onnx", path) => model = path.map(OsString::from),
            _ if IMPLIED.contains(&flag) => {}
            _ if is_among(FOR_TIMING) => {
                warnings.push(format!("--{name} is ignored; `kiln run --repeat N` times an engine"))
            }
            ("verbose", None) => {
                warnings.push("--verbose is ignored; the builder's full log is kept whenever it fails".into())
            }
            ("int8" | "best", None) => {
                warnings.push(format!("--{name} quantizes nothing: {QDQ}"));
                translated.extend((name == "best").then(|| "--fp16".into()));
            }
            _ => match respelled(name, value) {
                Some(flags) => translated.extend(flags.into_iter().map(|flag| format!("--{flag}").into())),
                None => match UNSUPPORTED.iter().find(|(names, _)| is_among(names)) {
                    Some((_, hint)) => return Err(unsupported(flag, hint)),
                    None => translated.push(argument),
                },
            },
        }
    }
    let positional: Vec<_> = model.into_iter().chain(arguments).collect();
    translated.extend(positional.first().map(|_| "--".into()).into_iter().chain(positional));
    Ok((translated, warnings))
}

fn respelled(name: &str, value: Option<&str>) -> Option<Vec<String>> {
    if let Some((_, own)) = RENAMED.iter().find(|(theirs, _)| *theirs == name) {
        return Some(vec![value.map_or(own.to_string(), |value| format!("{own}={value}"))]);
    }
    let items = value?.split(',').map(str::trim);
    match name {
        "memPoolSize" => {
            items.map(|pool| Some(format!("workspace={}", pool.strip_prefix("workspace:")?))).collect()
        }
        "layerPrecisions" | "layerOutputTypes" => {
            items.map(|layer| Some(format!("keep-fp32={}", layer.strip_suffix(":fp32")?))).collect()
        }
        "hardwareCompatibilityLevel" => Some(vec![format!(
            "hardware-compatibility={}",
            value?.replace("sameComputeCapability", "same-compute-capability")
        )]),
        _ => None,
    }
}

fn unsupported(flag: &str, hint: &str) -> Error {
    let mut error = Error::new(ErrorKind::Usage, format!("kiln does not support trtexec's --{flag}"))
        .with_code(Code::InvalidOption);
    error.hint = Some(hint.into());
    error
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(line: &str) -> Result<(String, usize), Error> {
        let (arguments, warnings) = translate(line.split(' ').map(OsString::from))?;
        Ok((arguments.join(" ".as_ref()).into_string().unwrap(), warnings.len()))
    }

    #[test]
    fn flags_are_respelled() {
        let line = "--onnx=m --saveEngine=e --explicitBatch --memPoolSize=workspace:2G --layerPrecisions=a:0:fp32,b*:fp32 --vc";
        let own = "--output=e --workspace=2G --keep-fp32=a:0 --keep-fp32=b* --version-compatible -- m";
        assert_eq!(translated(line), Ok((own.into(), 0)));
    }

    #[test]
    fn nothing_is_dropped_without_a_word() {
        assert_eq!(translated("m --best --warmUp=5 --verbose"), Ok(("m --fp16".into(), 3)));
        assert!(translated("--calib=c.bin").unwrap_err().hint.unwrap().contains("QDQ"));
        assert!(
            ["--sparsity=enable", "--memPoolSize=dlaSRAM:1", "--layerPrecisions=a:int8"]
                .iter()
                .all(|flag| translated(flag).is_err())
        );
    }
}
