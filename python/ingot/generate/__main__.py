"""`ingot generate`, `ingot chat` and `ingot serve`."""

import argparse
import io
import os
import sys
from typing import NoReturn

from ingot._errors import Error, UserError
from ingot._mesh import Mesh
from ingot.generate import _terminal
from ingot.generate._model import CACHE_TYPES, LanguageModel, ModelOptions, target_for
from ingot.generate._source import gives_embeddings, located


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def count(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, and not {text}")
    return int(text)


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face folder or repository, or a GGUF file")
    add("--quantize", choices=["int8", "int4"], help="store the weights in about so many bits")
    add("--threads", type=count, metavar="N", help="by default, one for each CPU")
    add("--device", default="cpu", help="cpu, cuda, cuda:N, opencl or auto")
    add("--context", type=count, metavar="N", help="the most tokens of a prompt and its answer")
    add("--cache-type", choices=CACHE_TYPES, help="of the KV cache")
    add("--no-speculation", dest="speculate", action="store_false", help="guess no tokens ahead")


def _add_sampling_flags(parser: argparse.ArgumentParser, temperature: float, top_p: float) -> None:
    add = parser.add_argument
    add("-n", "--max-tokens", type=count, metavar="N", help="the most tokens to add")
    add("--temperature", type=float, default=temperature, metavar="T", help="default: %(default)s")
    add("--top-p", type=float, default=top_p, metavar="P", help="default: %(default)s")
    add("--top-k", type=int, metavar="K", help="draw among so many tokens, unless it is 0")
    add("--min-p", type=float, metavar="P", help="the least share of the likeliest's chance")
    add("--repetition-penalty", type=float, metavar="R", help="above 1, repeats are less likely")
    add("--seed", type=int, metavar="S", help="repeat the same draws")
    add("--stop", action="append", metavar="TEXT", help="end before this text")


def _add_server_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="any but a loopback address needs a key")
    add("--port", type=int, default=8000, help="default: %(default)s; 0 takes a free one")
    add("--api-key", metavar="KEY", default=os.getenv("INGOT_API_KEY"), help="or INGOT_API_KEY")
    add("--name", help="the model's name in answers")
    add("--max-running", type=count, default=32, metavar="N", help="requests in one batch")
    add("--max-queue", type=count, default=128, metavar="N", help="requests that may wait")
    add("--cache-tokens", type=count, metavar="N", help="the KV cache, for all requests together")


def _parse() -> argparse.Namespace:
    parser = _Parser(prog="ingot")
    commands = parser.add_subparsers(dest="command", required=True)
    generate, chat, serve = (
        commands.add_parser(name, description=description)
        for name, description in [
            ("generate", "Continue a text as it is, with no chat template."),
            ("chat", "Talk with a language model."),
            ("serve", "Serve a language model or embeddings, with OpenAI's API."),
        ]
    )
    for command in (generate, chat, serve):
        _add_model_flags(command)
    generate.add_argument("prompt", metavar="PROMPT", help="- reads it from standard input")
    _add_sampling_flags(generate, temperature=0, top_p=1)
    generate.set_defaults(max_tokens=128)
    generate.add_argument("--ignore-end", action="store_true", help="go on after an end token")
    generate.add_argument("--json", action="store_true", help="print the tokens and speeds too")
    _add_sampling_flags(chat, temperature=0.7, top_p=0.9)
    chat.add_argument("--system", metavar="TEXT", help="the system's message")
    _add_server_flags(serve)
    return parser.parse_args()


def _load(flags: argparse.Namespace, mesh: Mesh) -> LanguageModel:
    options = {k: x for k, x in vars(flags).items() if k in ModelOptions.__annotations__}
    with _terminal.compile_progress() as progress:
        return LanguageModel(
            flags.path,
            **options,
            reserve_cache=flags.command == "serve",
            mesh=mesh,
            on_stage=progress,
        )


def _run(flags: argparse.Namespace) -> None:
    mesh = Mesh.world()
    with target_for(flags.device):
        pass  # A missing device is refused before any download.
    if flags.command == "serve" and mesh.rank == 0:
        from ingot.generate.server import Server

        server = Server(flags)
    with located(flags.model) as flags.path:
        if gives_embeddings(flags.path):
            if flags.command != "serve" or mesh.size > 1:
                raise UserError(
                    f"{flags.model} gives embeddings; use `ingot serve`, without mpirun"
                )
            server.serve_embeddings()
            return
        with _load(flags, mesh) as model:
            if mesh.rank > 0:
                model.follow()
            elif flags.command == "serve":
                server.serve_completions(model)
            else:
                getattr(_terminal, flags.command)(model, flags)


def main() -> int:
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding="utf-8-sig", errors="surrogateescape", newline=None)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        _run(_parse())
    except ModuleNotFoundError as error:
        print(f"ingot: error: {error}; run `pip install 'ingot-compiler[serve]'`", file=sys.stderr)
        return 2
    except Error as error:
        print(f"ingot: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        # Otherwise Python would try to write the rest as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141
        print(f"ingot: error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
