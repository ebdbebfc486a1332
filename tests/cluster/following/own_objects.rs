//! Refreshing never takes from Argo CD's cache the only copy of a generated value.

use super::*;
use crate::rig::SidecarOptions;

const KEPT_PASSWORD: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace "login" | dig "data" "password" (randAlphaNum 24 | b64enc) }}
"#;

#[test]
fn a_replica_that_never_saw_a_deleted_secret_waits_for_the_sync_that_brings_it_back() {
    let argo = Argo::exclusive();
    let tenant = tenant(&argo, "deleted");
    tenant.may_read("secrets");
    let repository = Repository::new(&[("output.yaml", COPY), ("login.yaml", KEPT_PASSWORD)]);
    let application = argo.application(&tenant, &repository).manual().create();
    application.sync();
    let password = tenant.secret("login", "password");
    eventually("the record says that the Secret is the Application's", || {
        records(&argo, &application).iter().any(|record| record["spec"]["reads"].to_string().contains("isOwn"))
    });
    let before = settle(&argo, &application);

    assert!(argo.sidecar().broker.terminate().success());
    tenant.delete("Secret", "login");
    put_input(&tenant, "second");
    argo.replace_sidecar(SidecarOptions::default());
    assert!(expect_event(&application, "RefreshHeld").contains(&format!("Secret {}/login", tenant.namespace)));
    expect_state(&argo, &application, "Waiting");
    assert_eq!(application.hard_refreshes(), before);

    application.sync();
    eventually("the refresh follows", || application.hard_refreshes() > before);
    expect_state(&argo, &application, "Current");
    application.sync();
    assert_eq!((tenant.secret("login", "password"), tenant.config("output", "value")), (password, "second".into()));
}
