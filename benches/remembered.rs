//! This benchmark compares a render that remembers its RSA keys with `helm template`, which generates them each time.

use crate::measure::race;
use crate::report::{Report, Target};
use crate::rig::{self, folder, plugin, write_files};
use crate::stage::helm_template;

const ROUNDS: usize = 21;

const SECRET: &str = r#"
{{- $ca := genCA "shop-ca" 365 }}
{{- $server := genSignedCert "shop" nil (list "shop.team.svc") 365 $ca }}
apiVersion: v1
kind: Secret
metadata:
  name: shop-tls
data:
  ca.crt: {{ $ca.Cert | b64enc }}
  tls.crt: {{ $server.Cert | b64enc }}
  tls.key: {{ $server.Key | b64enc }}
"#;

pub fn run(report: &mut Report) {
    let here = folder("remembered");
    let metadata = "{apiVersion: v2, name: shop, version: 1.0.0}";
    write_files(&here, &[("shop/Chart.yaml", metadata), ("shop/templates/tls.yaml", SECRET)]);
    let render = |cluster: &str| {
        let mut render = plugin();
        render.current_dir(&here).args(["render", "shop", "--name=shop", "--namespace=team", "--param=remember=true"]);
        render.arg(cluster);
        render
    };
    let first = rig::run(&mut render("--offline")).success();
    let memory = first.rsplit("---\n").next().unwrap();
    write_files(&here, &[("state.yaml", memory)]);
    let mut again = render("--state=state.yaml");
    assert_eq!(rig::run(&mut again).success(), first);

    let [helm, ours] = race(ROUNDS, [&mut helm_template(&here.join("shop"), "team"), &mut again]).map(|it| it.median());
    let basis = format!("two RSA keys; median times: {ours:.1} ms, Helm {helm:.0} ms");
    report.check("speed against Helm, keys remembered", (helm / ours, "x"), Target::AtLeast(10.0), basis);
}
