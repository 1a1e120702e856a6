# What the Python package is built, tested and linted with. scripts/python-env installs it.
channels: [conda-forge]
dependencies:
  - python=3.12
  - hypothesis
  - mypy
  - nanobind<3
  - numpy
  - pip
  - pytest
  - pytorch-cpu
  - ruff
  - safetensors
  - scikit-build-core
