"""Results as Markdown."""

from bench.results import Compilation, Cost, Results, Row, groups, mean_speedup, threads_title


def markdown(results: Results) -> str:
    versions = ", ".join(f"{peer} {version}" for peer, version in results.peer_versions.items())
    parts = [
        f"{results.cpu}; {versions}.\n"
        "Median times, at batch 1 and in fp32 unless a row says otherwise. Means are geometric.",
        *(
            _speed_table(threads, rows, list(results.peer_versions))
            for threads, rows in results.rows_by_threads.items()
        ),
    ]
    if results.compilations:
        parts.append(_compilation_table(results.compilations))
    return "\n\n".join([*parts, _cost_table(results.costs)]) + "\n"


def _speed_table(threads: int, rows: list[Row], peers: list[str]) -> str:
    def number(value: float | None, form: str) -> str:
        return "" if value is None else format(value, form)

    def line(row: Row) -> list[str]:
        times = (row.ingot_ms, *map(row.peer_ms.get, peers))
        return [
            row.title,
            *(number(ms, ".2f" if row.ingot_ms >= 1 else ".3f") for ms in times),
            f"{row.speedup():.2f}×",
            f"{row.error:.0e}",
            number(row.share_of_peak, ".0%"),
            number(row.fixed_ms and row.ingot_ms / row.fixed_ms - 1, "+.1%"),
        ]

    times = [f"{name}, ms" for name in ("Ingot", *peers)]
    header = [threads_title(threads), *times, "speed-up", "error", "of peak", "dynamic"]
    body = []
    for name, members in groups(rows).items():
        mean = f"**{mean_speedup(members):.2f}×**"
        body += [
            *map(line, members),
            [f"**Mean of the {name}**", *("" for _ in times), mean, "", "", ""],
        ]
    return table(header, body + [line(row) for row in rows if not row.group])


def _cost_table(costs: list[Cost]) -> str:
    return table(
        ["Other costs", "Ingot", "ONNX Runtime"],
        [[cost.title, f"{cost.ingot:.1f}", f"{cost.onnxruntime:.1f}"] for cost in costs],
    )


def _compilation_table(compilations: list[Compilation]) -> str:
    return table(
        [
            "Model",
            "compile time, s",
            "ONNX file, MB",
            "artifact, MB",
            *(f"{title}, ms" for title in compilations[0].open_ms),
        ],
        [
            [
                compilation.title,
                f"{compilation.seconds:.1f}",
                f"{compilation.model_bytes / 1e6:.1f}",
                f"{compilation.artifact_bytes / 1e6:.1f}",
                *(f"{ms:.0f}" for ms in compilation.open_ms.values()),
            ]
            for compilation in compilations
        ],
    )


def table(header: list[str], body: list[list[str]]) -> str:
    """A label column and then numbers, padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])} |"
        for label, *numbers in (header, rule, *body)
    )
