//! The flags of trtexec 8.5 to 11.1 that `convert` does not have under the same spelling.

/// Those that `convert` has under another name.
#[rustfmt::skip]
pub const RENAMED: &[(&str, &str)] = &[
    ("saveEngine", "output"), ("builderOptimizationLevel", "opt-level"), ("maxTactics", "max-tactics"),
    ("tacticSources", "tactic-sources"), ("staticPlugins", "plugin"), ("dynamicPlugins", "plugin"),
    ("plugins", "plugin"), ("useDLACore", "dla-core"), ("versionCompatible", "version-compatible"),
    ("vc", "version-compatible"), ("computeCapabilities", "compute-capability"),
];

/// Those that ask for what kiln always does, or for trtexec's default.
pub const IMPLIED: &str = "explicitBatch explicitPrecision skipInference buildOnly stronglyTyped allowGPUFallback \
    hardwareCompatibilityLevel=none runtimePlatform=SameAsBuild useRuntime=full builderOptimizationLevel=-1 \
    maxTactics=-1 maxAuxStreams=-1 useDLACore=-1 tilingOptimizationLevel=0 l2LimitForTiling=-1 calibProfile=0 \
    maxBatch=0 batch=0 minTiming=1 tempfileControls=in_memory:allow tempfileControls=temporary:allow \
    tempfileControls=in_memory:allow,temporary:allow tempfileControls=temporary:allow,in_memory:allow";

/// Those that do not change the engine, with what to use in their place.
pub const IGNORED: &[(&str, &str)] = &[
    (
        "allocationStrategy avgRuns duration exportTimes exposeDMA idleTime includeDataTransfers infStreams \
         iterations noCudaGraph noDataTransfers noSpinWait percentile persistentCacheRatio sleepTime streams threads \
         timeDeserialize useCudaGraph useManagedMemory useProfile useSpinWait warmUp weightStreamingBudget",
        "`kiln run --repeat N` times an engine",
    ),
    (
        "dumpLayerInfo dumpProfile exportLayerInfo exportProfile separateProfileRun",
        "`kiln run --per-layer` times and describes an engine's layers",
    ),
    ("dumpOutput dumpRawBindingsToFile exportOutput", "`kiln run -o OUT.npz` saves an engine's outputs"),
    ("dumpOptimizationProfile", "the engine's manifest has its profiles"),
    ("monitorMemory", "--verbose shows the builder's log"),
];

/// Those that would give another engine than kiln builds, or that ask for other work.
pub const UNSUPPORTED: &[(&str, &str)] = &[
    (
        "calibProfile minShapesCalib optShapesCalib maxShapesCalib",
        "kiln calibrates on --data in the sizes that it has",
    ),
    ("int4", "kiln quantizes to INT8 and FP8; for INT4, export a QDQ model with its scales in it"),
    ("sparsity=force", "it overwrites weights; prune the model first, and use --sparsity=enable"),
    ("loadEngine asyncFileReader serialized useRuntime leanDLLPath", "`kiln run ENGINE` runs an engine"),
    ("getPlanVersionOnly", "`kiln inspect ENGINE` says what built an engine"),
    ("loadInputs", "--data gives inputs to --verify"),
    (
        "loadRefOutputs refPair atol rtol accuracyAlgorithm accuracyThreshold",
        "--verify compares an engine with its model, on --data and within --tolerance",
    ),
    (
        "markDebug markUnfusedTensorsAsDebugTensors saveDebugTensors saveAllDebugTensors",
        "make those tensors outputs of the model; --verify and `kiln reduce` trace a wrong result",
    ),
    ("memPoolSize", "only its workspace pool can be set"),
    (
        "setPluginsToSerialize ignoreParsedPluginLibs",
        "--plugin LIB loads a library, and only NVIDIA's own go into a version-compatible engine",
    ),
    ("excludeLeanRuntime", "a version-compatible engine from kiln holds its runtime; leave it out"),
    (
        "pluginInstanceNorm pi enablePluginOverride",
        "kiln leaves standard operators to the parser; leave it out",
    ),
    ("maxBatch batch", "--dim NAME=MIN:OPT:MAX bounds a dimension"),
    ("noBuilderCache noCompilationCache", "--no-cache builds without the stored timing cache"),
    ("errorOnTimingCacheMiss", "--cache-only fails unless the engine itself is in the cache"),
    ("uff uffInput uffNHWC deploy model", "convert the model to ONNX first"),
    (
        "refitFromOnnx dumpRefit timeRefit stripWeights stripAllWeights weightless allowWeightStreaming",
        "kiln's engines hold all their weights, and --refit sets new ones; leave it out",
    ),
    (
        "safe restricted consistency std safetyPlugins dumpKernelText cpuOnly remoteAutoTuningConfig",
        "kiln builds no engines for the safety runtime; --target onnx with --for prepares a model for trtexec",
    ),
    (
        "buildDLAStandalone layerDeviceTypes adjustForDLA reportCapabilityDLA uint8AsymmetricQuantizationDLA",
        "--dla-core N builds for a DLA, with the GPU for the layers that it lacks",
    ),
    ("directIO", "kiln's inputs and outputs are linear, and the builder may reformat them; leave it out"),
    (
        "runtimePlatform",
        "kiln builds for its own platform; --target onnx with --for prepares a model for trtexec",
    ),
    (
        "heuristic minTiming tilingOptimizationLevel l2LimitForTiling",
        "--opt-level, --max-tactics and --timing-iterations set how hard the builder searches",
    ),
    (
        "setBuildRoute helpBuildRoute tuneBuildRoutes tuneBuildRouteFile tuningCacheFile tuningResultFile \
         tuningSearch tuningTimeOut saveAllEngines continue dryRun",
        "kiln does not tune build routes; --target onnx with --for prepares a model for trtexec",
    ),
    ("preview", "of the preview features, kiln has only +fasterDynamicShapes0805; leave the others out"),
    ("decomposableAttentions distributiveIndependence", "kiln has no such setting; leave it out"),
    ("tempdir tempfileControls", "kiln leaves TensorRT's temporary files to it; TMPDIR moves them"),
];
