//! The `certificate:` entry, planned by a role that cannot read Secrets.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa};
use serde_json::json;
use time::{Duration, OffsetDateTime};

use super::server::{KeyPair, Webhook, verify};
use crate::support::{Sandbox, eventually, step};

const FILE: &str = "policy.yaml";
const SECRET: &str = "policy-tls -n policy";
const CONFIGURATION: &str = "validatingwebhookconfiguration/policy";
const HOST: &str = "policy.policy.svc";
const CERTIFICATE: &str = "kubernetes/tls/Secret/policy/policy-tls";
const BUNDLE: &str = "kubernetes/tls/caBundle/policy";
const CLUSTER: &str = "\
version: 1
name: policy
aws:
  roles: {plan: 'arn:aws:iam::123456789012:role/plan', apply: 'arn:aws:iam::123456789012:role/deploy'}
cluster: {version: '1.34', vpc: main}
nodeGroups: {general: {size: {min: 1}}}
";
const ENTRIES: &str = "\
kubernetes:
  - name: tls
    namespace: policy
    certificate: {service: policy, secret: policy-tls, issuer: self-signed, webhooks: [policy], restart: [Deployment/policy]}
  - name: policy
    namespace: policy
    objects:
      - {apiVersion: v1, kind: Service, metadata: {name: policy}, spec: {ports: [{port: 443}]}}
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: policy}
        spec:
          selector: {matchLabels: {app: policy}}
          template:
            metadata: {labels: {app: policy}}
            spec:
              containers: [{name: policy, image: policy, volumeMounts: [{name: tls, mountPath: /tls}]}]
              volumes: [{name: tls, secret: {secretName: policy-tls}}]
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        metadata: {name: policy}
        webhooks:
          - name: pods.example.com
            clientConfig: {service: {name: policy, namespace: policy}}
            namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: default}}
            rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]
            sideEffects: None
            admissionReviewVersions: [v1]
";
const SECOND_WEBHOOK: &str = "          - {name: more.example.com, clientConfig: {service: {name: policy, namespace: policy}}, \
                              sideEffects: None, admissionReviewVersions: [v1]}\n";

struct Scene<'a> {
    sandbox: &'a Sandbox,
    webhook: Webhook,
}

