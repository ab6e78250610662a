//! Has EKS sign a certificate, through a CertificateSigningRequest that we approve ourselves.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::pki::{self, Pair, Public};
use super::store::{MANAGER, decode, short_hash};
use crate::engine::{Check, Run};
use crate::error::{Error, Result};
use crate::kubernetes::{Api, Request, items, text};
use crate::model::certificate::Subject;

const REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SIGNER: &str = "beta.eks.amazonaws.com/app-serving";
const SIGNING_LIMIT: Duration = Duration::from_secs(120);

/// `cluster` is the cluster's CA, which is the signer's.
pub async fn issue(api: &Api, subject: &Subject, cluster: &str, run: &Run<'_>) -> Result<Pair> {
    // EKS ignores a request whose name starts with `csr-`.
    let name = format!("eks-deploy-{}", short_hash(subject));
    let path = format!("{REQUESTS}/{name}");
    // One that a killed run left is for a key that no one has any more.
    delete(api, &path).await?;

    let (key, request) = pki::request(subject)?;
    let usages = ["digital signature", "key encipherment", "server auth"];
    let request = json!({
        "apiVersion": "certificates.k8s.io/v1",
        "kind": "CertificateSigningRequest",
        "metadata": {"name": name},
        "spec": {"signerName": SIGNER, "request": STANDARD.encode(request), "usages": usages},
    });
    api.send(Request::apply(&path, MANAGER, &request)).await?;
    let message = format!("for the Secret {}", subject.name());
    let approved = json!({"type": "Approved", "status": "True", "reason": "EksDeploy", "message": message});
    api.send(Request::merge(&format!("{path}/approval"), &json!({"status": {"conditions": [approved]}}))).await?;

    let certificate = run.wait(SIGNING_LIMIT, async || {
        let status = api.send(Request::get(&path)).await?["status"].take();
        if let Some(refusal) =
            items(&status["conditions"]).iter().find(|it| it["type"] == "Failed" || it["type"] == "Denied")
        {
            return Err(Error::new(format!("{SIGNER} did not sign the certificate: {}", text(&refusal["message"]))));
        }
        let certificate = decode(&status["certificate"]);
        Ok(if certificate.is_empty() {
            Check::Waiting(format!("{SIGNER} has not signed it"))
        } else {
            Check::Done(certificate)
        })
    });
    let certificate = certificate.await.map_err(|error| error.help("apply again, or use `issuer: self-signed`"))?;
    delete(api, &path).await?;
    Ok(Pair { public: Public { certificate, trust: cluster.to_owned() }, key })
}

async fn delete(api: &Api, path: &str) -> Result<()> {
    if api.get(path).await?.is_none() {
        return Ok(());
    }
    match api.send(Request::delete(path, &json!({}))).await {
        Err(fault) if !fault.is_not_found() => Err(fault.into()),
        _ => Ok(()),
    }
}
