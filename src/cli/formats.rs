//! Reads `--input-io-formats` and `--output-io-formats`.

use modelkiln::Error;

use super::values::unsupported;

/// The types in a list such as `fp16:chw,int32:chw`. Since TensorRT 11, trtexec's lists have layouts alone.
pub fn types(formats: &[String]) -> Result<Vec<String>, Error> {
    let types: Vec<_> = formats.iter().map(|format| type_of(format.trim())).collect::<Result<_, _>>()?;
    if types.iter().any(Option::is_some) && types.iter().any(Option::is_none) {
        let message = format!("only some of `{}` have a type", formats.join(","));
        return Err(unsupported(message, "give each a type, or change single ones with --io-type NAME=TYPE"));
    }
    Ok(types.into_iter().flatten().map(String::from).collect())
}

fn type_of(format: &str) -> Result<Option<&str>, Error> {
    let (dtype, layouts) = format.split_once(':').map_or((None, format), |(dtype, rest)| (Some(dtype), rest));
    // A `+` offers the builder a choice.
    if !layouts.split('+').any(|layout| layout == "chw") {
        let message = format!("`{format}` does not have the layout chw");
        return Err(unsupported(
            message,
            "kiln's engines take and give linear tensors; write it like fp16:chw",
        ));
    }
    if dtype == Some("int8") {
        let message =
            format!("in `{format}`, trtexec would quantize by a scale that the model does not have");
        return Err(unsupported(message, "export a model that takes INT8, or cast with --io-type NAME=int8"));
    }
    Ok(dtype)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(list: &str) -> Option<String> {
        Some(types(&list.split(',').map(String::from).collect::<Vec<_>>()).ok()?.join(" "))
    }

    #[test]
    fn only_linear_layouts_and_plain_casts_are_taken() {
        assert_eq!(read("fp16:chw,int32:hwc+chw").unwrap(), "fp16 int32");
        assert_eq!(read("chw,chw").unwrap(), "");
        assert_eq!(["fp16:chw16", "int8:chw", "fp16:chw,chw", "fp16"].map(read), [None, None, None, None]);
    }
}
