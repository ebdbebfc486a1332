//! The broker can download with Argo CD's own repository Secrets and certificates.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use axum::routing::{get, post};
use data_encoding::{BASE64, BASE64URL_NOPAD};
use http::header::AUTHORIZATION;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::servers::{BOB, Behaviour, Registry, WebServer, certificates, evaluate, repository, serve};
use super::{fails_with, parent};
use crate::kustomize::remote::serve_for;
use crate::rig::{
    Argo, Project, Repository, SidecarOptions, Tenant, eventually, folder, project_file, run, unique, write_files,
};

struct Installation<'a> {
    argo: &'a Argo,
    tenant: Tenant,
}

impl Installation<'_> {
    /// Creates a Secret of Argo CD's, and returns its name.
    fn secret(&self, kind: &str, fields: Value) -> String {
        let name = unique("repository");
        let metadata = json!({"name": name, "namespace": "argocd", "labels": {"argocd.argoproj.io/secret-type": kind}});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": fields});
        self.argo.cluster.apply_object(&secret);
        name
    }

    fn generate(&self, project: &str, source: &Path) -> Command {
        let mut generate = self.argo.sidecar().generate("parent", &self.tenant, source);
        generate.env("ARGOCD_APP_PROJECT_NAME", project);
        generate
    }

    /// Waits until a render succeeds or fails as expected, since the broker sees a Secret a moment after it is written.
    #[track_caller]
    fn comes_to(&self, succeeds: bool, project: &str, source: &Path) {
        eventually(&format!("{} has success {succeeds}", source.display()), || {
            let output = self.generate(project, source).output().unwrap();
            let has_rendered = String::from_utf8_lossy(&output.stdout).contains("ConfigMap");
            if has_rendered == succeeds { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
        });
    }

    /// Creates a project that permits the Application's own repository and no remote one.
    fn narrow_project(&self) -> String {
        Project::of(&self.tenant).with("sourceRepos", json!(["file://**"])).create()
    }

    fn charts(&self) {
        let server = WebServer::start(&repository(&["1.0.0"]), Behaviour::Private);
        let registry = Registry::private(&["1.0.0"]);
        for url in [&server.url, &registry.url] {
            let owner = self.narrow_project();
            let name = unique("name");
            let source = parent(url, "1.0.0");
            let spelled = url.trim_start_matches("oci://");
            let fields =
                json!({"url": spelled, "name": name, "project": owner, "username": "bob", "password": "hunter2"});
            let scoped = self.secret("repository", fields);
            self.comes_to(true, &owner, &source);
            run(&mut self.generate(&owner, &parent(&format!("@{name}"), "1.0.0"))).success();
            fails_with(&mut self.generate("default", &source), &["401", "--argocd-repository-secrets"]);
            self.argo.cluster.delete("Secret", "argocd", &scoped);
            self.comes_to(false, &owner, &source);

            let host = spelled.trim_end_matches("/shop");
            let template = self.secret("repo-creds", json!({"url": host, "username": "bob", "password": "hunter2"}));
            self.comes_to(true, "default", &source);
            fails_with(&mut self.generate(&owner, &source), &["sourceRepos"]);
            self.argo.cluster.delete("Secret", "argocd", &template);
        }
    }

    fn bases(&self) {
        let base = Repository::new(&[("kustomization.yaml", "configMapGenerator: [{name: a}]")]);
        let key = evaluate("{{ genPrivateKey `rsa` }}");
        let as_app = BASE64.encode(b"x-access-token:hunter4");
        let app = json!({"githubAppID": "7", "githubAppPrivateKey": key, "githubAppEnterpriseBaseUrl": github(&key)});
        for (login, mut fields) in [
            (format!("Basic {BOB}"), json!({"username": "bob", "password": "hunter2"})),
            ("Bearer hunter3".to_owned(), json!({"bearerToken": "hunter3"})),
            (format!("Basic {as_app}"), app),
        ] {
            let url = serve_for(&base, Some(login));
            let owner = self.narrow_project();
            let source = overlay(&url);
            fields["url"] = json!(url);
            fields["project"] = json!(owner);
            let secret = self.secret("repository", fields);
            self.comes_to(true, &owner, &source);
            fails_with(&mut self.generate("default", &source), &[&url, "--argocd-repository-secrets"]);
            self.argo.cluster.delete("Secret", "argocd", &secret);
        }
    }

    fn authorities(&self, mounted: &Path) {
        let pems = certificates();
        let [cert, key] = ["cert.pem", "key.pem"].map(|name| pems.join(name).display().to_string());
        let settings = [("REGISTRY_HTTP_TLS_CERTIFICATE", cert.as_str()), ("REGISTRY_HTTP_TLS_KEY", &key)];
        let registry = Registry::start(&["1.0.0"], &settings);
        let source = parent(&registry.url, "1.0.0");
        fails_with(&mut self.generate("default", &source), &["not trusted", "argocd-tls-certs-cm"]);
        fs::copy(pems.join("ca.pem"), mounted.join("127.0.0.1")).unwrap();
        run(&mut self.generate("default", &source)).success();
    }
}

fn overlay(base: &str) -> PathBuf {
    let source = folder("overlay");
    write_files(&source, &[("kustomization.yaml", &format!("resources: ['{base}']"))]);
    source
}

/// Stands in for GitHub's API, and answers a JWT that `key` has signed with a token.
fn github(key: &str) -> String {
    let key = RsaKeyPair::from_der(pem::parse(key).unwrap().contents()).unwrap();
    let public = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, key.public_key().as_ref().to_vec());
    let grant = move |headers: HeaderMap| async move {
        let claim = headers[AUTHORIZATION].to_str().unwrap().trim_start_matches("Bearer ");
        let (content, signature) = claim.rsplit_once('.').unwrap();
        public.verify(content.as_bytes(), &BASE64URL_NOPAD.decode(signature.as_bytes()).unwrap()).unwrap();
        (StatusCode::CREATED, r#"{"token": "hunter4"}"#)
    };
    let router = axum::Router::new().route("/repos/team/base/installation", get(async || r#"{"id": 42}"#));
    serve(router.route("/app/installations/42/access_tokens", post(grant)))
}

/// The three cases share one test, because each would need the shared Argo CD to itself.
#[test]
fn a_project_downloads_with_the_credentials_that_argo_cd_would_give_it() {
    let argo = Argo::exclusive();
    let mounted = folder("tls");
    argo.cluster.apply_kustomization(&project_file("manifests/argocd-secrets"));
    let flags = ["--argocd-repository-secrets", "--tls-data-path", mounted.to_str().unwrap()];
    argo.replace_sidecar(SidecarOptions::default().broker(&flags));
    let installation = Installation { argo: &argo, tenant: argo.cluster.tenant("repository-secrets") };
    installation.charts();
    installation.bases();
    installation.authorities(&mounted);
    argo.cluster.delete("RoleBinding", "argocd", "argocd-templating-secrets");
}
