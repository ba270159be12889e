"""Measures Ingot beside its peers. `./dev bench --help` lists the flags."""

import os

# These libraries report their use over the network unless told otherwise before they load.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
