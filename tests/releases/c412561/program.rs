//! A program written against the library of the release c412561. It must compile and pass as it stands.

use std::error::Error as StdError;
use std::path::Path;
use std::time::Duration;

use modelkiln::{
    Cache, Checkup, Error, ErrorKind, Extent, Inference, Inspection, Int64, Job, Kiln, Point, Precision,
    ProfileSpec, Progress, Reduction, Report, Shapes, Stage, Target, TidlOptions, Timeouts, Tolerances,
    TritonModel, Warning,
};

type Outcome = Result<(), Box<dyn StdError>>;

fn main() -> Outcome {
    modelkiln::serve_as_worker();
    let folder = tempfile::tempdir()?;
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/c412561");
    let kiln = Kiln::new()?;
    converts(&kiln, &fixtures, folder.path())?;
    refuses(&kiln, &fixtures, folder.path())?;
    inspects(&kiln, &fixtures)?;
    reads_saved_json(&fixtures)
}

fn converts(kiln: &Kiln, fixtures: &Path, folder: &Path) -> Outcome {
    let mut job = Job::new(fixtures.join("hash.onnx"), folder.join("hash.onnx"));
    assert_eq!((job.target, job.precision), (Target::Onnx, Precision::Fp32));
    job.prepare_for = Some("tensorrt-8.5".into());
    job.cache = Some(folder.join("cache"));
    job.int64 = Int64::Strict;
    job.verify = Some(Tolerances::default());
    job.skip.insert(Stage::Fold);
    job.timeouts.stages.insert(Stage::Emit, Duration::from_secs(60));
    let mut profile = ProfileSpec::default();
    profile.add_dim("n=1:2:4")?;
    job.shapes.profiles.push(profile);
    job.shapes.add_range("token=0..99")?;

    let mut finished = vec![];
    let report = kiln.convert(&job, |progress| {
        if let Progress::Finished(stage) = progress {
            finished.push(stage.name.name());
        }
    });
    assert_eq!(report.error, None);
    assert_eq!(finished, ["import", "legalize", "lower", "emit", "verify"]);
    assert_eq!(report.inputs[0].dtype, "int32");
    assert_eq!(report.inputs[0].shape, Some(vec![Extent::Named("n".into())]));
    assert!(report.verification.is_some_and(|found| found.comparisons[0].passed));
    assert!(report.artifact.is_some_and(|artifact| artifact.path.exists()));
    assert!(kiln.convert(&job, |_| {}).stages.iter().all(|stage| stage.cached));

    let cache = Cache::at(folder.join("cache"));
    assert_eq!(cache.verify()?.entries, 0);
    assert_eq!(cache.usage()?, cache.clean()?);
    Ok(())
}

fn refuses(kiln: &Kiln, fixtures: &Path, folder: &Path) -> Outcome {
    let mut job = Job::new(fixtures.join("hash.onnx"), folder.join("small.onnx"));
    job.prepare_for = Some("tensorrt-8.5".into());
    job.cache = None;
    job.shapes.add_range("token=0..9999")?;
    let Some(Error { kind, stage, message, .. }) = kiln.convert(&job, |_| {}).error else {
        return Err("an overflow was let through".into());
    };
    assert_eq!((kind, stage.as_deref()), (ErrorKind::Refused, Some("legalize")), "{message}");
    assert_eq!(kiln.reduce(&Reduction::new(job.clone()), |_, _| {})?.nodes, 1);

    job.triton = Some(TritonModel::new(folder, "hash"));
    assert_eq!(kiln.convert(&job, |_| {}).error.map(|error| error.kind.exit_code()), Some(2));
    let inference = Inference::new(fixtures.join("model.onnx"), fixtures.join("frames.npz"));
    assert_eq!(kiln.run(&inference).err().map(|error| error.kind), Some(ErrorKind::Refused));

    let mut own = Error::new(ErrorKind::Usage, "no model");
    own.hint = Some("name one".into());
    assert_eq!(own.to_string(), "no model\nhint: name one");
    assert_eq!(Report::of_error(own.clone()).error, Some(own));
    Ok(())
}

fn inspects(kiln: &Kiln, fixtures: &Path) -> Outcome {
    let (model, timeouts) = (fixtures.join("model.onnx"), Timeouts::default());
    let (mut shapes, mut profile) = (Shapes::default(), ProfileSpec::default());
    for point in [Point::Min, Point::Opt, Point::Max] {
        profile.add_shapes(Some(point), "x:1x2")?;
    }
    shapes.profiles.push(profile);
    let inspection = kiln.inspect(&model, &shapes, false, &timeouts)?;
    assert!(matches!(inspection, Inspection::Model(summary) if summary.operators["MatMul"] == 1));
    let inspection = kiln.inspect(&fixtures.join("model.engine"), &shapes, false, &timeouts)?;
    assert!(matches!(inspection, Inspection::Manifest(manifest) if manifest["target"] == "tensorrt"));

    let mut options = TidlOptions::default();
    options.soc = Some("am68a".into());
    assert_eq!(kiln.predict(&model, &shapes, &options, &timeouts)?.counts.nodes, 1);
    Ok(())
}

fn reads_saved_json(fixtures: &Path) -> Outcome {
    let checkup: Checkup = serde_json::from_slice(&std::fs::read(fixtures.join("builder.json"))?)?;
    assert_eq!(checkup.toolchains[0].name, "TensorRT");
    let error: Error =
        serde_json::from_str(r#"{"kind":"timeout","stage":"emit","message":"m","hint":null}"#)?;
    assert_eq!(error.kind, ErrorKind::Timeout);
    let warning: Warning = serde_json::from_str(r#"{"stage":null,"message":"m","hint":"h"}"#)?;
    assert_eq!(warning.to_string(), "m\nhint: h");
    Ok(())
}
