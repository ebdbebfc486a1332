//! `render` downloads charts from chart repositories.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::servers::Behaviour::{Private, Public, Redirecting, Slow};
use super::servers::{Registry, WebServer, certificates, index, repository};
use super::{User, fails_with, rendered};
use crate::rig::{Process, command, folder, free_port, plugin, run};

fn bob_of(server: &WebServer) -> User {
    let bob = User::new();
    bob.helm(&["repo", "add", "shop", &server.url, "--username=bob", "--password=hunter2"]);
    server.requests();
    bob
}

#[test]
fn the_highest_matching_version_is_downloaded_once() {
    let server = WebServer::start(&repository(&["1.2.0", "1.10.0", "2.0.0"]), Public);
    let user = User::new();
    assert_eq!(rendered(&mut user.render(&server.url, "^1")), "1.10.0");
    assert_eq!(rendered(&mut user.render(&server.url, "1.10.0")), "1.10.0");
    assert_eq!(server.requests(), ["/index.yaml", "/web-1.10.0.tgz", "/index.yaml"]);
    fails_with(&mut user.render(&server.url, "^3"), &["web ^3", "2.0.0, 1.10.0, 1.2.0"]);
}

#[test]
fn an_archive_that_differs_from_the_index_or_is_too_large_is_refused() {
    let files = repository(&["1.0.0", "2.0.0"]);
    fs::copy(files.join("web-2.0.0.tgz"), files.join("web-1.0.0.tgz")).unwrap();
    let server = WebServer::start(&files, Public);
    fails_with(&mut User::new().render(&server.url, "1.0.0"), &["digest", "web-1.0.0.tgz", "helm pull"]);
    fails_with(User::new().render(&server.url, "2.0.0").arg("--max-chart=200"), &["web-2.0.0.tgz", "--max-chart"]);
}

#[test]
fn the_advice_on_a_stale_digest_can_be_followed() {
    let files = repository(&["1.0.0", "2.0.0"]);
    fs::copy(files.join("web-2.0.0.tgz"), files.join("web-1.0.0.tgz")).unwrap();
    let server = WebServer::start(&files, Public);
    let user = User::new();
    let follow = |render: &mut Command, source: &Path| {
        let advice = run(render).failure();
        let quoted = advice.split('`').nth(1).unwrap();
        fs::create_dir(source.join("charts")).unwrap();
        let pull = format!("{quoted} web --repo {} --version 1.0.0", server.url);
        run(command("sh").args(["-c", &pull]).env("HOME", &user.home).current_dir(source)).success();
        advice
    };

    let source = folder("values");
    let advice = follow(&mut user.render_as_source(&source, &server.url, "1.0.0"), &source);
    let parameter = advice.split_once("the parameter chart to ").unwrap().1.trim_end().trim_end_matches('.');
    assert_eq!(
        rendered(plugin().arg("render").arg(&source).args(["--offline", &format!("--param=chart={parameter}")])),
        "2.0.0"
    );

    let source = folder("overlay");
    let kustomization = format!("helmCharts: [{{name: web, repo: '{}', version: 1.0.0}}]", server.url);
    fs::write(source.join("kustomization.yaml"), kustomization).unwrap();
    follow(plugin().env("HOME", &user.home).arg("render").arg(&source), &source);
    assert_eq!(rendered(plugin().arg("render").arg(&source).arg("--offline")), "2.0.0");
}

#[test]
fn a_repository_that_is_down_is_reached_only_by_a_proxy() {
    let url = format!("http://127.0.0.1:{}", free_port());
    fails_with(&mut User::new().render(&url, "1.0.0"), &[&url, "cannot be reached", "refused"]);
    let proxy = WebServer::start(&repository(&["1.0.0"]), Public);
    assert_eq!(rendered(User::new().render(&url, "1.0.0").env("HTTP_PROXY", &proxy.url)), "1.0.0");
    let mut bypassing = User::new().render(&url, "1.0.0");
    fails_with(bypassing.env("HTTP_PROXY", &proxy.url).env("NO_PROXY", "127.0.0.1"), &["cannot be reached"]);
}

