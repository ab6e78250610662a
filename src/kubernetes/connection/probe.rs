//! Connects in stages, each with a short limit of its own, so that a failure says which one it was.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_ok;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Uri};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::client::{Body, ClientBuilder};
use kube::{Api, Client, Config};
use secrecy::ExposeSecret;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;
use tower::BoxError;
use tower::buffer::BufferLayer;
use tower::filter::AsyncFilterLayer;

use super::{Gateway, Server};
use crate::engine::retry;
use crate::error::causes;
use crate::net;

const DNS_LIMIT: Duration = Duration::from_secs(3);
const NO_ANSWER: &str = "got no answer from DNS";
const ANSWER_LIMIT: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Dns,
    /// Packets were dropped.
    TcpTimeout,
    TcpRefused,
    Tls,
    /// It is the right server, and it gave no usable answer.
    Answer,
    Authentication,
    Authorization,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub stage: Stage,
    pub detail: String,
    /// What the first hop's name resolved to: the proxy's if there is one, or else the endpoint's.
    pub addresses: Vec<IpAddr>,
    /// Its host and port, without credentials.
    pub proxy: Option<String>,
}

impl Failure {
    /// As against one that answered that there is no such name.
    pub fn resolver_was_silent(&self) -> bool {
        self.stage == Stage::Dns && self.detail.ends_with(NO_ANSWER)
    }
}

pub async fn connect(server: &Server, gateway: &Arc<dyn Gateway>, namespace: &str) -> Result<Client, Failure> {
    let mut failure = Failure { stage: Stage::Dns, detail: String::new(), addresses: Vec::new(), proxy: None };
    let stages = async {
        let url: Uri = server.url.parse().map_err(|_| (Stage::Dns, format!("`{}` is not an address", server.url)))?;
        let proxy = net::proxy_for(&url);
        let first_hop = host_and_port(proxy.as_ref().unwrap_or(&url));
        failure.proxy = proxy.as_ref().map(|_| first_hop.clone());
        let addresses = resolve(&first_hop).await?;
        failure.addresses = addresses.iter().map(SocketAddr::ip).collect();
        knock(&addresses).await?;
        let client =
            build(url, proxy, server, gateway.clone()).map_err(|error| (Stage::Tls, causes(error.as_ref())))?;
        ask(&client, namespace).await.map(|()| client)
    };
    let result = stages.await;
    result.map_err(|(stage, detail)| Failure { stage, detail, ..failure })
}

/// What the server's name resolves to here, if anything.
pub async fn addresses(server: &Server) -> Vec<IpAddr> {
    let Ok(url) = server.url.parse() else { return Vec::new() };
    resolve(&host_and_port(&url)).await.unwrap_or_default().iter().map(SocketAddr::ip).collect()
}

fn host_and_port(uri: &Uri) -> String {
    let default_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
    format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(default_port))
}

async fn resolve(host_and_port: &str) -> Result<Vec<SocketAddr>, (Stage, String)> {
    let why = match timeout(DNS_LIMIT, lookup_host(host_and_port)).await.map(|found| found.map(Vec::from_iter)) {
        Ok(Ok(addresses)) if !addresses.is_empty() => return Ok(addresses),
        Ok(_) => "does not resolve",
        Err(_) => NO_ANSWER,
    };
    Err((Stage::Dns, format!("{} {why}", host_and_port.rsplit_once(':').map_or(host_and_port, |(host, _)| host))))
}

async fn knock(addresses: &[SocketAddr]) -> Result<(), (Stage, String)> {
    let any = select_ok(addresses.iter().map(|address| Box::pin(TcpStream::connect(*address))));
    let shown = itertools::Itertools::join(&mut itertools::sorted(addresses), ", ");
    match timeout(net::CONNECT_LIMIT, any).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused => {
            Err((Stage::TcpRefused, format!("{shown} refused the connection")))
        }
        Ok(Err(error)) => Err((Stage::TcpTimeout, format!("{shown}: {error}"))),
        Err(_) => Err((Stage::TcpTimeout, format!("connecting to {shown} timed out"))),
    }
}

fn build(url: Uri, proxy_url: Option<Uri>, server: &Server, gateway: Arc<dyn Gateway>) -> Result<Client, BoxError> {
    // The extra roots are for a proxy that opens TLS. Without one, only the cluster's own CA is trusted.
    let extra_roots = if proxy_url.is_some() { net::extra_roots()? } else { Vec::new() };
    let roots = net::certificates_in(&server.authority).into_iter().chain(extra_roots);
    let mut config = Config::new(url);
    config.root_cert = Some(roots.map(|root| root.to_vec()).collect());
    config.proxy_url = proxy_url;
    config.connect_timeout = Some(net::CONNECT_LIMIT * 3);
    config.default_retry = false;
    config.headers.push((http::header::USER_AGENT, HeaderValue::from_static(net::USER_AGENT)));
    let authorize = AsyncFilterLayer::new(move |mut request: Request<Body>| {
        let gateway = gateway.clone();
        async move {
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", gateway.token().await?.expose_secret()))?;
            bearer.set_sensitive(true);
            request.headers_mut().insert(AUTHORIZATION, bearer);
            Ok::<_, BoxError>(request)
        }
    });
    Ok(ClientBuilder::try_from(config)?.with_layer(&BufferLayer::new(1024)).with_layer(&authorize).build())
}

/// One request covers the last three stages.
async fn ask(client: &Client, namespace: &str) -> Result<(), (Stage, String)> {
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let one = ListParams::default().limit(1);
    let overloaded =
        |error: &kube::Error| matches!(error, kube::Error::Api(status) if status.code == 429 || status.code >= 500);
    match timeout(ANSWER_LIMIT, retry(ANSWER_LIMIT / 2, overloaded, || config_maps.list_metadata(&one))).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(kube::Error::Api(status))) => Err(match status.code {
            401 => (Stage::Authentication, "the cluster does not accept this identity (401)".into()),
            403 => (Stage::Authorization, status.message),
            code => (Stage::Answer, format!("the API server answered {code}: {}", status.message)),
        }),
        Ok(Err(error)) => {
            let detail = causes(&error);
            let tls =
                ["certificate", "corrupt message", "handshake", "fatal alert"].iter().any(|word| detail.contains(word));
            Err((if tls { Stage::Tls } else { Stage::Answer }, detail))
        }
        Err(_) => Err((Stage::Answer, "the connection was accepted, and then nothing came".into())),
    }
}