impl Scene<'_> {
    fn pair(&self) -> KeyPair {
        KeyPair::read(self.sandbox, SECRET).expect("the Secret is there")
    }

    fn generation(&self) -> i64 {
        self.sandbox.kubectl("get deployment policy -n policy")["metadata"]["generation"].as_i64().unwrap()
    }

    /// The Secret's certificate is sound and trusted, and there is nothing more to do.
    fn is_in_order(&self) -> KeyPair {
        let pair = self.pair();
        verify(self.sandbox, &pair, CONFIGURATION, HOST);
        eventually("the API server calls the webhook", || self.webhook.is_called_with(self.sandbox, &pair));
        self.sandbox.assert_no_changes(FILE);
        pair
    }

    /// Runs a command that replaces `old`. Throughout, pods may serve `old` or whatever the Secret holds.
    fn renews_without_a_gap(&self, command: &str, old: &KeyPair) -> KeyPair {
        let (sandbox, generation) = (self.sandbox, self.generation());
        eventually("the old certificate is trusted", || self.webhook.is_called_with(sandbox, old));
        let mut running = sandbox.spawn(&format!("eks-deploy {command} -f {FILE}"));
        loop {
            let was_running = running.is_running();
            assert!(self.webhook.is_called_with(sandbox, old), "the old certificate");
            assert!(
                KeyPair::read(sandbox, SECRET).is_none_or(|new| self.webhook.is_called_with(sandbox, &new)),
                "the new"
            );
            if !was_running {
                break;
            }
        }
        let new = self.is_in_order();
        running.wait().succeeds().never_says(new.key.lines().nth(1).unwrap());
        assert!(new != *old);
        assert_eq!(self.generation(), generation + 1, "it restarts once");
        new
    }

    /// Puts a certificate of 90 days in place, as if it had been issued `age` days ago.
    fn plant(&self, age: i64) -> KeyPair {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(DnType::CommonName, "earlier");
        let authority = CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap()).unwrap();
        let (mut leaf, key) = (CertificateParams::new([HOST.to_owned()]).unwrap(), rcgen::KeyPair::generate().unwrap());
        leaf.not_before = OffsetDateTime::now_utc() - Duration::days(age);
        leaf.not_after = leaf.not_before + Duration::days(90);
        let pair = KeyPair { certificate: leaf.signed_by(&key, &authority).unwrap().pem(), key: key.serialize_pem() };
        let data = json!({"stringData": {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": authority.pem()}});
        self.sandbox.command(&format!("kubectl patch secret {SECRET} -p")).arg(data.to_string()).run().succeeds();
        self.set_bundle(&authority.pem());
        pair
    }

    fn set_bundle(&self, pem: &str) {
        let patch = json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": STANDARD.encode(pem)}]);
        self.sandbox.sh(&format!("kubectl patch {CONFIGURATION} --type json -p '{patch}'"));
    }

    fn delete_secret(&self) {
        self.sandbox.sh(&format!("kubectl delete secret {SECRET}"));
        eventually("the plan sees that the Secret is gone", || !self.sandbox.plan(FILE).changes().is_empty());
    }
}

#[test]
fn a_certificate_is_issued_trusted_and_renewed() {
    let sandbox = Sandbox::start();
    sandbox.write(FILE, format!("{CLUSTER}{ENTRIES}"));
    step("one apply makes the cluster, the certificate, its webhook and the bundle");
    sandbox.plan(FILE).assert_has(CERTIFICATE, "create").assert_has(BUNDLE, "create");
    sandbox.apply(FILE);
    sandbox.use_cluster("policy");
    let scene = Scene { sandbox: &sandbox, webhook: Webhook::start(&sandbox, "policy -n policy", CONFIGURATION) };
    let first = scene.is_in_order();

    step("a healthy one is never issued again, and `renew` applies nothing else");
    sandbox.edit(FILE, "min: 1", "min: 1, max: 9");
    sandbox.reset_calls();
    sandbox.sh(&format!("eks-deploy renew -f {FILE}"));
    assert!(sandbox.writes().is_empty(), "{:#?}", sandbox.writes());
    sandbox.edit(FILE, "min: 1, max: 9", "min: 1");

    step("a wrong bundle is mended, and the certificate stays");
    scene.set_bundle(&rcgen::generate_simple_self_signed([HOST.to_owned()]).unwrap().cert.pem());
    eventually("the API server no longer trusts it", || !scene.webhook.is_called_with(&sandbox, &first));
    sandbox.plan(FILE).assert_actions(&[(BUNDLE, "update")]);
    sandbox.sh(&format!("eks-deploy renew -f {FILE}"));
    assert!(scene.is_in_order() == first);

    step("a webhook that is added gets the bundle, and can be removed again");
    sandbox.append(FILE, SECOND_WEBHOOK);
    sandbox.apply(FILE);
    let webhooks = &sandbox.kubectl(&format!("get {CONFIGURATION}"))["webhooks"];
    assert_eq!(webhooks[1]["clientConfig"]["caBundle"], webhooks[0]["clientConfig"]["caBundle"]);
    sandbox.edit(FILE, SECOND_WEBHOOK, "");
    sandbox.apply(FILE);

    self_signed_renewals(&scene, &first);
    eks_renewals(&scene);
    ownership(&scene);
}

fn self_signed_renewals(scene: &Scene, first: &KeyPair) {
    let sandbox = scene.sandbox;
    step("a deleted Secret is noticed without reading it");
    scene.delete_secret();
    let plan = sandbox.plan(FILE);
    plan.assert_actions(&[(CERTIFICATE, "update"), (BUNDLE, "update")]);
    assert_eq!(plan.change(CERTIFICATE)["risk"], "disruptive");
    scene.renews_without_a_gap(&format!("apply --plan {}", plan.id()), first);

    step("one near its end");
    scene.renews_without_a_gap("renew", &scene.plant(70));

    step("an expired one");
    scene.plant(91);
    sandbox.sh(&format!("eks-deploy renew -f {FILE}"));
    let mut old = scene.is_in_order();

    step("a run that is killed at any write leaves the webhook trusted, and the next one finishes");
    for writes in 1.. {
        scene.delete_secret();
        let generation = scene.generation();
        let killed = sandbox.apply_killed_after(writes, FILE).code == 137;
        assert!(scene.webhook.is_called_with(sandbox, &old), "after {writes} writes");
        let written = KeyPair::read(sandbox, SECRET);
        sandbox.sh(&format!("eks-deploy unlock -f {FILE}"));
        sandbox.apply(FILE);
        old = scene.is_in_order();
        assert!(written.is_none_or(|written| written == old), "it was issued twice after {writes} writes");
        assert_eq!(scene.generation(), generation + 1, "after {writes} writes");
        if !killed {
            break;
        }
    }
}

fn eks_renewals(scene: &Scene) {
    let sandbox = scene.sandbox;
    step("changing the issuer leaves no gap");
    sandbox.edit(FILE, "issuer: self-signed", "issuer: eks");
    sandbox.plan(FILE).assert_has(CERTIFICATE, "replace");
    let signed = scene.renews_without_a_gap("apply --yes", &scene.pair());
    sandbox.sh("openssl x509 -in served.pem -noout -issuer | grep kubernetes");
    assert_eq!(sandbox.sh("kubectl get certificatesigningrequests -o name"), "");

    step("nor does a renewal by EKS");
    scene.delete_secret();
    scene.renews_without_a_gap("renew", &signed);

    step("the plan sees the end of its life coming, with an id that stays the same");
    scene.delete_secret();
    sandbox.sh(&format!("sandbox fault --certificate-seconds 9 && eks-deploy renew -f {FILE}; sandbox fault --clear"));
    eventually("it is due", || !sandbox.plan(FILE).changes().is_empty());
    let plan = sandbox.plan(FILE);
    eventually("it has expired", || sandbox.plan(FILE).change(CERTIFICATE).to_string().contains("it has expired"));
    sandbox.sh(&format!("eks-deploy apply -f {FILE} --plan {}", plan.id()));
    scene.is_in_order();
}

fn ownership(scene: &Scene) {
    let (sandbox, pair, whole) = (scene.sandbox, scene.pair(), scene.sandbox.read(FILE));
    let entry = whole.lines().skip_while(|line| !line.contains("name: tls")).take(3).collect::<Vec<_>>().join("\n");
    let without = whole.replacen(&entry, "", 1);

    step("a disowned certificate stays");
    sandbox.write(FILE, format!("{without}disown: [kubernetes/tls]\n"));
    sandbox.plan(FILE).assert_has(CERTIFICATE, "disown");
    sandbox.apply(FILE);

    step("a Secret that the plan could not see is adopted only once that has been planned, and is kept if healthy");
    sandbox.write(FILE, &whole);
    sandbox.run(&format!("eks-deploy apply --yes -f {FILE}")).fails().says("plan again");
    sandbox.plan(FILE).assert_has(CERTIFICATE, "adopt");
    sandbox.apply(FILE);
    assert!(scene.is_in_order() == pair);

    step("what cannot work is refused at plan");
    for (old, new, words) in [
        ("{service: policy,", "{service: other,", "calls the Service policy/other"),
        ("clientConfig: {service:", "clientConfig: {caBundle: YQ==, service:", "a `caBundle` of its own"),
    ] {
        sandbox.write("refused.yaml", whole.replacen(old, new, 1));
        sandbox.run("eks-deploy plan -f refused.yaml").fails().says(words);
    }

    step("it goes with its entry");
    sandbox.write(FILE, without);
    sandbox.apply(FILE);
    assert_eq!(sandbox.sh("kubectl get secrets,configmaps -n policy -o name"), "configmap/kube-root-ca.crt");
    sandbox.assert_no_changes(FILE);
}
