//! Reads and writes URLs as Go's `net/url` does. The `url` crate follows browsers, which normalise far more.

use std::net::Ipv6Addr;

use bstr::ByteSlice;

use super::escaping::UrlPart;

/// The host, path and fragment are held decoded, and the rest as it is written.
#[derive(Default)]
pub struct Url {
    pub scheme: Vec<u8>,
    /// Holds what follows the scheme when that is not a path, as in `mailto:a@example.com`.
    pub opaque: Vec<u8>,
    pub userinfo: Option<Vec<u8>>,
    pub host: Vec<u8>,
    pub path: Vec<u8>,
    pub query: Vec<u8>,
    pub fragment: Vec<u8>,
}

impl Url {
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let (text, fragment) = cut(text, b'#');
        if text.iter().any(u8::is_ascii_control) {
            return Err("invalid control character in URL".into());
        }
        let (scheme, text) = split_scheme(text)?;
        let (mut path, query) = cut(text, b'?');
        let mut url = Self {
            scheme: scheme.to_ascii_lowercase(),
            query: query.to_vec(),
            fragment: UrlPart::Fragment.unescape(fragment)?,
            ..Self::default()
        };
        if !scheme.is_empty() && !path.starts_with(b"/") {
            return Ok(Self { opaque: path.to_vec(), ..url });
        }
        if looks_like_scheme(path) {
            return Err("first path segment in URL cannot contain colon".into());
        }
        if let Some(rest) = path.strip_prefix(b"//")
            && !(scheme.is_empty() && rest.starts_with(b"/"))
        {
            let (authority, rest) = rest.split_at(rest.find_byte(b'/').unwrap_or(rest.len()));
            url.read_authority(authority)?;
            path = rest;
        }
        Ok(Self { path: UrlPart::Path.unescape(path)?, ..url })
    }

    fn read_authority(&mut self, authority: &[u8]) -> Result<(), String> {
        let (userinfo, host) = authority.rsplit_once_str("@").unzip();
        let host = host.unwrap_or(authority);
        self.host = match host.rfind_byte(b'[') {
            None => self.read_named_host(host)?,
            Some(0) => read_bracketed_host(host)?,
            Some(_) => return Err("invalid IP-literal".into()),
        };
        self.userinfo = userinfo.map(normalise_userinfo).transpose()?;
        Ok(())
    }

    fn read_named_host(&self, host: &[u8]) -> Result<Vec<u8>, String> {
        // Go lets a URL list several hosts with their ports, as databases do, unless its scheme is HTTP's.
        let is_web = matches!(self.scheme.as_slice(), b"http" | b"https");
        let colon = if is_web { host.find_byte(b':') } else { host.rfind_byte(b':') };
        check_port(host.split_at(colon.unwrap_or(host.len())).1)?;
        UrlPart::Host.unescape(host)
    }

    /// Returns the host without its port and brackets.
    pub fn hostname(&self) -> &[u8] {
        let name = match self.host.rsplit_once_str(":") {
            Some((name, port)) if port.iter().all(u8::is_ascii_digit) => name,
            _ => &self.host,
        };
        name.strip_prefix(b"[").and_then(|name| name.strip_suffix(b"]")).unwrap_or(name)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = self.scheme.clone();
        if !text.is_empty() {
            text.push(b':');
        }
        if self.opaque.is_empty() {
            self.write_authority(&mut text);
            self.write_path(&mut text);
        } else {
            text.extend(&self.opaque);
        }
        for (mark, part) in [(b'?', &self.query), (b'#', &UrlPart::Fragment.escape(&self.fragment))] {
            if !part.is_empty() {
                text.push(mark);
                text.extend(part);
            }
        }
        text
    }

    fn write_authority(&self, text: &mut Vec<u8>) {
        if self.userinfo.is_some() || !self.host.is_empty() || !(self.scheme.is_empty() || self.path.is_empty()) {
            text.extend(b"//");
        }
        if let Some(userinfo) = &self.userinfo {
            text.extend(userinfo);
            text.push(b'@');
        }
        text.extend(UrlPart::Host.escape(&self.host));
    }

    fn write_path(&self, text: &mut Vec<u8>) {
        if !self.host.is_empty() && self.path.first().is_some_and(|&first| first != b'/') {
            text.push(b'/');
        } else if text.is_empty() && looks_like_scheme(&self.path) {
            text.extend(b"./");
        }
        text.extend(if self.path == b"*" { self.path.clone() } else { UrlPart::Path.escape(&self.path) });
    }
}

fn split_scheme(text: &[u8]) -> Result<(&[u8], &[u8]), String> {
    let in_scheme = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
    match text.split_once_str(":") {
        Some(([], _)) => Err("missing protocol scheme".into()),
        Some((scheme @ [first, ..], rest)) if first.is_ascii_alphabetic() && scheme.iter().all(in_scheme) => {
            Ok((scheme, rest))
        }
        _ => Ok((b"", text)),
    }
}

fn looks_like_scheme(path: &[u8]) -> bool {
    cut(path, b'/').0.contains(&b':')
}

fn read_bracketed_host(host: &[u8]) -> Result<Vec<u8>, String> {
    let (opened, port) = host.rsplit_once_str("]").ok_or("missing ']' in host")?;
    check_port(port)?;
    let (address, zone) = opened.split_at(opened.find("%25").unwrap_or(opened.len()));
    let zone = UrlPart::Zone.unescape(zone)?;
    let is_ipv6 = address.to_str().is_ok_and(|address| address.trim_start_matches('[').parse::<Ipv6Addr>().is_ok());
    if !is_ipv6 || zone == b"%" {
        return Err("invalid host: only an IPv6 address may stand in brackets".into());
    }
    Ok([address, &zone, b"]", port].concat())
}

fn check_port(after_host: &[u8]) -> Result<(), String> {
    match after_host {
        [] => Ok(()),
        [b':', digits @ ..] if digits.iter().all(u8::is_ascii_digit) => Ok(()),
        _ => Err("invalid port after host".into()),
    }
}

/// Decodes the name and the password, and escapes them again as Go would.
fn normalise_userinfo(userinfo: &[u8]) -> Result<Vec<u8>, String> {
    if !userinfo.iter().all(|&byte| UrlPart::User.allows(byte) || b":!'()*%@".contains(&byte)) {
        return Err("invalid userinfo".into());
    }
    let parts = userinfo.splitn_str(2, ":").map(|part| Ok(UrlPart::User.escape(&UrlPart::User.unescape(part)?)));
    Ok(parts.collect::<Result<Vec<_>, String>>()?.join(&b':'))
}

fn cut(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    text.split_once_str(&[separator]).unwrap_or((text, b""))
}
