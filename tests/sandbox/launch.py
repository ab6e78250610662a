"""Runs `main` of one of the package's modules. Unlike PYTHONPATH, this leaves nothing in the environment."""

import importlib
import os
import sys

sys.path.insert(0, os.path.dirname(__file__))
sys.exit(importlib.import_module(f"sandbox.{sys.argv[1]}").main(sys.argv[2:]))
