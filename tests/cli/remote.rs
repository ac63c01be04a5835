//! A remote cache on a real server: rclone, on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::engines::{RTX, with_rtx};
use crate::stand_in::BUILD;
use crate::support::{Project, misses, tool, wait_until};

const KEY: &str = "kiln-test-key";
const SECRET: &str = "kiln-test-secret";
/// Its engine has over a megabyte, and all else in the cache far less than `MIDWAY`.
const WIDE: &str = "
    input x: float32[1, 512]
    const weight = float32[512, 512] {0.5, -1.25, 2}
    y = MatMul(x, weight)
    output y: float32[1, 512]";
const MIDWAY: usize = 400_000;

struct Server {
    process: Arc<Mutex<Child>>,
    port: u16,
}

impl Server {
    /// Serves the project's folder `remote`.
    fn start(project: &Project, protocol: &str) -> Option<Self> {
        let mut command = Command::new(tool("rclone")?);
        std::fs::create_dir_all(project.path("remote/bucket")).unwrap();
        let port = listen().local_addr().unwrap().port();
        command.args(["serve", protocol, "remote", "--config=", &format!("--addr=127.0.0.1:{port}")]);
        match protocol {
            "s3" => command.arg(format!("--auth-key={KEY},{SECRET}")),
            _ => command.args(["--user", KEY, "--pass", SECRET]),
        };
        let process = command.current_dir(project.path("")).stderr(Stdio::null()).spawn().unwrap();
        let server = Self { process: Arc::new(process.into()), port };
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Some(server)
    }

    /// A port that leads to the server, and kills it once `MIDWAY` bytes have gone one way.
    fn dying_port(&self) -> u16 {
        let (listener, port, process) = (listen(), self.port, self.process.clone());
        let own_port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)) else { continue };
                for (from, to) in [(&client, &server), (&server, &client)] {
                    let (from, mut to, process) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), process.clone());
                    std::thread::spawn(move || {
                        if std::io::copy(&mut (&from).take(MIDWAY as u64), &mut to)
                            .is_ok_and(|count| count == MIDWAY as u64)
                        {
                            process.lock().unwrap().kill().unwrap();
                        }
                        _ = (to.flush(), to.shutdown(Shutdown::Both), from.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        own_port
    }

    fn is_dead(&self) -> bool {
        self.process.lock().unwrap().try_wait().unwrap().is_some()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let mut process = self.process.lock().unwrap();
        _ = (process.kill(), process.wait());
    }
}

fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

/// With static credentials, so that the client asks no metadata service for any.
fn use_s3(project: &mut Project, port: u16) {
    project.set("AWS_ACCESS_KEY_ID", KEY).set("AWS_SECRET_ACCESS_KEY", SECRET).set("AWS_REGION", "us-east-1");
    project
        .set("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{port}"))
        .set("KILN_REMOTE_CACHE", "s3://bucket/team");
}

/// Converts on a runner with an empty cache of its own.
fn on_runner(project: &Project, name: &str, options: &str) -> Value {
    project.convert(&format!("{RTX} -o {name}.engine --cache-dir {name} {options}"))
}

fn warnings(report: &Value) -> String {
    report["warnings"].to_string()
}

#[test]
fn a_second_runner_gets_the_same_engine_with_no_build() {
    let mut project = with_rtx(WIDE);
    let Some(server) = Server::start(&project, "s3") else { return };
    use_s3(&mut project, server.port);
    project.kiln(&format!("convert model.onnx {RTX} --cache-only")).exits(3).says("not in the cache");
    assert!(misses(&on_runner(&project, "first", "")).ends_with("emit"));
    let second = on_runner(&project, "second", "");
    assert_eq!((misses(&second).as_str(), warnings(&second).as_str()), ("", "[]"));
    assert_eq!(project.read("second.engine"), project.read("first.engine"));
    assert_eq!(project.files_in("second/store-v1/blobs"), [second["artifact"]["sha256"].as_str().unwrap()]);
    project.kiln("cache verify --cache-dir second").exits(0);

    project.write("builder.json", project.kiln("doctor --json").exits(0).stdout);
    on_runner(&project, "third", "--tensorrt none --platform builder.json");
    assert_eq!(project.read("third.engine.json"), project.read("first.engine.json"));
    assert_eq!(project.read("third.engine"), project.read("first.engine"));
}

