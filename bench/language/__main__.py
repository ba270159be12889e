import argparse
from pathlib import Path

from bench import language, tables
from bench.language import race, serving
from ingot.generate import LanguageModel

KINDS = ["Q4_0", "Q4_K_M", "Q8_0", "F16"]
PARTS = ["speed", "start", "perplexity", "quantizer", "batching", "load", "embeddings"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.language", description=language.__doc__)
    parser.add_argument("programs", type=Path, help="the folder of llama.cpp's programs")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument(
        "--sizes", nargs="+", choices=["135M", "360M", "1.5B"], default=["360M", "1.5B"]
    )
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--depths", nargs="+", type=int, default=[0, 512, 4096])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, default=Path("build/gguf"), help="keeps the files")
    flags = parser.parse_args()
    programs = flags.programs

    def files(*sizes: str) -> list[Path]:
        flags.folder.mkdir(parents=True, exist_ok=True)
        return [
            race.file_for(programs, flags.folder, x, kind) for x in sizes for kind in flags.kinds
        ]

    def speed() -> str:
        rates = [y for x in ("reads", "decodes") for y in (f"{x}: Ingot, llama.cpp", "ratio")]
        rows = [
            y
            for x in files(*flags.sizes)
            for depth in flags.depths
            for y in race.speed_rows(programs, x, depth, flags.rounds)
        ]
        return tables.table(["file", "after", "threads", *rates, "of bandwidth"], rows)

    def start() -> str:
        rows = [race.first_token_row(programs, x) for x in files(*flags.sizes)]
        return tables.table(["first token", "Ingot, s", "llama.cpp, s"], rows)

    def perplexity() -> str:
        rows = [
            [
                x.stem,
                f"{race.our_perplexity(LanguageModel(x)):.2f}",
                f"{race.their_perplexity(programs, x):.2f}",
            ]
            for x in files("360M")
        ]
        return tables.table(["perplexity", "Ingot", "llama.cpp"], rows)

    parts = [
        speed,
        start,
        perplexity,
        race.quantizer_table,
        lambda: serving.batching(race.MEDIUM),
        lambda: serving.load(race.SMALL),
        serving.embeddings,
    ]
    for name, part in zip(PARTS, parts, strict=True):
        if name in flags.only:
            print(part(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
