"""Imports what eks-deploy made into a Terraform state.

Each resource has only the arguments that Terraform requires, and ignores changes to them. A plan then reads all that
a hand-written configuration would have it read, and is empty.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from bench.measure import Json, add_tools, aws, run

DIRECTORY = Path("terraform")
TERRAFORM = f"terraform -chdir={DIRECTORY}"
PLAN_UNCHANGED = f"{TERRAFORM} plan -input=false -detailed-exitcode"
OWNED = "--filters Name=tag-key,Values=eks-deploy/owner"

Resource = tuple[str, str, Json]  # its type, the id to import, and its arguments


def adopt(cluster: str) -> int:
    """Returns the number of resources."""
    plugins = add_tools("terraform") / "plugins"
    os.environ |= {"CHECKPOINT_DISABLE": "1", "TF_CLI_CONFIG_FILE": os.devnull}
    found = [*_eks(cluster), *_iam(), *_ec2()]
    resources: dict[str, Json] = {}
    imports = []
    for index, (kind, identifier, arguments) in enumerate(found):
        resources.setdefault(f"aws_{kind}", {})[f"r{index}"] = arguments | {"lifecycle": {"ignore_changes": "all"}}
        imports.append({"to": f"aws_{kind}.r{index}", "id": identifier})
    DIRECTORY.mkdir()
    (DIRECTORY / "main.tf.json").write_text(json.dumps({"resource": resources}))
    (DIRECTORY / "import.tf.json").write_text(json.dumps({"import": imports}))
    run(f"{TERRAFORM} init -input=false -plugin-dir={plugins}")
    run(f"{TERRAFORM} apply -input=false -auto-approve")
    (DIRECTORY / "import.tf.json").unlink()
    return len(found)


def _eks(name: str) -> Iterator[Resource]:
    cluster, of, within = (
        aws(f"eks describe-cluster --name {name}")["cluster"],
        f"--cluster-name {name}",
        {"cluster_name": name},
    )
    subnets = {"subnet_ids": cluster["resourcesVpcConfig"]["subnetIds"]}
    yield "eks_cluster", name, {"name": name, "role_arn": cluster["roleArn"], "vpc_config": subnets}
    for group in aws(f"eks list-nodegroups {of} --query nodegroups"):
        role = aws(f"eks describe-nodegroup {of} --nodegroup-name {group} --query nodegroup.nodeRole")
        size = {"min_size": 0, "desired_size": 0, "max_size": 1}
        yield "eks_node_group", f"{name}:{group}", within | subnets | {"node_role_arn": role, "scaling_config": size}
    for addon in aws(f"eks list-addons {of} --query addons"):
        yield "eks_addon", f"{name}:{addon}", within | {"addon_name": addon}
    for arn in aws(f"eks list-access-entries {of} --query accessEntries"):
        entry, principal = f"{of} --principal-arn {arn}", within | {"principal_arn": arn}
        if "eks-deploy/owner" not in aws(f"eks describe-access-entry {entry}")["accessEntry"].get("tags", {}):
            continue
        yield "eks_access_entry", f"{name}:{arn}", principal
        for policy in aws(f"eks list-associated-access-policies {entry} --query associatedAccessPolicies[].policyArn"):
            arguments = principal | {"policy_arn": policy, "access_scope": {"type": "cluster"}}
            yield "eks_access_policy_association", f"{name}#{arn}#{policy}", arguments
    issuer = cluster["identity"]["oidc"]["issuer"]
    for arn in aws("iam list-open-id-connect-providers --query OpenIDConnectProviderList[].Arn"):
        if arn.endswith(issuer.removeprefix("https://")):
            yield "iam_openid_connect_provider", arn, {"url": issuer, "client_id_list": ["sts.amazonaws.com"]}


def _iam() -> Iterator[Resource]:
    for role in aws("iam list-roles --path-prefix /eks-deploy/ --query Roles"):
        name = role["RoleName"]
        yield "iam_role", name, {"assume_role_policy": json.dumps(role["AssumeRolePolicyDocument"])}
        for arn in aws(f"iam list-attached-role-policies --role-name {name} --query AttachedPolicies[].PolicyArn"):
            yield "iam_role_policy_attachment", f"{name}/{arn}", {"role": name, "policy_arn": arn}
        for policy in aws(f"iam list-role-policies --role-name {name} --query PolicyNames"):
            document = aws(f"iam get-role-policy --role-name {name} --policy-name {policy} --query PolicyDocument")
            yield "iam_role_policy", f"{name}:{policy}", {"role": name, "policy": json.dumps(document)}
    for profile in aws("iam list-instance-profiles --path-prefix /eks-deploy/ --query InstanceProfiles"):
        yield "iam_instance_profile", profile["InstanceProfileName"], {}


def _ec2() -> Iterator[Resource]:
    for group in aws(f"ec2 describe-security-groups {OWNED} --query SecurityGroups[].GroupId"):
        yield "security_group", group, {}
    for template in aws(f"ec2 describe-launch-templates {OWNED} --query LaunchTemplates[].LaunchTemplateId"):
        yield "launch_template", template, {}
    for name in aws(f"ec2 describe-placement-groups {OWNED} --query PlacementGroups[].GroupName"):
        yield "placement_group", name, {"name": name, "strategy": "cluster"}
    for group in aws(f"autoscaling describe-auto-scaling-groups {OWNED} --query AutoScalingGroups"):
        template = group["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"]["LaunchTemplateId"]
        arguments = {"min_size": 0, "max_size": 1, "launch_template": {"id": template}}
        yield "autoscaling_group", group["AutoScalingGroupName"], arguments
    for subnet in aws("ec2 describe-subnets --query Subnets"):
        for tag in subnet.get("Tags", []):
            if tag["Key"].startswith("kubernetes.io/"):
                arguments = {"resource_id": subnet["SubnetId"], "key": tag["Key"], "value": tag["Value"]}
                yield "ec2_tag", f"{subnet['SubnetId']},{tag['Key']}", arguments
