"""Applies and plans an input, and one ten times its size, each on a new cluster."""

from collections.abc import Callable, Iterator
from pathlib import Path

from bench import corpus, table
from bench.measure import (
    Json,
    Options,
    apply,
    create_cluster,
    in_turns,
    plan_unchanged,
    sample,
    typical,
    write_manifest,
)
from bench.table import Line

FACTOR = 10


def of_objects(options: Options) -> Iterator[Line]:
    def sections(total: int) -> Json:
        corpus.generate_many(Path(f"objects-{total}"), total)
        return {"kubernetes": [{"name": "many", "files": [f"objects-{total}"]}]}

    return _compare("objects", options.objects, options.runs, sections)


def of_node_groups(options: Options) -> Iterator[Line]:
    def group(index: int) -> Json:
        kind = "self-managed" if index % 3 == 2 else "managed"
        return {"type": kind, "instanceTypes": ["m5.large"], "size": {"min": 1, "max": 3}}

    def sections(total: int) -> Json:
        return {"nodeGroups": {f"group-{index}": group(index) for index in range(total)}}

    return _compare("node groups", options.groups, options.runs, sections)


def _compare(things: str, size: int, runs: int, sections: Callable[[int], Json]) -> Iterator[Line]:
    applies, plans = [], []
    for total in (size, size * FACTOR):
        name = f"size-{total}"
        create_cluster(name)
        manifest = write_manifest(name, **sections(total))
        applies.append(sample(apply(manifest)))
        plans.append(typical(in_turns(runs, plan_unchanged(manifest))[0]))
    sizes = f"{size * FACTOR:,} {things}"
    yield from table.growth(f"apply, {sizes} created; {size:,}", applies[1], applies[0], FACTOR)
    yield from table.growth(f"plan, {sizes} unchanged; {size:,}", plans[1], plans[0], FACTOR)
