//! The network settings that every client shares: proxies, and certificate authorities beyond the system's.

use std::net::IpAddr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::error::{Doing, Error, Result};

pub const CONNECT_LIMIT: Duration = Duration::from_secs(4);
pub const USER_AGENT: &str = concat!("eks-deploy/", env!("CARGO_PKG_VERSION"));

/// Each names a PEM file. GitLab's runner sets the second for a server with a CA of its own.
const BUNDLE_VARIABLES: [&str; 2] = ["AWS_CA_BUNDLE", "CI_SERVER_TLS_CA_FILE"];

/// A variable's value. CI systems pass what is not set as empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The certificates that the environment asks us to trust.
pub fn extra_roots() -> Result<Vec<CertificateDer<'static>>> {
    let mut roots = Vec::new();
    for (name, path) in BUNDLE_VARIABLES.iter().filter_map(|name| Some((name, variable(name)?))) {
        let fix = format!("point {name} at a PEM file of CA certificates, or unset it");
        let pem = std::fs::read(&path).cannot(format!("read {path}")).map_err(|error| error.help(&fix))?;
        let usable = certificates_in(&pem);
        if usable.is_empty() {
            return Err(Error::new(format!("{path} holds no certificate")).help(fix));
        }
        roots.extend(usable);
    }
    Ok(roots)
}

/// Those that can serve as a trust anchor.
pub fn certificates_in(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let usable = |certificate: &CertificateDer| rustls::RootCertStore::empty().add(certificate.clone()).is_ok();
    CertificateDer::pem_slice_iter(pem).flatten().filter(usable).collect()
}

pub fn to_pem(certificate: &[u8]) -> String {
    let base64 = STANDARD.encode(certificate);
    let lines = itertools::join(base64.as_bytes().chunks(64).map(String::from_utf8_lossy), "\n");
    format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n")
}

/// An HTTP client with limits, the proxy variables and the extra roots.
pub fn http_client() -> Result<reqwest::ClientBuilder> {
    let roots = extra_roots()?.iter().map(|root| reqwest::Certificate::from_der(root)).collect::<Result<Vec<_>, _>>();
    Ok(reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_LIMIT)
        .read_timeout(Duration::from_secs(60))
        .tls_certs_merge(roots.cannot("use the CA bundle")?))
}

/// Whether packets to it leave all private networks.
pub fn is_public(address: &IpAddr) -> bool {
    let private = ["10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16"];
    address.is_ipv4() && !private.iter().flat_map(|range| range.parse::<IpNet>()).any(|range| range.contains(address))
}

/// The proxy that `HTTPS_PROXY` and `NO_PROXY` choose for an HTTPS address, with any credentials in it.
pub fn proxy_for(address: &http::Uri) -> Option<http::Uri> {
    let matched = Matcher::from_env().intercept(address)?;
    // The matcher strips the credentials, which a client that takes only an address needs.
    let written = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].into_iter().find_map(variable);
    let whole = written.map(|written| if written.contains("://") { written } else { format!("http://{written}") });
    Some(whole.and_then(|whole| whole.parse().ok()).unwrap_or_else(|| matched.uri().clone()))
}

/// The fix, if this text of an error says that a proxy answered 407.
pub fn proxy_login_help(error: &str) -> Option<&'static str> {
    let help = "give the proxy's credentials in HTTPS_PROXY, percent-encoded: http://USER:PASSWORD@HOST:PORT";
    error.contains("proxy authorization required").then_some(help)
}
