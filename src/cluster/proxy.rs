//! Decides which proxy, if any, stands before an API server.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

/// Returns the proxy that `HTTPS_PROXY` names, unless `NO_PROXY` exempts the server.
pub fn proxy_from_environment(server: &Uri) -> Option<Uri> {
    let exemptions = variable("NO_PROXY").unwrap_or_default();
    choose(server, &variable("HTTPS_PROXY")?, &exemptions)
}

/// Reads the two settings as Go does, since Argo CD must reach the same servers with them.
fn choose(server: &Uri, proxy: &str, exemptions: &str) -> Option<Uri> {
    let proxy = if proxy.contains("://") { proxy.to_owned() } else { format!("http://{proxy}") };
    // The matcher knows neither `*.example.com` nor `example.com:6443`.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let hosts = exemptions.split(',').map(|entry| entry.trim().trim_start_matches("*.").trim_end_matches(&port));
    let matcher = Matcher::builder().https(proxy.clone()).no(Vec::from_iter(hosts).join(",")).build();
    if is_local(server) { None } else { matcher.intercept(server).and(proxy.parse().ok()) }
}

/// Returns the proxy to use. kube applies `HTTPS_PROXY` even to a local server, such as kind's, but kubectl does not.
pub(super) fn proxy_for(config: &kube::Config) -> Option<&Uri> {
    let inherited: Option<Uri> = variable("HTTPS_PROXY").and_then(|url| url.parse().ok());
    if is_local(&config.cluster_url) && config.proxy_url == inherited { None } else { config.proxy_url.as_ref() }
}

fn is_local(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn variable(name: &str) -> Option<String> {
    let values = [name.to_owned(), name.to_lowercase()].map(|name| std::env::var(name).unwrap_or_default());
    values.into_iter().find(|value| !value.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let server = Uri::from_static("https://api.east.example:6443");
        for (exemptions, is_proxied) in [
            ("", true),
            ("other.example, 169.254/16,", true),
            ("api.east.example:443", true),
            ("api.east.example:6443", false),
            ("10.0.0.0/8,*.east.example,", false),
            (".example", false),
            ("*", false),
        ] {
            let expected = is_proxied.then(|| Uri::from_static("http://user:password@proxy:3128"));
            assert_eq!(choose(&server, "user:password@proxy:3128", exemptions), expected, "{exemptions}");
        }
    }
}
