//! `render` downloads charts from OCI registries.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use data_encoding::HEXLOWER;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::servers::{BOB, Behaviour, Registry, WebServer, certificates, repository};
use super::{User, fails_with, rendered};
use crate::rig::{command, folder, run, write_files};

#[test]
fn a_version_is_found_among_the_tags() {
    let registry = Registry::start(&["1.2.0", "1.10.0+build", "2.0.0"], &[]);
    let user = User::new();
    for (wanted, expected) in [("1.2.0", "1.2.0"), ("1.10.0+build", "1.10.0+build"), ("^1", "1.10.0+build")] {
        assert_eq!(rendered(&mut user.render(&registry.url, wanted)), expected);
    }
    fails_with(&mut user.render(&registry.url, "3.0.0"), &["web 3.0.0", "404"]);
    registry.process.kill();
    fails_with(&mut user.render(&registry.url, "1.2.0"), &[&registry.host, "cannot be reached"]);
}

#[test]
fn a_range_takes_the_tags_that_its_native_reader_takes() {
    let registry = Registry::start(&["1.0.0", "v1.3.0"], &[]);
    let user = User::new();
    assert_eq!(rendered(&mut user.render(&registry.url, "1.*")), "1.0.0");
    assert_eq!(rendered(&mut user.render_as_source(&folder("values"), &registry.url, "1.*")), "v1.3.0");
}

#[test]
fn a_damaged_layer_is_refused() {
    let registry = Registry::start(&["1.0.0"], &[]);
    for path in run(command("find").arg(&registry.storage).args(["-name", "data"])).success().lines() {
        let blob = fs::read(path).unwrap();
        if blob.starts_with(b"\x1f\x8b") {
            fs::write(path, vec![0; blob.len()]).unwrap();
        }
    }
    fails_with(&mut User::new().render(&registry.url, "1.0.0"), &["digest"]);
}

#[test]
fn a_private_registry_takes_the_login_that_helm_or_a_helper_has() {
    let registry = Registry::private(&["1.0.0"]);
    let user = User::new();
    fails_with(&mut user.render(&registry.url, "1.0.0"), &["401", &format!("helm registry login {}", registry.host)]);
    user.helm(&["registry", "login", &registry.host, "--plain-http", "--username=bob", "--password=hunter2"]);
    assert_eq!(rendered(&mut user.render(&registry.url, "1.0.0")), "1.0.0");

    let user = User::new();
    let configuration = json!({"credHelpers": {&registry.host: "test"}}).to_string();
    let helper = "#!/bin/sh\necho '{\"Username\": \"bob\", \"Secret\": \"hunter2\"}'\n";
    write_files(&user.home, &[(".docker/config.json", &configuration), ("docker-credential-test", helper)]);
    fs::set_permissions(user.home.join("docker-credential-test"), fs::Permissions::from_mode(0o755)).unwrap();
    fails_with(&mut user.render(&registry.url, "1.0.0"), &["401", "cannot run docker-credential-test"]);
    assert_eq!(rendered(user.render(&registry.url, "1.0.0").env("PATH", &user.home)), "1.0.0");
}

/// Starts a private registry that lets anyone ask for `/v2/`, as registries do that also have public charts.
fn partly_public() -> (WebServer, String) {
    let files = folder("registry");
    let archive = fs::read(repository(&["1.0.0"]).join("web-1.0.0.tgz")).unwrap();
    let digest = format!("sha256:{}", HEXLOWER.encode(&Sha256::digest(&archive)));
    let manifest = json!({"layers": [{"mediaType": "application/tar+gzip", "digest": digest}]}).to_string();
    let blob = format!("v2/web/blobs/{digest}");
    write_files(&files, &[("v2/web/manifests/1.0.0", &manifest), (&blob, "")]);
    fs::write(files.join(blob), archive).unwrap();
    let server = WebServer::start(&files, Behaviour::Private);
    let host = server.url.replace("http://", "");
    (server, host)
}

#[test]
fn the_login_is_given_when_the_chart_asks_for_it_however_its_file_was_saved() {
    let (_server, host) = partly_public();
    let logins = json!({"auths": {&host: {"auth": BOB}}, "credHelpers": null}).to_string();
    let with_mark = format!("\u{feff}{logins}\r\n");
    let utf16: Vec<u8> = with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [logins.into_bytes(), with_mark.into_bytes(), utf16] {
        let user = User::new();
        fs::write(user.home.join("config.json"), saved).unwrap();
        assert_eq!(rendered(user.render(&format!("oci://{host}"), "1.0.0").env("DOCKER_CONFIG", &user.home)), "1.0.0");
    }
}

#[test]
fn the_login_is_exchanged_for_a_token() {
    let grant = folder("tokens");
    write_files(&grant, &[("token", r#"{"access_token": "granted"}"#)]);
    let service = WebServer::start(&grant, Behaviour::Private);
    // This mode of the registry asks for a token, and then accepts any.
    let realm = format!("{}/token", service.url);
    let settings = [("REGISTRY_AUTH_SILLY_REALM", realm.as_str()), ("REGISTRY_AUTH_SILLY_SERVICE", "charts")];
    let registry = Registry::start(&["1.0.0"], &settings);
    let user = User::new();
    fails_with(&mut user.render(&registry.url, "1.0.0"), &["401", "helm registry login"]);
    write_files(&user.home, &[(".docker/config.json", &json!({"auths": {&registry.host: {"auth": BOB}}}).to_string())]);
    assert_eq!(rendered(&mut user.render(&registry.url, "1.x")), "1.0.0");
    assert_eq!(service.requests(), ["/token", "bob /token"]);
}

#[test]
fn a_private_authority_has_to_be_named() {
    let pems = certificates();
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| pems.join(name).display().to_string());
    let registry =
        Registry::start(&["1.0.0"], &[("REGISTRY_HTTP_TLS_CERTIFICATE", &cert), ("REGISTRY_HTTP_TLS_KEY", &key)]);
    fails_with(&mut User::new().render(&registry.url, "1.0.0"), &["not trusted", "SSL_CERT_FILE"]);
    assert_eq!(rendered(User::new().render(&registry.url, "1.0.0").env("SSL_CERT_FILE", ca)), "1.0.0");
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_named_and_is_for_that_host() {
    let self_signed = |address: &str| {
        let files = folder("self-signed");
        let mut openssl = command("openssl");
        openssl.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=registry", "-keyout", "key.pem"]);
        openssl.args(["-out", "cert.pem", "-addext", &format!("subjectAltName=IP:{address}")]);
        run(openssl.current_dir(&files)).success();
        let [cert, key] = ["cert.pem", "key.pem"].map(|name| files.join(name).display().to_string());
        let settings = [("REGISTRY_HTTP_TLS_CERTIFICATE", cert.as_str()), ("REGISTRY_HTTP_TLS_KEY", &key)];
        (Registry::start(&["1.0.0"], &settings), cert)
    };
    let (registry, own) = self_signed("127.0.0.1");
    let (misnamed, other) = self_signed("192.0.2.1");
    assert_eq!(rendered(User::new().render(&registry.url, "1.0.0").env("SSL_CERT_FILE", own)), "1.0.0");
    for url in [&registry.url, &misnamed.url] {
        fails_with(User::new().render(url, "1.0.0").env("SSL_CERT_FILE", &other), &["not trusted"]);
    }
}
