//! Values that are written as text and have a syntax of their own.

use std::fmt;
use std::str::FromStr;

use crate::error::Problem;

/// A boolean in any of the spellings that kubectl accepts.
pub(in crate::manifest) fn boolean(word: &str) -> Option<bool> {
    match word {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// Digits only: `str::parse` would also take a sign.
fn digits(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok()).flatten()
}

/// A Kubernetes minor version, `1.<minor>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub minor: u32,
}

textual!(Version, {"type": ["string", "number"]});

impl Version {
    pub const fn new(minor: u32) -> Self {
        Self { minor }
    }

    #[must_use]
    pub const fn next(self) -> Self {
        Self::new(self.minor.saturating_add(1))
    }
}

impl FromStr for Version {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        text.strip_prefix("1.").and_then(digits).map(Self::new).ok_or_else(|| {
            Problem::new(format!("`{text}` is not a Kubernetes version"))
                .help("write the major and minor version only, such as \"1.34\"")
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

/// A length of time from a second to a day, such as `90s`, `15m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(pub std::time::Duration);

textual!(Duration, {"type": "string"});

impl Duration {
    const UNITS: [(char, u64); 3] = [('h', 3600), ('m', 60), ('s', 1)];

    pub const fn minutes(minutes: u64) -> Self {
        Self(std::time::Duration::from_secs(minutes * 60))
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        duration.0
    }
}

impl FromStr for Duration {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (mut rest, mut seconds) = (text, 0);
        for (unit, length) in Self::UNITS {
            if let Some((count, after)) = rest.split_once(unit)
                && let Some(count) = digits(count)
            {
                seconds += u64::from(count) * length;
                rest = after;
            }
        }
        if rest.is_empty() && (1..=24 * 3600).contains(&seconds) {
            return Ok(Self(std::time::Duration::from_secs(seconds)));
        }
        Err(Problem::new(format!("`{text}` is not a length of time from 1s to 24h"))
            .help("write whole numbers with units, such as 90s, 15m or 1h30m"))
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut seconds = self.0.as_secs();
        if seconds == 0 {
            return f.write_str("0s");
        }
        for (unit, length) in Self::UNITS {
            if seconds >= length {
                write!(f, "{}{unit}", seconds / length)?;
                seconds %= length;
            }
        }
        Ok(())
    }
}

/// A node taint, written as kubectl takes it: `key=value:Effect` or `key:Effect`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: String,
    /// Empty when there is none.
    pub value: String,
    pub effect: TaintEffect,
}

textual!(Taint, {"type": "string"});

words! {
    TaintEffect {
        NoSchedule = "NoSchedule",
        PreferNoSchedule = "PreferNoSchedule",
        NoExecute = "NoExecute",
    }
}

impl FromStr for Taint {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parsed = text.rsplit_once(':').and_then(|(pair, effect)| {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            Some(Self { key: key.to_owned(), value: value.to_owned(), effect: TaintEffect::from_word(effect)? })
        });
        parsed.ok_or_else(|| {
            Problem::new(format!("`{text}` is not a taint"))
                .help("write KEY=VALUE:EFFECT or KEY:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// How many nodes of a group may be out of service at once: 1 to 100, or 1% to 100%.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum MaxUnavailable {
    Nodes(u32),
    Percent(u32),
}

textual!(MaxUnavailable, {"type": ["integer", "string"]});

impl MaxUnavailable {
    /// The number of nodes in a group of this size: at least one, so that a replacement always moves.
    pub fn of(self, size: u32) -> u32 {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => (size.saturating_mul(percent) / 100).max(1),
        }
    }
}

impl FromStr for MaxUnavailable {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let number = |text| digits(text).filter(|number| (1..=100).contains(number));
        let parsed = match text.strip_suffix('%') {
            Some(percent) => number(percent).map(Self::Percent),
            None => number(text).map(Self::Nodes),
        };
        parsed.ok_or_else(|| {
            Problem::new(format!("`{text}` is not a number of nodes or a percentage"))
                .help("write a number from 1 to 100, or a percentage such as \"25%\"")
        })
    }
}

impl fmt::Display for MaxUnavailable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{nodes}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

/// A pinned node image.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Image {
    /// A release of the EKS image, such as `1.34.2-20261201`.
    Release(String),
    /// An id, `ami-…`.
    Ami(String),
}

textual!(Image, {"type": "string"});

impl FromStr for Image {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let plain = text.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        if plain && text.starts_with("ami-") {
            Ok(Self::Ami(text.to_owned()))
        } else if plain && text.starts_with(|c: char| c.is_ascii_digit()) {
            Ok(Self::Release(text.to_owned()))
        } else {
            Err(Problem::new(format!("`{text}` is not a release version or an AMI id"))
                .help("write a release such as 1.34.2-20261201, or an id such as ami-0123456789abcdef0"))
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Release(text) | Self::Ami(text)) = self;
        f.write_str(text)
    }
}

/// A version of a launch template, displayed as EC2 takes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TemplateVersion {
    #[default]
    Default,
    Latest,
    Number(u32),
}

textual!(TemplateVersion, {"type": ["integer", "string"]});

impl FromStr for TemplateVersion {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        match (text, digits(text)) {
            ("$Default", _) => Ok(Self::Default),
            ("$Latest", _) => Ok(Self::Latest),
            (_, Some(number @ 1..)) => Ok(Self::Number(number)),
            _ => Err(Problem::new(format!("`{text}` is not a version of a launch template"))
                .help("write a number from 1, $Latest or $Default")),
        }
    }
}

impl fmt::Display for TemplateVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("$Default"),
            Self::Latest => f.write_str("$Latest"),
            Self::Number(number) => write!(f, "{number}"),
        }
    }
}

/// `namespace/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamespacedName {
    pub namespace: String,
    pub name: String,
}

textual!(NamespacedName, {"type": "string"});

impl FromStr for NamespacedName {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let (namespace, name) = text.split_once('/').ok_or_else(|| {
            Problem::new(format!("`{text}` names no namespace")).help(format!("write NAMESPACE/{text}"))
        })?;
        Ok(Self { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

impl fmt::Display for NamespacedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Something that runs pods and can be restarted: `Deployment/name`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
}

textual!(Workload, {"type": "string"});

words! {
    WorkloadKind {
        Deployment = "Deployment",
        DaemonSet = "DaemonSet",
        StatefulSet = "StatefulSet",
    }
}

impl FromStr for Workload {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let parsed = text
            .split_once('/')
            .and_then(|(kind, name)| Some(Self { kind: WorkloadKind::from_word(kind)?, name: name.to_owned() }));
        parsed.ok_or_else(|| {
            Problem::new(format!("`{text}` is not a workload"))
                .help("write Deployment/NAME, DaemonSet/NAME or StatefulSet/NAME")
        })
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}
