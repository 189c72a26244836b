"""scenarios.py BROWSER MODULE.NAME…: uses reports as a reader would. FAULTMAP names the command."""

import importlib
import sys

from page import started

with started(sys.argv[1]) as page:
    for scenario in sys.argv[2:]:
        module, name = scenario.split(".")
        getattr(importlib.import_module(module), name)(page)
