//! The `windows` section.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Issuer;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Windows {
    /// `control-plane` is how EKS does it today. `webhook` runs the retired VPC admission webhook and VPC resource
    /// controller in the cluster.
    pub mode: WindowsMode,
    /// In `webhook` mode, the tag of both images.
    pub version: String,
    /// In `webhook` mode, who signs the webhook's certificate.
    pub issuer: Issuer,
}

impl Default for Windows {
    fn default() -> Self {
        Self { mode: WindowsMode::ControlPlane, version: "v0.2.7".to_owned(), issuer: Issuer::Eks }
    }
}

words! {
    WindowsMode {
        ControlPlane = "control-plane",
        Webhook = "webhook",
    }
}
