# The real clients that `make test-clients` runs. They pin many packages, so they are kept apart from .env/.
name: gallop-clients
channels:
  - conda-forge
dependencies:
  - codex
  - python 3.12.*
  - pip
  - pip:
      - aider-chat==0.86.*
