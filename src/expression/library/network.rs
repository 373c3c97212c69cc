//! URLs, IP addresses and CIDR ranges, as Go's standard library reads them.

use std::{collections::HashMap, net::IpAddr};

use cel::Value;
use ipnet::IpNet;

use super::{
    Added, Answer,
    Arg::{self, Own, Text},
    Library, gives,
};

pub const LIBRARY: Library = Library {
    functions: &["url", "isURL", "ip", "isIP", "ip.isCanonical", "cidr", "isCIDR", "string"],
    methods: &[
        "getScheme",
        "getHost",
        "getHostname",
        "getPort",
        "getEscapedPath",
        "getQuery",
        "family",
        "isUnspecified",
        "isLoopback",
        "isLinkLocalMulticast",
        "isLinkLocalUnicast",
        "isGlobalUnicast",
        "containsIP",
        "containsCIDR",
        "ip",
        "masked",
        "prefixLength",
    ],
    call,
};

/// The parts of an absolute URL or path, as written. A browser's parser would drop default ports and add slashes.
#[derive(Debug, PartialEq, Eq)]
pub struct Url {
    scheme: String,
    host: String,
    path: String,
    query: String,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let whole = text.split('#').next()?;
        let (whole, query) = whole.split_once('?').unwrap_or((whole, ""));
        let is_scheme = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphabetic())
                && word.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it))
        };
        let (scheme, rest) = whole.split_once(':').filter(|(word, _)| is_scheme(word)).unwrap_or(("", whole));
        let (authority, path) = match rest.strip_prefix("//") {
            Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
            None if rest.starts_with('/') => ("", rest),
            None => (!scheme.is_empty()).then_some(("", ""))?,
        };
        let host = authority.rsplit('@').next()?.to_owned();
        let url = Self { scheme: scheme.to_lowercase(), host, path: path.into(), query: query.into() };
        let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let is_valid = !text.contains(|it: char| it.is_ascii_control())
            && !url.host.contains([' ', '\\', '^', '`', '{', '|', '}'])
            && url.name_and_port().1.bytes().all(|digit| digit.is_ascii_digit())
            && path.split('%').skip(1).all(is_escape);
        is_valid.then_some(url)
    }

    fn name_and_port(&self) -> (&str, &str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((&self.host, ""));
        (name.trim_matches(['[', ']']), port)
    }

    fn part(&self, method: &str) -> Answer {
        let escaped = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~!$&'()*+,;=:@[]/%".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        match method {
            "getScheme" => gives(self.scheme.as_str()),
            "getHost" => gives(self.host.as_str()),
            "getHostname" => gives(self.name_and_port().0),
            "getPort" => gives(self.name_and_port().1),
            "getEscapedPath" => gives(String::from_iter(self.path.bytes().map(escaped))),
            "getQuery" => {
                let mut query = HashMap::<String, Vec<String>>::new();
                let pairs = form_urlencoded::parse(self.query.as_bytes()).into_owned();
                pairs.for_each(|(key, value)| query.entry(key).or_default().push(value));
                gives(query)
            }
            _ => None,
        }
    }
}

/// Kubernetes refuses an IPv4 address that is written as IPv6.
fn address(arg: Arg) -> Result<IpAddr, String> {
    match arg {
        Own(Added::Ip(address)) => Ok(*address),
        Text(text) => {
            let parsed = text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address);
            parsed.ok_or_else(|| format!("IP Address {text:?} parse error during conversion from string"))
        }
        _ => Err("no such overload".into()),
    }
}

fn range(arg: Arg) -> Result<IpNet, String> {
    let parse = |text: &str| {
        let (first, length) = text.split_once('/')?;
        let bits = length.parse().ok().filter(|bits: &u8| bits.to_string() == length)?;
        IpNet::new(address(Text(first)).ok()?, bits).ok()
    };
    match arg {
        Own(Added::Cidr(range)) => Ok(*range),
        Text(text) => parse(text).ok_or("network address parse error during conversion from string".into()),
        _ => Err("no such overload".into()),
    }
}

fn property(address: IpAddr, method: &str) -> Answer {
    let (is_link_unicast, is_link_multicast, is_broadcast) = match address {
        IpAddr::V4(it) => (it.is_link_local(), it.octets()[..3] == [224, 0, 0], it.is_broadcast()),
        IpAddr::V6(it) => (it.is_unicast_link_local(), it.segments()[0] & 0xff0f == 0xff02, false),
    };
    let is_special = address.is_unspecified() || address.is_loopback() || address.is_multicast() || is_broadcast;
    match method {
        "family" => gives(if address.is_ipv4() { 4 } else { 6 }),
        "isUnspecified" => gives(address.is_unspecified()),
        "isLoopback" => gives(address.is_loopback()),
        "isLinkLocalUnicast" => gives(is_link_unicast),
        "isLinkLocalMulticast" => gives(is_link_multicast),
        "isGlobalUnicast" => gives(!is_special && !is_link_unicast),
        "string" => gives(address.to_string()),
        _ => None,
    }
}

fn call(name: &str, args: &[Arg]) -> Answer {
    match (name, args) {
        ("url", [Text(text)]) => Some(Url::parse(text).map(|url| Added::Url(url).into()).ok_or_else(|| {
            format!("URL parse error during conversion from string: parse {text:?}: invalid URI for request")
        })),
        ("isURL", [Text(text)]) => gives(Url::parse(text).is_some()),
        (_, [Own(Added::Url(url))]) => url.part(name),
        ("ip", &[text @ Text(_)]) => Some(address(text).map(|address| Added::Ip(address).into())),
        ("isIP", &[text @ Text(_)]) => gives(address(text).is_ok()),
        ("ip.isCanonical", &[Text(text)]) => Some(address(Text(text)).map(|it| (it.to_string() == text).into())),
        (_, [Own(Added::Ip(address))]) => property(*address, name),
        ("cidr", &[text @ Text(_)]) => Some(range(text).map(|range| Added::Cidr(range).into())),
        ("isCIDR", &[text @ Text(_)]) => gives(range(text).is_ok()),
        ("containsIP", &[Own(Added::Cidr(own)), other]) => Some(address(other).map(|it| own.contains(&it).into())),
        ("containsCIDR", &[Own(Added::Cidr(own)), other]) => Some(range(other).map(|it| own.contains(&it).into())),
        ("ip", [Own(Added::Cidr(own))]) => gives(Added::Ip(own.addr())),
        ("masked", [Own(Added::Cidr(own))]) => gives(Added::Cidr(own.trunc())),
        ("prefixLength", [Own(Added::Cidr(own))]) => gives(Value::Int(own.prefix_len().into())),
        ("string", [Own(Added::Cidr(own))]) => gives(own.to_string()),
        _ => None,
    }
}
