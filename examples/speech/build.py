"""Builds one firmware that goes from audio samples to a word, and flashes it.

It links two of TFLite Micro's models, from its example micro_speech: the audio front end and the
classifier. `ingot run --device micro PROJECT` then prints a word for each clip.
"""

import argparse
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import wave
from pathlib import Path

import numpy as np

COMMAND = Path(sysconfig.get_path("scripts"), "ingot")
SAMPLE_RATE = 16_000


def ingot(*words: object) -> None:
    if status := subprocess.call([COMMAND, *map(str, words)]):
        sys.exit(status)


def read_clip(path: Path) -> list[int]:
    """One second of samples. Silence fills up a shorter clip."""
    try:
        with wave.open(str(path)) as clip:
            form = clip.getnchannels(), clip.getsampwidth(), clip.getframerate()
            data = clip.readframes(SAMPLE_RATE + 1)
    except (OSError, EOFError, wave.Error) as error:
        sys.exit(f"can't read {path} as a WAV file: {str(error) or 'it ends too early'}")
    if form != (1, 2, SAMPLE_RATE) or len(data) > 2 * SAMPLE_RATE:
        sys.exit(f"{path} must be at most a second of one channel, with 16 bits at 16 kHz")
    samples: list[int] = np.frombuffer(data.ljust(2 * SAMPLE_RATE, b"\0"), np.int16).tolist()
    return samples


def clips_header(clips: list[list[int]], prints_features: bool) -> str:
    rows = "".join(f"  {{{', '.join(map(str, clip))}}},\n" for clip in clips)
    return (
        "#include <stdint.h>\n\n"
        f"#define CLIP_COUNT {len(clips)}\n"
        f"#define PRINTS_FEATURES {prints_features:d}\n\n"
        f"static const int16_t kClips[CLIP_COUNT][{SAMPLE_RATE}] = {{\n{rows}}};\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("front_end", type=Path, help="audio_preprocessor_int8.tflite")
    parser.add_argument("classifier", type=Path, help="micro_speech_quantized.tflite")
    parser.add_argument("clips", type=Path, nargs="+", help="WAV files of one second")
    parser.add_argument("-o", "--project", type=Path, required=True, help="a new folder")
    parser.add_argument("--target", default="cortex-m4")
    parser.add_argument("--board", default="mps2_an386")
    parser.add_argument("--features", action="store_true", help="print them after each word")
    given = parser.parse_args()
    clips = [read_clip(path) for path in given.clips]
    project = given.project.absolute()

    with tempfile.TemporaryDirectory() as work:
        # A model takes its archive's name, which keeps the symbols of the two apart.
        front_end, classifier = Path(work, "front_end.tar"), Path(work, "classifier.tar")
        for model, archive in (given.front_end, front_end), (given.classifier, classifier):
            ingot("compile", model.absolute(), "--target", given.target, "-o", archive)
        options = ["--project-option", f"board={given.board}", "project_type=standalone"]
        ingot("micro", "create-project", project, classifier, "baremetal", *options)
        # A project builds all the sources in its model's folder.
        with tarfile.open(front_end) as tar:
            tar.extractall(work, filter="data")
        for source in Path(work).glob("codegen/host/*/*"):
            shutil.copy(source, project / "src/model")

    shutil.copy(Path(__file__).with_name("application.c"), project / "src")
    (project / "src/clips.h").write_text(clips_header(clips, given.features))
    ingot("micro", "build", project)
    ingot("micro", "flash", project)


if __name__ == "__main__":
    main()
