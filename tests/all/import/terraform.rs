//! A cluster that Terraform's AWS provider made.

use super::{adopts, import, steady};
use crate::support::{Sandbox, step};

#[test]
fn a_cluster_from_terraform_is_adopted_as_it_is() {
    let mut sandbox = Sandbox::start();
    sandbox.add_tools(&["terraform"]);
    sandbox.set_env("CHECKPOINT_DISABLE", "1");
    sandbox.write("main.tf", include_str!("main.tf"));
    // The tool set holds the provider, so no registry is asked.
    sandbox.sh(r#"terraform init -no-color -plugin-dir "$(dirname "$(command -v terraform)")/../plugins""#);
    sandbox.sh("terraform apply -no-color -auto-approve");

    step("the manifest");
    insta::assert_snapshot!(steady(&import(&sandbox, "billing")));
    adopts(
        &sandbox,
        &[
            "cluster",
            "nodeGroups/spot",
            "nodeGroups/typed",
            "fargateProfiles/reports",
            "addons/kube-proxy",
            "access/user/admin",
            "access/auditors",
        ],
    );

    step("Terraform finds nothing changed but our tags, which it ignores");
    sandbox.run("terraform plan -no-color -detailed-exitcode").succeeds();
}
