use std::sync::Arc;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig, ServerConnection};
use x509_parser::extensions::ParsedExtension;

use crate::engine::Offline;
use crate::engine::functions::lookup::{Lookups, NoOwner};
use crate::engine::functions::{AllFunctions, Context, Entropy};
use crate::engine::template::{TemplateLimits, Templates};
use crate::engine::value::Value;

fn render(template: &str, dot: impl Into<Value>, entropy: &mut Entropy) -> String {
    let mut templates = Templates::new(&AllFunctions);
    templates.add("test", template.into()).unwrap();
    let mut reader = Offline;
    let limits = TemplateLimits { output_bytes: 1 << 20, include_depth: 9, template_depth: 9 };
    let mut context = Context::new(entropy, Lookups::new(&mut reader, &NoOwner, 0), &serde_json::Value::Null, limits);
    String::from_utf8(templates.render("test", &dot.into(), &mut context).unwrap()).unwrap()
}

/// Runs a TLS handshake in memory. `pems` holds the CA, the server's certificate and the server's key.
fn handshake(pems: &str, host: &'static str) -> Result<(), rustls::Error> {
    let mut certificates = CertificateDer::pem_slice_iter(pems.as_bytes()).map(Result::unwrap);
    let mut roots = RootCertStore::empty();
    roots.add(certificates.next().unwrap())?;
    let provider = Arc::new(default_provider());
    let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let client = client.with_root_certificates(roots).with_no_client_auth();
    let server = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let key = PrivateKeyDer::from_pem_slice(pems.as_bytes()).unwrap();
    let server = server.with_no_client_auth().with_single_cert(certificates.collect(), key)?;

    let mut speaker = Connection::from(ClientConnection::new(client.into(), host.try_into().unwrap())?);
    let mut listener = Connection::from(ServerConnection::new(server.into())?);
    while speaker.is_handshaking() || listener.is_handshaking() {
        let mut wire = Vec::new();
        speaker.write_tls(&mut wire).unwrap();
        let mut unread = &wire[..];
        while !unread.is_empty() {
            listener.read_tls(&mut unread).unwrap();
            listener.process_new_packets()?;
        }
        std::mem::swap(&mut speaker, &mut listener);
    }
    Ok(())
}

#[test]
fn a_client_that_trusts_the_authority_accepts_the_server_under_its_names() {
    let names = r#""web" (list "192.0.2.1") (list "web.shop.svc") 1 $ca"#;
    let chains = [
        (r#"genCA "root" 1"#, format!("genSignedCert {names}")),
        (
            r#"genPrivateKey "ecdsa" | genCAWithKey "root" 1"#,
            format!(r#"genPrivateKey "ed25519" | genSignedCertWithKey {names}"#),
        ),
        (
            r#"genPrivateKey "ed25519" | genCAWithKey "root" 1"#,
            format!(r#"genPrivateKey "ecdsa" | genSignedCertWithKey {names}"#),
        ),
    ];
    for (authority, server) in chains {
        let template =
            ["{{ $ca := ", authority, " }}{{ $web := ", &server, " }}{{ print $ca.Cert $web.Cert $web.Key }}"];
        let pems = render(&template.concat(), Value::Nil, &mut Entropy::fresh());
        assert_eq!(handshake(&pems, "web.shop.svc"), Ok(()));
        assert_eq!(handshake(&pems, "192.0.2.1"), Ok(()));
        assert!(handshake(&pems, "other.shop.svc").is_err());
    }
}

/// Describes the parts of a certificate that do not depend on its key, its serial number or the clock.
fn form(block: &pem::Pem) -> String {
    let (_, certificate) = x509_parser::parse_x509_certificate(block.contents()).unwrap();
    let extensions = certificate.extensions().iter().map(|extension| {
        let mut value = extension.value.to_vec();
        if let ParsedExtension::SubjectKeyIdentifier(_) | ParsedExtension::AuthorityKeyIdentifier(_) =
            extension.parsed_extension()
        {
            value.splice(value.len() - 20.., [0; 20]);
        }
        (&extension.oid, extension.critical, value)
    });
    let names = (certificate.subject().as_raw(), certificate.issuer().as_raw());
    let algorithms = (&certificate.signature_algorithm, &certificate.public_key().algorithm);
    let days = (certificate.validity().not_after.timestamp() - certificate.validity().not_before.timestamp()) / 86_400;
    format!("{:?}", (certificate.version(), names, algorithms, days, Vec::from_iter(extensions)))
}

#[test]
fn certificates_have_the_form_of_helms() {
    let recorded =
        |name| std::fs::read_to_string(format!("{}/tests/cases/certificates/{name}", env!("CARGO_MANIFEST_DIR")));
    let ours = render(&recorded("template.tpl").unwrap(), Value::Nil, &mut Entropy::fresh());
    let forms = |pems: &str| Vec::from_iter(pem::parse_many(pems).unwrap().iter().map(form));
    assert_eq!(forms(&ours).len(), 6);
    assert_eq!(forms(&ours), forms(&recorded("helm.pem").unwrap()));
}

#[test]
fn a_replay_gives_the_same_bytes_even_if_earlier_calls_are_skipped() {
    let calls = r#"{{ $ca := genCA "root" 1 }}{{ genSignedCert "web" nil nil 1 $ca }}{{ $ca }}
        {{ genPrivateKey "ecdsa" | genCAWithKey "root" 1 }}{{ genPrivateKey "ed25519" }}
        {{ randAlphaNum 9 }}{{ randInt 0 999999 }}{{ randBytes 9 }}{{ uuidv4 }}{{ shuffle "abcdefghijkl" }}
        {{ htpasswd "a" "b" }}{{ encryptAES "a" "b" }}{{ now }}"#;
    let template = ["{{ if . }}", calls, "{{ end }}|", calls].concat();
    let mut entropy = Entropy::fresh();
    let first = render(&template, true, &mut entropy);
    let (skipped, kept) = first.split_once('|').unwrap();
    assert_ne!(skipped, kept);
    let mut stored = serde_json::from_str(&serde_json::to_string(&entropy).unwrap()).unwrap();
    assert_eq!(render(&template, false, &mut stored), format!("|{kept}"));
}

#[test]
fn no_key_is_made_for_a_certificate_that_is_not_used() {
    let mut entropy = Entropy::fresh();
    let untouched = serde_json::to_string(&entropy).unwrap();
    render(r#"{{ $_ := genCA "root" 1 | genSignedCert "web" nil nil 1 }}"#, Value::Nil, &mut entropy);
    assert_eq!(serde_json::to_string(&entropy).unwrap(), untouched);
}
