#![no_main]

// Without libFuzzer's hook, a panic in tract that kiln catches is no finding.
libfuzzer_sys::fuzz_target!(init: drop(std::panic::take_hook()), |input: &[u8]| {
    let _ = modelkiln::fuzzing::export(input);
});
