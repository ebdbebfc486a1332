//! These tests check when a remembered certificate is issued again, and when it is kept.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use serde_json::json;

use super::{Release, secret};

const DAY: Duration = Duration::from_secs(24 * 3600);

fn chain(host: &str, authority_days: u32) -> String {
    let calls = format!(
        r#"{{{{ $ca := genCA "ca" {authority_days} }}}}{{{{ $web := genSignedCert "web" nil (list "{host}") 30 $ca }}}}"#
    );
    calls
        + &secret(&["ca.crt: {{ quote $ca.Cert }}", "tls.crt: {{ quote $web.Cert }}", "tls.key: {{ quote $web.Key }}"])
}

/// Asserts that the authority vouches for the host, now and in 15 days.
#[track_caller]
fn assert_trusted(data: &BTreeMap<String, String>, host: &'static str) {
    let certificate = |key: &str| CertificateDer::from_pem_slice(data[key].as_bytes()).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate("ca.crt")).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider().into();
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().unwrap();
    for later in [Duration::ZERO, DAY * 15] {
        let time = UnixTime::since_unix_epoch(SystemTime::UNIX_EPOCH.elapsed().unwrap() + later);
        verifier.verify_server_cert(&certificate("tls.crt"), &[], &host.try_into().unwrap(), &[], time).unwrap();
    }
}

/// Returns a release whose live Secret has the certificates of `chain("web", 300)`, with these ages in days.
fn aged(template: &str, authority_age: u32, server_age: u32) -> Release {
    let parameters = |name: &str, hosts: Vec<String>, age: u32, days: u32| {
        let mut parameters = CertificateParams::new(hosts).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.not_before = (SystemTime::now() - DAY * age).into();
        parameters.not_after = parameters.not_before + DAY * days;
        parameters
    };
    let [authority_key, key] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let mut authority = parameters("ca", Vec::new(), authority_age, 300);
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let issuer = Issuer::from_params(&authority, &authority_key);
    let data = json!({
        "ca.crt": authority.self_signed(&authority_key).unwrap().pem(),
        "tls.crt": parameters("web", vec!["web".into()], server_age, 30).signed_by(&key, &issuer).unwrap().pem(),
        "tls.key": key.serialize_pem(),
    });
    let metadata =
        json!({"name": "keys", "annotations": {"argocd.argoproj.io/tracking-id": "demo:/Secret:team-a/keys"}});
    let mut release = Release::of(template);
    release.put(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    release
}

#[test]
fn a_certificate_is_made_again_when_its_names_or_its_authority_change() {
    let mut release = Release::of(&chain("web", 300));
    release.sync();
    let first = release.secret("keys");

    release.edit(&chain("shop", 300));
    release.sync();
    let second = release.secret("keys");
    assert_trusted(&second, "shop");
    assert_eq!((&second["ca.crt"], &second["tls.key"]), (&first["ca.crt"], &first["tls.key"]));

    release.edit(&chain("shop", 300).replace("genCA \"ca\"", "genCA \"other\""));
    release.sync();
    assert_trusted(&release.secret("keys"), "shop");
    assert_ne!(release.secret("keys")["ca.crt"], first["ca.crt"]);
}

#[test]
fn an_authority_without_its_key_is_replaced_when_it_must_sign() {
    let mut release = aged(&chain("web", 300), 1, 1);
    release.sync();
    release.edit(&chain("shop", 300));
    release.sync();
    assert_trusted(&release.secret("keys"), "shop");
}

#[test]
fn two_thirds_of_a_life_renew_a_certificate_and_all_that_it_signed() {
    let copy =
        secret(&["{{ range $key, $value := $live.data }}", "{{ $key }}: {{ b64dec $value | quote }}", "{{ end }}"]);
    let lookup = r#"{{ $live := lookup "v1" "Secret" "team-a" "keys" }}"#;
    let kept_by_lookup = format!("{lookup}{{{{ if $live }}}}{copy}{{{{ else }}}}{}{{{{ end }}}}", chain("web", 300));
    for template in [chain("web", 300), kept_by_lookup] {
        for (authority_age, server_age, is_renewed) in [(199, 19, false), (21, 21, true), (201, 1, true)] {
            let mut release = aged(&template, authority_age, server_age);
            let before = release.secret("keys");
            release.sync();
            let after = release.secret("keys");
            assert_eq!(after["tls.crt"] != before["tls.crt"], is_renewed, "{authority_age} {server_age} {template}");
            assert_eq!(after["tls.key"], before["tls.key"]);
            if is_renewed {
                assert_trusted(&after, "web");
            }
        }
    }
}
