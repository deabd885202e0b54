//! Comparing hosts.

const LABELS: [&str; 3] = ["external network", "package registries", "git remotes"];

/// Whether the target stands for an unknown destination. A label matches only itself.
pub(super) fn is_label(target: &str) -> bool {
    LABELS.contains(&target.trim()) || target.trim().starts_with("command: ")
}

/// A host in lower case, with an optional port. In a rule, the name may be `*` or start with `*.`.
#[derive(Debug, PartialEq)]
pub(super) struct Host {
    name: String,
    port: Option<u16>,
}

impl Host {
    /// Reads what a call wants to reach. A path, user info or a wildcard makes it no host.
    pub(super) fn of_target(target: &str) -> Option<Self> {
        Self::of_rule(target).filter(|host| !host.name.starts_with('*'))
    }

    /// Finds the host in a whole URL, so that a path does not hide it from a deny rule.
    pub(super) fn within(url: &str) -> Option<Self> {
        let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
        Self::of_target(rest.split(['/', '\\', '?', '#']).next()?.rsplit('@').next()?)
    }

    pub(super) fn of_rule(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let text = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or(&text);
        let text = text.strip_suffix('/').unwrap_or(text);
        let (name, port) = match text.rsplit_once(':') {
            Some((name, port)) if port.bytes().all(|b| b.is_ascii_digit()) => {
                (name, Some(port.parse().ok()?))
            }
            _ => (text, None),
        };
        let name = name.strip_suffix('.').unwrap_or(name);
        is_name(name).then(|| Self { name: name.into(), port })
    }

    pub(super) fn allows(&self, target: &Self) -> bool {
        self.names(target) && (self.port.is_none() || self.port == target.port)
    }

    /// Like [`allows`](Self::allows), but a target without a port may be on either of the web's.
    pub(super) fn denies(&self, target: &Self) -> bool {
        self.allows(target)
            || self.names(target) && target.port.is_none() && matches!(self.port, Some(80 | 443))
    }

    fn names(&self, target: &Self) -> bool {
        match self.name.strip_prefix("*.") {
            Some(domain) => {
                target.name.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
            }
            None => self.name == "*" || self.name == target.name,
        }
    }
}

fn is_name(name: &str) -> bool {
    let is_dns_label =
        |it: &str| !it.is_empty() && it.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => name == "*" || name.strip_prefix("*.").unwrap_or(name).split('.').all(is_dns_label),
    }
}

/// A rule's domain in its one form, or `None` if it is neither a host pattern nor a label.
pub(super) fn normalize_rule(domain: &str) -> Option<String> {
    if is_label(domain) {
        return Some(domain.trim().into());
    }
    let Host { name, port } = Host::of_rule(domain)?;
    Some(port.map_or_else(|| name.clone(), |port| format!("{name}:{port}")))
}
