# ruff: noqa: F821
import os
import sysconfig

import lit.formats

config.name, config.test_format = "msir-poly", lit.formats.ShTest()
config.suffixes, config.excludes = [".mlir", ".py"], ["lit.cfg.py"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.test_source_root, "..", "build", "lit")
config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + config.environment["PATH"]
config.environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