#[test]
fn a_private_repository_takes_the_login_that_helm_stored() {
    let server = WebServer::start(&repository(&["1.0.0"]), Private);
    fails_with(&mut User::new().render(&server.url, "1.0.0"), &["401", "helm repo add"]);
    fails_with(&mut User::new().render("@shop", "1.0.0"), &["helm repo add shop"]);
    fails_with(&mut User::new().render(&server.url.replace("//", "//bob:hunter3@"), "1.0.0"), &["401"]);
    let bob = bob_of(&server);
    for repository in [&format!("{}/", server.url), "@shop", "alias:shop"] {
        assert_eq!(rendered(&mut bob.render(repository, "1.0.0")), "1.0.0");
    }
}

#[test]
fn the_login_follows_neither_a_redirect_nor_the_index_to_another_server() {
    let files = repository(&["1.0.0"]);
    let storage = WebServer::start(&files, Public);
    let front = WebServer::start(&files, Redirecting(storage.url.clone()));
    assert_eq!(rendered(&mut bob_of(&front).render("@shop", "1.0.0")), "1.0.0");
    assert_eq!(front.requests(), ["bob /index.yaml", "bob /web-1.0.0.tgz"]);

    index(&files, &storage.url);
    assert_eq!(rendered(&mut bob_of(&front).render("@shop", "1.0.0")), "1.0.0");
    assert_eq!(front.requests(), ["bob /index.yaml"]);
    assert_eq!(storage.requests(), ["/web-1.0.0.tgz"; 2]);
}

#[test]
fn a_private_authority_and_a_client_certificate_come_from_helm() {
    let pems = certificates();
    let port = free_port();
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| pems.join(name).display().to_string());
    let mut openssl = command("openssl");
    openssl.args(["s_server", "-WWW", "-quiet", "-accept", &format!("127.0.0.1:{port}"), "-cert", &cert, "-key", &key]);
    openssl.args(["-Verify", "1", "-verify_return_error", "-CAfile", &ca]).current_dir(repository(&["1.0.0"]));
    let server = Process::listening("openssl", openssl, port);
    server.start();

    let url = format!("https://127.0.0.1:{port}");
    let user = User::new();
    fails_with(&mut user.render(&url, "1.0.0"), &["not trusted", "--ca-file"]);
    user.helm(&["repo", "add", "shop", &url, "--ca-file", &ca, "--cert-file", &cert, "--key-file", &key]);
    assert_eq!(rendered(&mut user.render(&url, "1.0.0")), "1.0.0");
}

#[test]
fn an_index_may_point_into_a_registry() {
    let registry = Registry::start(&["1.0.0"], &[]);
    let files = repository(&[]);
    let index = format!("entries:\n  web:\n  - version: 1.0.0\n    urls: [\"{}/web:1.0.0\"]\n", registry.url);
    fs::write(files.join("index.yaml"), index).unwrap();
    assert_eq!(rendered(&mut User::new().render(&WebServer::start(&files, Public).url, "1.x")), "1.0.0");
}

#[test]
fn progress_is_shown_on_a_terminal_only_and_is_cleared() {
    let server = WebServer::start(&repository(&["1.0.0"]), Slow);
    let mut render = User::new().render(&server.url, "1.0.0");
    assert_eq!(run(&mut render).stderr, "");

    let words = std::iter::once(render.get_program()).chain(render.get_args());
    let line: String = words.map(|word| format!("'{}' ", word.display())).collect();
    let mut on_terminal = command("script");
    on_terminal.args(["--quiet", "--return", "--command", &line, "/dev/null"]).env("HOME", folder("home"));
    let screen = run(&mut on_terminal).success();
    let (progress, manifests) = screen.rsplit_once("\r\x1b[K").unwrap();
    assert!(progress.ends_with("Downloading web: 0 KiB") && manifests.starts_with("---"), "{screen:?}");
}
