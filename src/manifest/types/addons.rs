//! The `addons` section.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::{self, Deserializer, Visitor};

use super::{Object, Permissions, Via, boolean};

/// The add-ons that the loader turns on for a cluster that is not `existing`, unless the manifest names them.
pub const DEFAULT_ADDONS: [&str; 3] = ["vpc-cni", "kube-proxy", "coredns"];

#[derive(Clone, Debug, PartialEq)]
pub enum Addon {
    Off,
    On(Box<AddonSettings>),
}

impl Addon {
    /// `None` when it is off.
    pub fn settings(&self) -> Option<&AddonSettings> {
        match self {
            Self::Off => None,
            Self::On(settings) => Some(settings),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct AddonSettings {
    /// Such as v1.51.0-eksbuild.1. Default: EKS's default for the Kubernetes version, then kept.
    pub version: Option<String>,
    /// Configuration values, which are checked against the add-on's schema.
    pub values: Object,
    /// How the add-on's pods get their role, if it has one.
    pub via: Via,
    #[serde(rename = "..")]
    #[schemars(flatten)]
    pub permissions: Permissions,
}

impl JsonSchema for Addon {
    fn schema_name() -> Cow<'static, str> {
        "Addon".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "boolean"}, generator.subschema_for::<AddonSettings>()]})
    }
}

impl<'de> Deserialize<'de> for Addon {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> Visitor<'de> for Forms {
            type Value = Addon;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("`true`, `false` or a map of settings, such as `{version: v1.51.0-eksbuild.1}`")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<Addon, E> {
                Ok(if on { Addon::On(Box::default()) } else { Addon::Off })
            }

            fn visit_unit<E: de::Error>(self) -> Result<Addon, E> {
                self.visit_bool(true)
            }

            fn visit_str<E: de::Error>(self, word: &str) -> Result<Addon, E> {
                let on = boolean(word).ok_or_else(|| E::invalid_type(de::Unexpected::Str(word), &self))?;
                self.visit_bool(on)
            }

            fn visit_newtype_struct<D: Deserializer<'de>>(self, settings: D) -> Result<Addon, D::Error> {
                Box::deserialize(settings).map(Addon::On)
            }
        }
        deserializer.deserialize_newtype_struct("Addon", Forms)
    }
}
