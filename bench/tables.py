"""Results as Markdown."""

from bench.results import Compilation, Results, Row, mean_speedup, threads_title


def markdown(results: Results) -> str:
    versions = ", ".join(f"{peer} {version}" for peer, version in results.peer_versions.items())
    parts = [
        f"{results.cpu}; {versions}.\n"
        "Batch 1, fp32, median times. A ratio above 1 means that Ingot is faster. The error is\n"
        "the relative L2 distance of Ingot's outputs from the furthest peer's.",
        *(
            _speed_table(threads, rows, list(results.peer_versions))
            for threads, rows in results.rows_by_threads.items()
        ),
        _compilation_table(results.compilations),
    ]
    return "\n\n".join(parts) + "\n"


def _speed_table(threads: int, rows: list[Row], peers: list[str]) -> str:
    rivals: list[str | None] = [*peers, None] if len(peers) > 1 else [*peers]
    header = [
        threads_title(threads),
        *(f"{name}, ms" for name in ("Ingot", *peers)),
        *(f"vs {rival or 'the faster'}" for rival in rivals),
        "error",
    ]
    body = [
        [
            row.title,
            *(f"{ms:.2f}" for ms in (row.ingot_ms, *(row.peer_ms[peer] for peer in peers))),
            *(f"{row.speedup(rival):.2f}×" for rival in rivals),
            f"{row.error:.1e}",
        ]
        for row in rows
    ]
    means = [f"**{mean_speedup(rows, rival):.2f}×**" for rival in rivals]
    return _table(header, [*body, ["**Geometric mean**", "", *("" for _ in peers), *means, ""]])


def _compilation_table(compilations: list[Compilation]) -> str:
    return _table(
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


def _table(header: list[str], body: list[list[str]]) -> str:
    """A label column and then numbers, padded so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * widths[0], *(":".rjust(width, "-") for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([label.ljust(widths[0]), *map(str.rjust, numbers, widths[1:])])} |"
        for label, *numbers in (header, rule, *body)
    )
