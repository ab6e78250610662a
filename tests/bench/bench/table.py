"""Holds figures against their targets, and lays them out in Markdown."""

from dataclasses import astuple, dataclass, replace

from bench.measure import Sample

HEADINGS = ("work", "measure", "eks-deploy", "peer", "ratio", "target", "result")
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Line:
    work: str
    measure: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""
    result: str = ""

    def against(self, target: str, met: bool) -> "Line":
        return replace(self, target=target, result="met" if met else "MISSED")


def faster(work: str, ours: Sample, peer: Sample, factor: int) -> Line:
    ratio = peer.seconds / ours.seconds
    line = Line(work, "time", f"{ours.seconds:.2f} s", f"{peer.seconds:.2f} s", f"{ratio:.1f}{TIMES} faster")
    return line.against(f"{factor}{TIMES} faster", ratio >= factor)


def memory(work: str, ours: Sample, peer: Sample, share: float | None = None) -> Line:
    ratio = ours.mebibytes / peer.mebibytes
    line = Line(work, "peak memory", f"{ours.mebibytes:.0f} MiB", f"{peer.mebibytes:.0f} MiB", f"{ratio:.1%}")
    return line.against(f"at most {share:.0%}", ratio <= share) if share else line


def count(work: str, measure: str, ours: int, peer: int, most: int | None = None) -> Line:
    line = Line(work, measure, str(ours), str(peer), f"{ours / peer:.0%}" if peer else "")
    return line.against(f"at most {most}", ours <= most) if most else line


def growth(work: str, large: Sample, small: Sample, factor: int) -> list[Line]:
    def line(measure: str, figure: str, ours: float, peer: float, judged: bool) -> Line:
        shown = Line(work, measure, figure.format(ours), figure.format(peer), f"{ours / peer:.1f}{TIMES}")
        return shown.against(f"at most {factor}{TIMES}", ours <= factor * peer) if judged else shown

    return [
        line("time", "{:.2f} s", large.seconds, small.seconds, judged=True),
        line("processor time", "{:.2f} s", large.processor_seconds, small.processor_seconds, judged=False),
        line("peak memory", "{:.0f} MiB", large.mebibytes, small.mebibytes, judged=True),
        line("requests", "{}", len(large.calls), len(small.calls), judged=False),
    ]


def render(lines: list[Line]) -> str:
    rows = [HEADINGS] + [
        astuple(replace(line, work="") if index and lines[index - 1].work == line.work else line)
        for index, line in enumerate(lines)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
