"""Plans the AWS part of platform.yaml, beside Terraform with the very same resources in its state."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from bench import table, terraform
from bench.measure import SANDBOX, Options, apply, aws, depth, in_turns, plan_unchanged, run, sample, typical
from bench.table import Line

MANIFEST = "platform.yaml"
LATENCY_MS = 100


def measure(options: Options) -> Iterator[Line]:
    _create_platform()

    if "aws" in options.rows:
        total = terraform.adopt("platform")
        ours, peer = map(typical, in_turns(options.runs, plan_unchanged(MANIFEST), terraform.PLAN_UNCHANGED))
        work = f"plan, {total} AWS resources unchanged; `terraform plan`"
        yield table.faster(work, ours, peer, 5)
        yield table.memory(work, ours, peer, 0.1)
        yield table.count(work, "requests", len(ours.calls), len(peer.calls))

    if "depth" in options.rows:
        run(f"sandbox fault --latency {LATENCY_MS}")
        samples = [sample(plan_unchanged(MANIFEST)) for _ in range(options.runs)]
        deep = min(depth(one.calls, LATENCY_MS / 1000) for one in samples)
        seconds, chain = typical(samples).seconds, deep * LATENCY_MS / 1000
        work = f"that plan, {LATENCY_MS} ms a request; its longest chain"
        yield Line(work, "round trips deep", str(deep)).against("at most 12", deep <= 12)
        yield Line(work, "time", f"{seconds:.2f} s", f"{chain:.2f} s", f"{seconds / chain:.1f}{table.TIMES}")


def _create_platform() -> None:
    key = aws("kms create-key --query KeyMetadata.KeyId")
    aws(f"kms create-alias --alias-name alias/eks-secrets --target-key-id {key}")
    account = aws("sts get-caller-identity --query Account")
    statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": f"arn:aws:iam::{account}:root"}}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    aws(f"iam create-role --role-name developers --assume-role-policy-document '{trust}'")
    manifest = yaml.safe_load((SANDBOX.parent / "manifests" / MANIFEST).read_text())
    del manifest["kubernetes"], manifest["storageClasses"]
    Path(MANIFEST).write_text(yaml.safe_dump(manifest))
    run(apply(MANIFEST))
