//! An admission webhook on a Service's address, which the real API server calls.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::support::Sandbox;

const WARNING: &str = "the webhook saw this pod";

/// A certificate and its key, in PEM.
#[derive(Clone, PartialEq)]
pub struct KeyPair {
    pub certificate: String,
    pub key: String,
}

impl KeyPair {
    /// `secret` is as `kubectl get secret` takes it.
    pub fn read(sandbox: &Sandbox, secret: &str) -> Option<Self> {
        let data = &sandbox.run(&format!("kubectl get secret {secret} -o json")).json()["data"];
        let field = |names: [&str; 2]| {
            let encoded = names.iter().find_map(|name| data[name].as_str())?;
            String::from_utf8(STANDARD.decode(encoded).unwrap()).ok()
        };
        Some(Self { certificate: field(["tls.crt", "cert.pem"])?, key: field(["tls.key", "key.pem"])? })
    }
}

pub struct Webhook {
    config: Arc<Mutex<Option<Arc<ServerConfig>>>>,
}

impl Webhook {
    /// Listens on the Service's address. Port 443 would need root, so the Service and the first webhook of the
    /// configuration are given a free port.
    pub fn start(sandbox: &Sandbox, service: &str, configuration: &str) -> Self {
        let address = sandbox.sh(&format!("kubectl get service {service} -o jsonpath='{{.spec.clusterIP}}'"));
        assert!(address.starts_with("127."), "{address}");
        let listener = TcpListener::bind((address, 0)).unwrap();
        let port = listener.local_addr().unwrap().port();
        let ports = json!([
            {"op": "add", "path": "/spec/ports/0/name", "value": "https"},
            {"op": "add", "path": "/spec/ports/-", "value": {"name": "test", "port": port}},
        ]);
        sandbox.sh(&format!("kubectl patch service {service} --type json -p '{ports}'"));
        let port = json!([{"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": port}]);
        sandbox.sh(&format!("kubectl patch {configuration} --type json -p '{port}'"));

        let config = Arc::new(Mutex::new(None));
        let shared = Arc::clone(&config);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let config = shared.lock().unwrap().clone();
                // A handshake that the API server breaks off is what some tests look for.
                config.and_then(|config| answer(stream, config));
            }
        });
        Self { config }
    }

    /// Creates a pod, and says whether the API server, shown this certificate, asked the webhook about it.
    pub fn is_called_with(&self, sandbox: &Sandbox, pair: &KeyPair) -> bool {
        let chain = CertificateDer::pem_slice_iter(pair.certificate.as_bytes()).flatten().collect();
        let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        *self.config.lock().unwrap() = Some(Arc::new(config));
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "probe-", "namespace": "default"},
            "spec": {"schedulerName": "none", "containers": [{"name": "probe", "image": "probe"}]},
        });
        sandbox.command("kubectl create -f -").stdin(pod.to_string()).run().text().contains(WARNING)
    }
}

/// One request a connection, so that each needs a handshake of its own.
fn answer(stream: TcpStream, config: Arc<ServerConfig>) -> Option<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(config).ok()?, stream));
    let head: Vec<_> = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok())?;
    let mut body = vec![0; length];
    stream.read_exact(&mut body).ok()?;
    let review: Value = serde_json::from_slice(&body).ok()?;
    let response = json!({"uid": review["request"]["uid"], "allowed": true, "warnings": [WARNING]});
    let body = json!({"apiVersion": review["apiVersion"], "kind": "AdmissionReview", "response": response}).to_string();
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nConnection: close";
    write!(stream.get_mut(), "{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).ok()?;
    stream.get_mut().flush().ok()
}

/// Has `openssl` check a certificate against the `caBundle` of the configuration's first webhook.
pub fn verify(sandbox: &Sandbox, pair: &KeyPair, configuration: &str, host: &str) {
    sandbox.write("served.pem", &pair.certificate);
    sandbox.sh(&format!(
        "kubectl get {configuration} -o jsonpath='{{.webhooks[0].clientConfig.caBundle}}' | base64 -d > bundle.pem"
    ));
    sandbox.sh(&format!(
        "openssl verify -x509_strict -purpose sslserver -CAfile bundle.pem -verify_hostname {host} served.pem"
    ));
}
