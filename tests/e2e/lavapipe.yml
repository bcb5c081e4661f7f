# Mesa's software rasteriser, which stands in for a GPU in `make test-devices`.
name: gallop-lavapipe
channels:
  - conda-forge
dependencies:
  - mesa-lavapipe