#[test]
fn a_server_that_dies_in_a_transfer_serves_nothing_wrong_afterwards() {
    let mut project = with_rtx(WIDE);
    let Some(server) = Server::start(&project, "s3") else { return };
    use_s3(&mut project, server.dying_port());
    let first = warnings(&on_runner(&project, "first", ""));
    // If the server lives on, only this says why the upload failed.
    eprintln!("{first}");
    assert!(first.contains("is not written to"));
    wait_until(|| server.is_dead());

    let server = Server::start(&project, "s3").unwrap();
    use_s3(&mut project, server.port);
    project.kiln(&format!("convert model.onnx {RTX} --cache-only")).exits(3);
    assert_eq!(warnings(&on_runner(&project, "first", "")), "[]", "a hit makes up for the upload");

    use_s3(&mut project, server.dying_port());
    let second = on_runner(&project, "second", "");
    assert!(warnings(&second).contains("is not used") && misses(&second).ends_with("emit"), "{second}");
    wait_until(|| server.is_dead());
    project.kiln("cache verify --cache-dir second").exits(0);

    let server = Server::start(&project, "s3").unwrap();
    use_s3(&mut project, server.port);
    on_runner(&project, "third", "--cache-only");
    assert_eq!(project.read("third.engine"), project.read("first.engine"));
}

#[test]
fn http_works_and_no_credential_is_ever_shown() {
    let mut project = Project::with_stand_in("");
    let Some(server) = Server::start(&project, "webdav") else { return };
    let url = |password| format!("http://{KEY}:{password}@127.0.0.1:{}/bucket", server.port);
    for cache in ["first", "second"] {
        project.kiln(&format!("{BUILD} --cache-dir {cache} --remote-cache {}", url(SECRET))).exits(0);
    }
    assert_eq!(project.events("build").len(), 1);
    let denied = project
        .kiln(&format!("{BUILD} --json --remote-cache {}", url("kiln-test-wrong")))
        .exits(0)
        .says("401");

    let s3 = Server::start(&project, "s3").unwrap();
    use_s3(&mut project, s3.port);
    project.set("AWS_SECRET_ACCESS_KEY", "kiln-test-wrong").set("KILN_REMOTE_CACHE", url(SECRET));
    let forbidden =
        project.kiln(&format!("{BUILD} --json --remote-cache s3://bucket")).exits(0).says("is not used");
    let shown = format!("{denied:?}{forbidden:?}{:?}", project.kiln("convert --help"));
    assert!(!shown.contains("kiln-test"), "{shown}");
    let found = Command::new("grep").args(["-r", "kiln-test"]).arg(project.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
}

#[test]
fn a_silent_server_costs_its_own_time_and_not_a_stage_s() {
    let (mut project, silent) = (Project::with_stand_in(""), listen());
    use_s3(&mut project, silent.local_addr().unwrap().port());
    project
        .kiln(&format!("{BUILD} --remote-timeout 3s --timeout import=2s"))
        .exits(0)
        .says("--remote-timeout is used up");
}

#[test]
fn a_damaged_shared_folder_is_a_warning_and_is_mended() {
    let project = Project::with_stand_in("");
    let build =
        |cache: &str| project.kiln(&format!("{BUILD} --remote-cache shared --cache-dir {cache}")).exits(0);
    build("first");
    let engine = project.read("model.engine");
    for (shelf, cache) in [("blobs", "second"), ("entries", "third")] {
        let folder = format!("shared/store-v1/{shelf}");
        for name in project.files_in(&folder).into_iter().map(|name| format!("{folder}/{name}")) {
            project.write(&name, project.read(&name).iter().map(|byte| byte ^ 1).collect::<Vec<_>>());
        }
        build(cache).says("has a damaged file");
        assert_eq!(project.read("model.engine"), engine);
    }
    build("fourth");
    assert_eq!(project.events("build").len(), 3);
}

#[test]
fn a_read_only_run_uploads_nothing() {
    let project = Project::with_stand_in("");
    std::fs::create_dir(project.path("shared")).unwrap();
    project.kiln(&format!("{BUILD} --remote-cache shared --remote-read-only")).exits(0);
    assert_eq!(project.files_in("shared"), [""; 0]);
}

/// Answers as S3 does to one who may read and write a bucket, but not list it. Gives its port, and counts the uploads.
fn bucket_without_listing() -> (u16, Arc<Mutex<usize>>) {
    let (listener, uploads) = (listen(), Arc::new(Mutex::new(0)));
    let (port, count) = (listener.local_addr().unwrap().port(), uploads.clone());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let mut request = BufReader::new(&client);
            let head: Vec<_> =
                (&mut request).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            request.read_exact(&mut vec![0; length.unwrap_or(0)]).unwrap();
            let is_upload = head[0].starts_with("PUT");
            *count.lock().unwrap() += usize::from(is_upload);
            let status = if is_upload { "200 OK" } else { "403 Forbidden" };
            write!(client, "HTTP/1.1 {status}\r\netag: 1\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .unwrap();
        }
    });
    (port, uploads)
}

#[test]
fn a_bucket_that_cannot_be_listed_still_fills() {
    let (mut project, (port, uploads)) = (Project::of(WIDE), bucket_without_listing());
    use_s3(&mut project, port);
    let reader = project.convert("-o out.onnx --cache-dir reader --remote-read-only");
    assert!(warnings(&reader).contains("denied every read") && *uploads.lock().unwrap() == 0);
    assert_eq!(warnings(&project.convert("-o out.onnx --cache-dir writer")), "[]");
    assert!(*uploads.lock().unwrap() > 0);
}
